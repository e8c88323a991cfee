"""From files or arrays to scans that are checked and ready to invert."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from numpy.typing import ArrayLike, NDArray

from oarlock.elastography import _conventions, _fibres, _formats, _quality, _regions
from oarlock.elastography._formats import nifti
from oarlock.elastography._formats.recording import Recording, Volume
from oarlock.elastography._inversion import Scan
from oarlock.elastography._limits import describe_shape
from oarlock.elastography._notice import Notice
from oarlock.elastography._signal import oss_snr

_Path = str | os.PathLike[str]
_DEFAULT_DENSITY = 1000.0


@dataclass(frozen=True, eq=False)
class Exam:
    """Scans on one grid, as `load_exam` returns them.

    `scans`, `mask` and `density` are the arguments of `invert`. `labels` and `prior_labels` are
    integer images, and `fibres` has a direction along the array's axes for each voxel; each may be
    None. `inputs` tells how each scan was read, as in summary.json, and each of the `warnings` has
    a `code` and a `message`.
    """

    scans: tuple[Scan, ...] = field(repr=False)
    mask: NDArray[np.bool_] = field(repr=False)
    labels: NDArray[np.int32] | None = field(repr=False)
    density: float
    inputs: list[dict[str, Any]]
    warnings: list[Notice]
    _mask_name: str | None = field(repr=False)
    _header: Nifti1Header = field(repr=False)
    _snr: NDArray[np.float32] = field(repr=False)
    prior_labels: NDArray[np.int32] | None = field(default=None, repr=False)
    fibres: NDArray[np.float32] | None = field(default=None, repr=False)
    _fibre_record: dict[str, Any] | None = field(default=None, repr=False)


def _recordings(inputs: _Path | Scan | Sequence[_Path | Scan]) -> list[Recording]:
    items = [inputs] if isinstance(inputs, str | os.PathLike | Scan) else list(inputs)
    recordings = []
    for number, item in enumerate(items, 1):
        if isinstance(item, Scan):
            name = f"scan {number}"
            scan = Recording(
                name,
                item.displacement,
                item.spacing,
                None,
                item.frequency,
                time_convention=_conventions.PLUS,
            )
            recordings.append(scan)
        elif isinstance(item, str | os.PathLike):
            recordings += _formats.read_recordings(Path(item))
        else:
            raise TypeError(f"load_exam: an input is a path or a Scan, not {type(item).__name__}")
    if not recordings:
        raise ValueError("load_exam: there is no input")
    return recordings


def _require_a_wave_image(recording: Recording) -> None:
    name, motion = recording.name, recording.motion
    if not np.iscomplexobj(motion):
        raise ValueError(
            f"{name}: the data are real, so they are a magnitude image or lack the phase of the"
            " waves. The inversion needs the complex displacement"
        )
    if motion.shape[3:] != (3,):
        raise ValueError(
            f"{name}: the data are {describe_shape(motion.shape)}, but must be X × Y × Z × 3, with"
            " the three components of the motion last"
        )


def require_one_grid(recordings: list[Recording], subject: str) -> None:
    def grid(recording: Recording) -> str:
        sizes = describe_shape(1e3 * size for size in recording.spacing)
        return f"{describe_shape(recording.motion.shape[:3])} voxels of {sizes} mm"

    first = recordings[0]
    for other in recordings[1:]:
        is_alike = np.allclose(other.spacing, first.spacing, rtol=1e-3, atol=0)
        if other.motion.shape[:3] != first.motion.shape[:3] or not is_alike:
            raise ValueError(
                f"{other.name}: {subject} must share one grid, but it has {grid(other)}, and"
                f" {first.name} has {grid(first)}"
            )
        if _regions.lie_apart(first, other):
            raise ValueError(
                f"{other.name}: {subject} must share one grid, but its affine is not that of"
                f" {first.name}"
            )


def _require_positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError(f"the {name} must be a positive number, not {value}")
    return float(value)


def _frequencies(
    recordings: list[Recording], given: float | Sequence[float] | None, notices: list[Notice]
) -> list[float]:
    if given is None:
        for recording in recordings:
            if recording.frequency is None:
                raise ValueError(
                    f"{recording.name}: the frequency is missing. Give --frequency HZ, or put it"
                    f" in {recording.frequency_place}"
                )
        return [recording.frequency or 0 for recording in recordings]

    values = [_require_positive("frequency", value) for value in np.atleast_1d(given).tolist()]
    if len(values) != len(recordings):
        raise ValueError(
            f"give one frequency for each scan, in their order: the scans are {len(recordings)},"
            f" and the frequencies {len(values)}"
        )
    for recording, value in zip(recordings, values, strict=True):
        if recording.frequency is not None and not math.isclose(
            recording.frequency, value, rel_tol=1e-6
        ):
            message = f"{recording.name}: {value:g} Hz is used, not its {recording.frequency:g} Hz."
            notices.append(Notice("frequency_overridden", message))
    return values


def _density(recordings: list[Recording], given: float | None) -> float:
    if given is not None:
        return _require_positive("density", given)
    stated = sorted({each.density for each in recordings if each.density is not None})
    if len(stated) > 1:
        raise ValueError(f"the scans' densities differ: {stated} kg/m³. Give --density")
    return stated[0] if stated else _DEFAULT_DENSITY


def _volume(source: _Path | ArrayLike, variable: str) -> Volume:
    if isinstance(source, str | os.PathLike):
        return _formats.read_volume(Path(os.fsdecode(source)), variable)
    return Volume(variable, np.asarray(source))


def _labels(
    source: _Path | ArrayLike | None,
    grid: Recording,
    mask: NDArray[np.bool_],
    notices: list[Notice],
) -> NDArray[np.int32] | None:
    if source is None:
        return None
    labels, remarks = _regions.as_labels(_volume(source, "labels"), grid, mask)
    notices += remarks
    return labels


def _mask(
    recordings: list[Recording], grid: Recording, volumes: list[Volume], notices: list[Notice]
) -> NDArray[np.bool_]:
    """The voxels that all the masks share or, with none, that move in every scan."""
    mask = np.ones(grid.motion.shape[:3], bool)
    for volume in volumes:
        tissue, remarks = _regions.as_mask(volume, grid)
        mask &= tissue
        notices += remarks
    if not volumes:
        for recording in recordings:
            mask &= np.isfinite(recording.motion).all(axis=-1) & recording.motion.any(axis=-1)
        message = (
            "There is no mask, so every voxel whose motion is finite and not 0 is taken as tissue."
            " If that includes air or bone, give --mask."
        )
        notices.append(Notice("no_mask", message))
    name = " and ".join(each.name for each in volumes or recordings)
    if not mask.any():
        cause = (
            "the masks share no voxel" if volumes else "no voxel has a finite motion other than 0"
        )
        raise ValueError(f"{name}: the mask is empty, since {cause}")
    _regions.require_an_element(name, mask)
    return mask


def _motion_in(
    recording: Recording, mask: NDArray[np.bool_], notices: list[Notice]
) -> NDArray[np.complex64]:
    """The motion in single precision, with 0 outside the mask."""
    motion = np.zeros(recording.motion.shape, np.complex64)
    with np.errstate(over="ignore", invalid="ignore"):
        motion[mask] = recording.motion[mask]
    bad = np.argwhere(~np.isfinite(motion).all(axis=-1))
    if len(bad):
        raise ValueError(
            f"{recording.name}: the motion is NaN or infinite inside the mask, in {len(bad):,} of"
            f" its voxels. The first is {tuple(bad[0].tolist())}, counting from 0"
        )
    if not motion.any():
        raise ValueError(f"{recording.name}: the motion is 0 everywhere inside the mask")
    values = motion[mask].astype(np.complex128)
    if abs(np.sum(values**2)) > (1 - 1e-6) * np.sum(abs(values) ** 2):
        raise ValueError(
            f"{recording.name}: the phase is the same everywhere, so this is a magnitude image or"
            " one part of the motion. The inversion needs the complex displacement"
        )
    if absent := [str(axis + 1) for axis in range(3) if not values[:, axis].any()]:
        message = (
            f"{recording.name}: stored component {' and '.join(absent)} is 0 everywhere. The"
            " inversion needs all three, so if that was not measured, the maps will be wrong."
        )
        notices.append(Notice("missing_component", message))
    if still := np.count_nonzero(mask & ~motion.any(axis=-1)):
        message = (
            f"{recording.name}: the motion is exactly 0 in {still:,} voxels of the mask. If they"
            " were not measured, take them out of the mask, or the maps around them will be wrong."
        )
        notices.append(Notice("still_voxels", message))
    return motion


def _header(recordings: list[Recording], masks: list[Volume]) -> Nifti1Header | None:
    """Where the maps lie. A MATLAB scan has no affine, but a NIfTI mask of its voxels does."""
    headers = [scan.header for scan in recordings] + [mask.header for mask in masks]
    for header in sorted(headers, key=lambda each: not _regions.is_placed(each)):
        if header is not None:
            sizes = header["pixdim"][1:4] * nifti.metres_per_unit(header)
            if np.allclose(sizes, recordings[0].spacing, rtol=2e-3, atol=0):
                return header
    return None


def load_exam(
    inputs: _Path | Scan | Sequence[_Path | Scan],
    mask: _Path | ArrayLike | None = None,
    *,
    labels: _Path | ArrayLike | None = None,
    prior_labels: _Path | ArrayLike | None = None,
    fibres: _Path | ArrayLike | None = None,
    fibre_axes: str | None = None,
    frequency: float | Sequence[float] | None = None,
    density: float | None = None,
    components: str | None = None,
    time_convention: str | None = None,
) -> Exam:
    """Reads and checks one scan or several, and settles what their files leave open.

    An input is a NIfTI file, a MATLAB file or a `Scan`. The mask, the `labels` for the
    statistics and the `prior_labels` for a soft prior are files or arrays. So are `fibres`: one
    direction, or for each voxel a direction or the six values of a diffusion tensor. An array's
    components lie along the scan's axes, and a NIfTI file's along `fibre_axes`: "fsl" (the
    default), "scanner" or "voxel".

    Each other argument overrides the files: `frequency` in Hz, one for each scan; `density` in
    kg/m³; `components`, such as "y,-x,z", or "auto" for the order of least divergence; and
    `time_convention`, "exp(+iwt)" or "exp(-iwt)". Bad input raises ValueError or OSError.
    """
    order = None if components is None else _conventions.parse_components(components)
    if time_convention not in (None, _conventions.PLUS, _conventions.MINUS):
        raise ValueError(f"time_convention must be exp(+iwt) or exp(-iwt), not {time_convention!r}")
    if fibre_axes not in (None, *_fibres.AXES):
        raise ValueError(f"fibre_axes must be one of {', '.join(_fibres.AXES)}, not {fibre_axes!r}")
    recordings = _recordings(inputs)
    for recording in recordings:
        _require_a_wave_image(recording)
    require_one_grid(recordings, "scans that are fitted together")
    notices = [notice for recording in recordings for notice in recording.notices]
    frequencies = _frequencies(recordings, frequency, notices)
    density = _density(recordings, density)

    if mask is None:
        found = (recording.find_mask() for recording in recordings)
        masks = list({volume.name: volume for volume in found if volume is not None}.values())
    else:
        masks = [_volume(mask, "mask")]
    grid = replace(recordings[0], header=_header(recordings, masks))
    tissue = _mask(recordings, grid, masks, notices)
    regions = _labels(labels, grid, tissue, notices)
    prior_regions = _labels(prior_labels, grid, tissue, notices)
    directions = fibre_record = None
    if fibres is not None:
        image = _volume(fibres, "fibres")
        directions, fibre_record, remarks = _fibres.as_fibres(image, grid, tissue, fibre_axes)
        notices += remarks

    scans, records, ratios = [], [], []
    spacing = recordings[0].spacing
    for recording, hertz in zip(recordings, frequencies, strict=True):
        name, motion = recording.name, _motion_in(recording, tissue, notices)
        request = order or (None if recording.declares_components else _conventions.AUTOMATIC)
        motion, axes = _conventions.order_components(name, motion, spacing, tissue, request)
        motion, time = _conventions.orient_time(
            name, motion, spacing, tissue, recording.time_convention, time_convention
        )
        scans.append(Scan(motion, spacing, hertz))
        noise, remarks = _regions.noise_of(recording, tissue)
        ratios.append(oss_snr(scans[-1], tissue, noise=noise))
        notices += remarks + axes.notices + time.notices + _quality.of_signal(name, ratios[-1])
        records.append(
            {
                "name": name,
                "frequency_hz": hertz,
                "unit": recording.unit,
                "components": axes.record,
                "time": time.record,
                "median_oss_snr": float(np.nanmedian(ratios[-1])),
                "noise_image": recording.noise.name if recording.noise else None,
            }
        )
    notices += _quality.of_setup(tissue, frequencies, density)
    mask_name = " and ".join(volume.name for volume in masks) or None
    snr = np.asarray(np.mean(ratios, axis=0), np.float32)
    header = nifti.upright_header(spacing) if grid.header is None else grid.header
    return Exam(
        tuple(scans),
        tissue,
        regions,
        density,
        records,
        notices,
        mask_name,
        header,
        snr,
        prior_regions,
        directions,
        fibre_record,
    )
