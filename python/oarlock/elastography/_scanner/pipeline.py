"""The steps of `prepare`, in their order."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from oarlock.elastography import _conventions, _quality, _regions
from oarlock.elastography._arrays import Spacing, as_spacing
from oarlock.elastography._formats.recording import Volume
from oarlock.elastography._inversion import Scan
from oarlock.elastography._notice import Notice
from oarlock.elastography._scanner import (
    harmonic,
    images,
    masking,
    scale,
    slice_delays,
    slice_jumps,
)
from oarlock.elastography._scanner import (
    time_steps as timing,
)
from oarlock.elastography._scanner.images import Progress, Source
from oarlock.elastography._scanner.masking import Mask
from oarlock.elastography._scanner.preparation import Evidence, Preparation
from oarlock.elastography._signal import oss_snr

_NAME = "The scan"  # warnings go into the report, and a file is often named after the patient
_NOTABLE_LOSS, _MOST_LOSS = 0.002, 0.5  # of the mask
_RIDDLED = 0.4  # of a voxel's surroundings
_SMALLEST_PIECE = 9  # voxels of a slice that lost ones cut off
_NOTABLE_MISFIT = 0.3  # of the phase's variation over time
_CAUSES_OF_LOSS = (
    "Either the signal there is noise, or the phase of neighbouring voxels differs by more than"
    " half a turn, which needs weaker vibration or encoding, or smaller voxels"
)


class _Log:
    def __init__(self, notices: list[Notice]) -> None:
        self.steps: dict[str, Any] = {}
        self.notices = notices


def _tissue(found: images.Images, threshold: float | None, log: _Log) -> Mask:
    """Voxels without a phase, which some programs mark with NaN, are left out."""
    source = "user" if threshold is not None else "data"
    if found.mask is not None:
        mask, source, name = found.mask, "file", "the mask"
    else:
        assert found.magnitude is not None
        threshold = masking.threshold_of(found.magnitude) if threshold is None else threshold
        mask, name = masking.tissue_in(found.magnitude, threshold), found.magnitude_name
        if not mask.any():
            raise ValueError(
                f"{name}: no tissue is brighter than the threshold of {threshold:.4g}. The"
                f" brightest voxel has {found.magnitude.max():.4g}"
            )
    _regions.require_an_element(name, mask)
    whole = np.count_nonzero(mask)
    for volume in found.phase:
        is_finite = np.isfinite(volume.values)
        if (empty := np.flatnonzero(~is_finite[mask].any(axis=0))).size:
            raise ValueError(f"{volume.name}: a time step is missing: volume {empty[0] + 1} is NaN")
        mask = mask & is_finite.all(axis=-1)
        _regions.require_an_element(f"{volume.name}, where it is not NaN", mask)
    if unknown := whole - np.count_nonzero(mask):
        message = f"The phase is NaN or infinite in {unknown:,} voxels, which are left out."
        log.notices.append(Notice("phase_not_finite", message))
    log.steps["mask"] = {"source": source, "threshold": threshold, "voxels": int(mask.sum())}
    return np.ascontiguousarray(mask)


def _directions(
    volumes: list[Volume],
    mask: Mask,
    full_turn: float | None,
    expected_steps: int | None,
    fastest: str | None,
    log: _Log,
) -> list[Volume]:
    """Three images in radians, in C order and our own to change."""
    if len(volumes) > 1:
        if fastest is not None:
            raise ValueError("--fastest needs one phase image that holds all three directions")
        timing.require_equal_counts(volumes, expected_steps)
    turns, remarks = scale.full_turns(volumes, mask, full_turn)
    log.notices += remarks
    directions = [
        replace(each, values=np.where(mask[..., None], each.values * (math.tau / turn), 0))
        for each, turn in zip(volumes, turns, strict=True)
    ]
    layout = None
    if len(directions) == 1:
        directions, layout = timing.split_directions(directions[0], mask, fastest)
        timing.require_equal_counts(directions, expected_steps)
    directions = [
        replace(each, values=np.array(each.values, np.float32, order="C")) for each in directions
    ]
    timing.require_distinct_images(directions, mask)
    log.notices += timing.check_period(directions, mask)
    log.steps["phase"] = {
        "time_steps": directions[0].values.shape[3],
        "full_turn": turns,
        "full_turn_source": "data" if full_turn is None else "user",
        "fastest": layout,
        "fastest_source": layout and ("data" if fastest is None else "user"),
    }
    return directions


def _unwrap(directions: list[Volume], mask: Mask, on_progress: Progress, log: _Log) -> Mask:
    """Gives the voxels that are lost. Among many such, the rest only seem sound by chance."""
    failures = []
    for done, direction in enumerate(directions):
        on_progress("Unwrapping", done / 3)
        failures.append(harmonic.unwrap(direction.values, mask))
    lost = np.any(failures, axis=0)
    around = [ndimage.uniform_filter(each.astype(np.float32), (5, 5, 1)) for each in (lost, mask)]
    lost |= mask & (around[0] > _RIDDLED * around[1])
    pieces, _ = ndimage.label(mask & ~lost, masking.IN_PLANE)
    is_crumb = np.bincount(pieces.ravel()) < _SMALLEST_PIECE
    lost = ndimage.binary_propagation(lost, masking.IN_PLANE, lost | (mask & is_crumb[pieces]))
    share = lost.sum() / mask.sum()
    worst = int(np.argmax([each.sum() for each in failures]))
    if share > _MOST_LOSS or not ndimage.minimum_filter(mask & ~lost, 3, mode="constant").any():
        raise ValueError(
            f"{directions[worst].name}: the phase cannot be unwrapped in {share:.0%} of the tissue."
            f" {_CAUSES_OF_LOSS}. Check also the mask, and the phase's scale (--full-turn)"
        )
    if share > _NOTABLE_LOSS:
        message = (
            f"The phase cannot be unwrapped in {lost.sum():,} voxels ({share:.1%} of the tissue),"
            f" most of all in direction {worst + 1} and in slice"
            f" {np.argmax(lost.sum(axis=(0, 1))) + 1}. They are left out of the mask."
            f" {_CAUSES_OF_LOSS}."
        )
        log.notices.append(Notice("unwrapping", message))
    log.steps["unwrapping"] = {"lost_voxels": int(lost.sum())}
    return lost


def _noise(
    fits: list[harmonic.Harmonic], mask: Mask, steps: int, log: _Log
) -> NDArray[np.float32] | None:
    if steps == timing.FEWEST:
        message = (
            "Three time steps leave no misfit. So the noise for OSS-SNR is measured from the waves,"
            " and a missing step or a wrong unwrapping can go unnoticed."
        )
        log.notices.append(Notice("no_misfit", message))
        log.steps["harmonic"] = {"misfit_share": None, "median_noise": None}
        return None
    variance = np.mean([fit.variance for fit in fits], axis=0)
    misfit = float(variance[mask].mean()) * (steps - timing.FEWEST) / 2
    share = misfit / (
        misfit + float(np.mean([abs(fit.pattern[mask]) ** 2 for fit in fits])) + 1e-30
    )
    if share > _NOTABLE_MISFIT:
        message = (
            f"The first harmonic explains only {1 - share:.0%} of the phase's change over time."
            " The waves are weak, the subject moved, or the time steps are incomplete or out of"
            " order."
        )
        log.notices.append(Notice("poor_harmonic", message))
    noise: NDArray[np.float32] = np.sqrt(variance)
    log.steps["harmonic"] = {"misfit_share": share, "median_noise": float(np.median(noise[mask]))}
    return noise


def _join_slices(
    fits: list[harmonic.Harmonic],
    pieces: harmonic.Pieces,
    spacing: Spacing,
    order: str,
    is_corrected: bool,
    log: _Log,
) -> NDArray[np.complex64]:
    mask = pieces.mask
    angles, shifts = np.zeros(mask.shape[2]), np.zeros((mask.shape[2], 3), complex)
    delays = None
    if is_corrected:
        given = None if order == _conventions.AUTOMATIC else slice_delays.parse_order(order)
        pattern = np.stack([fit.pattern for fit in fits], axis=-1)
        delays = slice_delays.find(pattern, pieces, spacing, given)
        angles = delays.angles
    joined = [harmonic.join(fit, pieces, angles) for fit in fits]
    motion = np.stack([each for each, _ in joined], axis=-1)
    if delays is not None:
        misfits = np.stack([each for _, each in joined], axis=1)
        variance = np.mean([fit.variance for fit in fits], axis=0)
        jumps = slice_jumps.find(motion, misfits, variance, mask, spacing, delays.order)
        shifts = jumps.shifts
        if jumps.hide_means:
            message = (
                "The phase jumps between shots are so large that each slice's mean motion is not"
                " measured, but inferred from the physics. Uniform motion, and waves that travel"
                " straight across the slices, are lost."
            )
            log.notices.append(Notice("large_jumps", message))
        motion -= (mask[..., None] * shifts).astype(np.complex64)
    sizes = np.sqrt(np.mean(abs(shifts) ** 2, axis=1))
    log.steps["slices"] = {
        "examined": is_corrected,
        "divergence_ratio": delays and delays.divergence_ratio,
        "delays": np.angle(np.exp(1j * angles)).round(4).tolist() if angles.any() else None,
        "jumps": sizes.round(4).tolist() if shifts.any() else None,
    }
    return motion


def _orient(
    motion: NDArray[np.complex64],
    mask: Mask,
    spacing: Spacing,
    order: str,
    time_convention: str | None,
    log: _Log,
) -> NDArray[np.complex64]:
    motion, axes = _conventions.order_components(_NAME, motion, spacing, mask, order)
    motion, time = _conventions.orient_time(_NAME, motion, spacing, mask, None, time_convention)
    log.steps |= {"components": axes.record, "time": time.record}
    log.notices += axes.notices + time.notices
    return motion


def _check_arguments(
    numbers: dict[str, float | None], time_convention: str | None, fastest: str | None
) -> None:
    for name, value in numbers.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"the {name} must be a positive number, not {value}")
    if time_convention not in (None, _conventions.PLUS, _conventions.MINUS):
        raise ValueError(f"time_convention must be exp(+iwt) or exp(-iwt), not {time_convention!r}")
    if fastest not in (None, timing.TIME_FIRST, timing.DIRECTIONS_FIRST):
        raise ValueError(f"fastest must be time or direction, not {fastest!r}")


def prepare(
    phase: Source | Sequence[Source],
    magnitude: Source | None = None,
    *,
    frequency: float,
    mask: Source | None = None,
    threshold: float | None = None,
    spacing: float | Sequence[float] | None = None,
    series: Sequence[int] = (),
    full_turn: float | None = None,
    time_steps: int | None = None,
    fastest: str | None = None,
    correct_slices: bool = True,
    components: str = "auto",
    time_convention: str | None = None,
    on_progress: Progress | None = None,
) -> Preparation:
    """Turns MR phase images of one period into complex motion, with its mask and its noise.

    `phase` is a list with an image of X × Y × Z × time for each of three encoding directions, or
    one image with all three. An image is a NIfTI file, a DICOM folder or an array. The tissue is
    found in `magnitude`, which a DICOM folder may hold itself, unless a `mask` is given.

    `frequency` is in Hz. The rest is read or found unless it is given: the magnitude's `threshold`;
    the `spacing` in metres, which arrays need; the numbers of the DICOM `series` of phase; the
    stored value of a `full_turn`; the `time_steps` to expect; whether "time" or "direction" changes
    `fastest` in one image; `components`, such as "y,-x,z", where x is the first direction; and the
    `time_convention`, "exp(+iwt)" or "exp(-iwt)". `on_progress` gets the name of a step and the
    fraction of it that is done. Bad input raises ValueError or OSError.
    """
    numbers = {"threshold": threshold, "full turn": full_turn, "count of time steps": time_steps}
    _check_arguments(numbers | {"frequency": float(frequency)}, time_convention, fastest)
    if mask is not None and threshold is not None:
        raise ValueError("give a mask or a threshold, not both")
    order = _conventions.parse_components(components)
    report = on_progress or (lambda stage, done: None)
    sources: Any = [phase] if isinstance(phase, str | os.PathLike | np.ndarray) else phase
    sizes = None if spacing is None else as_spacing(spacing)

    found = images.read(list(sources), magnitude, mask, sizes, series, report)
    log = _Log(found.notices)
    log.steps["grid"] = {
        "shape": list(found.phase[0].values.shape[:3]),
        "voxel_mm": [round(1e3 * size, 9) for size in found.spacing],
        "voxel_source": "file" if spacing is None else "user",
        "dicom_series": found.series,
    }
    report("Masking", 0)
    tissue = _tissue(found, threshold, log)
    directions = _directions(found.phase, tissue, full_turn, time_steps, fastest, log)
    first = directions[0].values
    wrapped = (first[..., 0] + math.pi) % math.tau - math.pi
    lost = _unwrap(directions, tissue, report, log)
    tissue &= ~lost

    report("Fitting the harmonic", 0)
    pieces = harmonic.Pieces(tissue)
    fits = [harmonic.fit(direction.values, pieces) for direction in directions]
    noise = _noise(fits, tissue, first.shape[3], log)
    report("Joining the slices", 0)
    motion = _join_slices(fits, pieces, found.spacing, order, correct_slices, log)
    report("Finding the conventions", 0)
    scan = Scan(
        _orient(motion, tissue, found.spacing, order, time_convention, log),
        found.spacing,
        frequency,
    )
    snr = oss_snr(scan, tissue, noise=noise)
    log.steps["median_oss_snr"] = float(np.nanmedian(snr))
    log.notices += _quality.of_signal(_NAME, snr)
    moving = harmonic.first_image(first, fits[0], pieces)
    evidence = Evidence(found.magnitude, lost, wrapped, moving, snr)
    given: list[Any] = [*sources, magnitude, mask]
    paths = [Path(each).absolute() for each in given if isinstance(each, str | os.PathLike)]
    return Preparation(scan, tissue, noise, log.steps, log.notices, found.header, evidence, paths)
