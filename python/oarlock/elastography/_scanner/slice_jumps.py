"""A phase that is added to a whole image, which shifts the harmonic of a whole slice.

Giving every slice the same mean would also remove each wave that crosses the slices. Instead, the
shifts are the likeliest ones under the physics: tissue keeps its volume, which settles the motion
across the slices, and the curl obeys the wave equation, which settles the motion within them. The
misfit of each slice as a whole tells how far it may be shifted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from oarlock.elastography._arrays import Spacing
from oarlock.elastography._scanner.harmonic import variance_from
from oarlock.elastography._scanner.masking import Mask
from oarlock.elastography._scanner.slice_delays import Order, divergence_terms

_FEWEST_VOXELS = 9
_VOXELS_IN_A_SAMPLE = 25  # the errors of a smoothed field, and of the model, are far from white
_NOTABLE_JUMP = 0.01  # of the RMS motion
_BEYOND_CHANCE = 9  # a ratio of variances
_UNEXPLAINED = 4
_UNLIKELY = 4  # standard deviations
_REWEIGHTINGS = 5
_WRAPPING_SHIFT = 0.47  # radians RMS, from which the turns between slices are a guess
_ANY_SHIFT = 1e4  # a variance that binds nothing


@dataclass(frozen=True, eq=False)
class Jumps:
    shifts: NDArray[np.complex128]  # of each slice and stored component; 0 with no sign of jumps
    hide_means: bool = False  # they are so large that the slices' measured means tell nothing


@dataclass(frozen=True)
class _Equation:
    """The shifts of the slices from `first` on, times `stencil`, add up to `value`."""

    first: int
    stencil: Sequence[complex]
    value: complex
    variance: float


def _robust_weights(errors: NDArray[Any]) -> NDArray[np.float64]:
    """They pass over interfaces, where the wave equation of uniform tissue fails."""
    squares = abs(errors) ** 2
    return np.asarray(1 / (1 + squares / (4 * np.median(squares) + 1e-30)) ** 2)


def _equations(
    residuals: NDArray[Any], valid: Mask, stencil: Sequence[complex]
) -> Iterator[_Equation]:
    """Each slice's typical residual is what the shifts have added to it."""
    for z in np.flatnonzero(valid.sum(axis=(0, 1)) >= _FEWEST_VOXELS):
        values = residuals[:, :, z][valid[:, :, z]].astype(complex)
        centre = values.mean()
        for _ in range(_REWEIGHTINGS):
            centre = np.average(values, weights=_robust_weights(values - centre))
        spread = float(np.median(abs(values - centre) ** 2)) / np.log(2)
        yield _Equation(int(z), stencil, centre, spread * _VOXELS_IN_A_SAMPLE / len(values))


def _in_a_row(mask: Mask, slices: int, margin: int) -> Mask:
    """Where so many slices from this one on have tissue, with a margin in their plane."""
    inner = ndimage.minimum_filter(mask, (2 * margin + 1, 2 * margin + 1, 1), mode="constant")
    count = max(mask.shape[2] - slices + 1, 0)
    return np.asarray(np.all([inner[:, :, k : k + count] for k in range(slices)], axis=0))


