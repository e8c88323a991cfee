"""The steps of `prepare`. Each notes in a log what it found, chose and doubts."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from oarlock.elastography import _conventions, _regions
from oarlock.elastography._arrays import Spacing
from oarlock.elastography._formats.recording import Volume
from oarlock.elastography._notice import Notice
from oarlock.elastography._scanner import (
    harmonic,
    images,
    masking,
    scale,
    slice_delays,
    slice_jumps,
    timing,
)
from oarlock.elastography._scanner.images import Progress
from oarlock.elastography._scanner.masking import Mask

NAME = "The scan"  # warnings go into the report, and a file is often named after the patient
_NOTABLE_LOSS, _MOST_LOSS = 0.002, 0.5  # of the mask
_RIDDLED = 0.4  # of a voxel's surroundings
_SMALLEST_PIECE = 9  # voxels of a slice that lost ones cut off
_NOTABLE_MISFIT = 0.3  # of the phase's variation over time
_CAUSES_OF_LOSS = (
    "Either the signal there is noise, or the phase of neighbouring voxels differs by more than"
    " half a turn, which needs weaker vibration or encoding, or smaller voxels"
)


class Log:
    def __init__(self, notices: list[Notice]) -> None:
        self.steps: dict[str, Any] = {}
        self.notices = notices


def find_tissue(found: images.Images, threshold: float | None, log: Log) -> Mask:
    """Voxels without a phase, which programs mark with NaN or a constant, are left out."""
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
    changes = [(each.values != each.values[..., :1]).any(axis=-1) for each in found.phase]
    if (moving := mask & np.any(changes, axis=0)).any():
        mask = moving
    if unknown := whole - np.count_nonzero(mask):
        message = f"The phase is NaN or never changes in {unknown:,} voxels, which leave the mask."
        log.notices.append(Notice("no_phase", message))
    log.steps["mask"] = {"source": source, "threshold": threshold, "voxels": int(mask.sum())}
    return np.ascontiguousarray(mask)


def sort_directions(
    volumes: list[Volume],
    mask: Mask,
    full_turn: float | None,
    expected_steps: int | None,
    fastest: str | None,
    log: Log,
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


def unwrap(directions: list[Volume], mask: Mask, progress: Progress, log: Log) -> Mask:
    """Gives the voxels that are lost. Among many such, the rest only seem sound by chance."""
    failures, spikes = [], 0
    for done, direction in enumerate(directions):
        progress("unwrapping", done / 3)
        failed, removed = harmonic.unwrap(direction.values, mask)
        failures.append(failed)
        spikes += removed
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
    log.steps["unwrapping"] = {"lost_voxels": int(lost.sum()), "spikes": spikes}
    return np.asarray(lost)


def measure_noise(
    fits: list[harmonic.Harmonic], mask: Mask, steps: int, log: Log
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


def join_slices(
    fits: list[harmonic.Harmonic],
    pieces: harmonic.Pieces,
    spacing: Spacing,
    order: str,
    is_corrected: bool,
    log: Log,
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


def orient(
    motion: NDArray[np.complex64],
    mask: Mask,
    spacing: Spacing,
    order: str,
    time_convention: str | None,
    log: Log,
) -> NDArray[np.complex64]:
    motion, axes = _conventions.order_components(NAME, motion, spacing, mask, order)
    motion, time = _conventions.orient_time(NAME, motion, spacing, mask, None, time_convention)
    log.steps |= {"components": axes.record, "time": time.record}
    log.notices += axes.notices + time.notices
    return motion