def _smoothed(image: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(ndimage.uniform_filter(image, (3, 3, 1, 1)[: image.ndim]))


def _of_volume(motion: NDArray[Any], mask: Mask, spacing: Spacing) -> list[_Equation]:
    terms = divergence_terms(_smoothed(motion), spacing)
    within, across = terms[..., 0, 0] + terms[..., 1, 1], terms[..., 2, 2]
    divergence = np.diff(across) + within[:, :, 1:] + within[:, :, :-1]
    return list(_equations(divergence * spacing[2], _in_a_row(mask, 2, 2), [-1, 1]))


def _curl(motion: NDArray[Any], spacing: Spacing, axis: int) -> NDArray[Any]:
    """The part that holds the motion along `axis`, midway between slices, times their spacing."""
    tilt = np.gradient(motion[..., 2], spacing[axis] / spacing[2], axis=axis)
    return np.asarray(np.diff(motion[..., axis]) - (tilt[:, :, 1:] + tilt[:, :, :-1]) / 2)


def _laplacian(image: NDArray[Any], spacing: Spacing) -> NDArray[Any]:
    """Times the square of the slices' spacing, and without the first and last slice."""
    parts = (
        ndimage.correlate1d(image, np.array([1, -2, 1]) * (spacing[2] / size) ** 2, axis)
        for axis, size in enumerate(spacing)
    )
    return np.asarray(np.sum(list(parts), axis=0)[:, :, 1:-1])


def _of_waves(motion: NDArray[Any], mask: Mask, spacing: Spacing) -> list[list[_Equation]]:
    """For x and for y. The wavenumber comes from what varies within each slice."""
    valid = _in_a_row(mask, 4, 4)
    if np.count_nonzero(valid) < _FEWEST_VOXELS:
        return [[], []]
    smooth = _smoothed(_smoothed(motion))
    curls = [_curl(smooth, spacing, axis) for axis in (0, 1)]
    fields = [(curl[:, :, 1:-1], _laplacian(curl, spacing)) for curl in curls]

    def varying(image: NDArray[Any]) -> NDArray[Any]:
        means = np.sum(image * valid, axis=(0, 1)) / np.maximum(valid.sum(axis=(0, 1)), 1)
        return np.asarray((image - means)[valid])

    curl, bend = (np.concatenate([varying(field[part]) for field in fields]) for part in (0, 1))
    weights = np.ones(len(curl))
    for _ in range(_REWEIGHTINGS):
        squared = -np.vdot(weights * curl, bend) / (np.vdot(weights * curl, curl) + 1e-30)
        weights = _robust_weights(bend + squared * curl)
    stencil = np.convolve([-1, 1], [1, squared - 2, 1]).tolist()
    return [list(_equations(bend + squared * curl, valid, stencil)) for curl, bend in fields]


def _of_continuity(motion: NDArray[Any], mask: Mask, order: int) -> list[list[_Equation]]:
    """For each component: from slice to slice, the mean changes no more than the rest does."""
    valid = _in_a_row(mask, order + 1, 0)
    slices = np.flatnonzero(valid.any(axis=(0, 1))).tolist()
    if not slices:
        return [[], [], []]
    changes = np.diff(motion, order, axis=2)
    samples = [changes[:, :, z][valid[:, :, z]] for z in slices]
    variance = float(
        np.average([s.var(axis=0).mean() for s in samples], None, [*map(len, samples)])
    )
    stencil = np.diff(np.eye(order + 1), order)[:, 0].tolist()
    return [
        [
            _Equation(z, stencil, s[:, c].mean(), variance)
            for z, s in zip(slices, samples, strict=True)
        ]
        for c in range(3)
    ]


def _solve(
    physics: list[_Equation], continuity: list[_Equation], variances: NDArray[np.float64]
) -> NDArray[np.complex128]:
    """Continuity serves where a slice is too small for the physics. Elsewhere it counts once for a
    whole wave, not once for each slice."""
    count = len(variances)
    is_covered = np.zeros(count, bool)
    for each in physics:
        is_covered[each.first : each.first + len(each.stencil)] = True
    least = 1e-12 * variances.max()
    rows, values = [np.eye(count)], [np.zeros(count)]
    for equations in (physics, continuity):
        for each in equations:
            span = slice(each.first, each.first + len(each.stencil))
            is_spare = equations is continuity and is_covered[span].all()
            weight = 1 / np.sqrt(each.variance * (count if is_spare else 1) + least)
            row = np.zeros((1, count), complex)
            row[0, span] = each.stencil
            rows.append(weight * row * np.sqrt(variances))
            values.append(np.array([weight * each.value]))
    scaled = np.linalg.lstsq(np.concatenate(rows), np.concatenate(values), rcond=None)[0]
    return np.asarray(scaled * np.sqrt(variances))


def _variance_in_time(misfits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each slice. A misfit that its neighbours share is a higher harmonic, and no jump."""
    padded = np.pad(misfits, ((1, 1), (0, 0), (0, 0)), mode="reflect")
    unshared = (misfits - (padded[:-2] + padded[2:]) / 2) / np.sqrt(1.5)
    own, beside_others = (variance_from(each).mean(axis=1) for each in (misfits, unshared))
    return np.asarray(np.minimum(own, beside_others))


def _variance_in_volume(equations: list[_Equation]) -> float:
    """Typical of all slices. It serves where the jumps leave no misfit, as with three steps."""
    if len(equations) < 3:
        return 0
    roughness = float(np.median(abs(np.diff([each.value for each in equations])) ** 2))
    chance = 2 * float(np.median([each.variance for each in equations]))
    return roughness / (6 * np.log(2)) if roughness > _BEYOND_CHANCE * chance else 0


def find(
    motion: NDArray[np.complex64],
    misfits: NDArray[np.float64],
    noise: NDArray[np.float32],
    mask: Mask,
    spacing: Spacing,
    order: Order,
) -> Jumps:
    """`misfits` is slices × components × steps, and `noise` the variance of a voxel's harmonic."""
    sources, signs = (list(each) for each in zip(*order, strict=True))
    along_axes = motion[..., sources] * np.array(signs, np.float32)
    of_volume = _of_volume(along_axes, mask, spacing)
    areas = mask.sum(axis=(0, 1))
    chance = noise[mask].mean() / np.maximum(areas, 1)
    least = _NOTABLE_JUMP**2 * motion[mask].var(axis=0).mean()
    variances = _variance_in_time(misfits)
    variances[variances < _BEYOND_CHANCE * chance] = 0
    typical = float(np.median(variances[areas > 0]))
    if (rougher := _variance_in_volume(of_volume)) > _UNEXPLAINED * typical:
        typical = rougher
    variances = np.maximum(variances, typical) * (areas > 0)
    if variances.max() <= least:
        return Jumps(np.zeros((len(areas), 3), complex))

    physics = [*_of_waves(along_axes, mask, spacing), of_volume]
    first, second = (_of_continuity(along_axes, mask, each) for each in (1, 2))

    def likeliest(allowed: NDArray[np.float64]) -> NDArray[np.complex128]:
        shifts = np.zeros((len(areas), 3), complex)
        for axis, (source, sign) in enumerate(order):
            shifts[:, source] = sign * _solve(physics[axis], first[axis] + second[axis], allowed)
        return shifts

    # A shift far beyond its slice's misfit means that the slices were joined with a wrong turn.
    shifts = likeliest(variances)
    is_likely = abs(shifts) <= np.maximum(_WRAPPING_SHIFT, _UNLIKELY * np.sqrt(variances))[:, None]
    if typical < _WRAPPING_SHIFT**2 and is_likely.all():
        return Jumps(shifts)
    shifts = likeliest(_ANY_SHIFT * (areas > 0))
    shifts[areas > 0] += motion[mask].mean(axis=0) - np.average(shifts, 0, areas)
    return Jumps(shifts, hide_means=True)
