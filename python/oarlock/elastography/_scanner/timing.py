"""Which volume is which direction and time step, and whether the steps cover one period evenly.

The evidence is how the differences between neighbouring voxels vary over time. They need no
unwrapping, and hold neither the static phase nor what is added to a whole image.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.elastography._formats.recording import Volume
from oarlock.elastography._notice import Notice
from oarlock.elastography._scanner.masking import Mask

FEWEST, MOST = 3, 64
TIME_FIRST, DIRECTIONS_FIRST = "time", "direction"

_MOST_PAIRS = 50_000
_NOTABLE_EXCESS = 0.01  # of the waves' energy
_DOUBTFUL_EXCESS = 0.05
_AS_GOOD = 0.9  # every third step of one direction covers a period too
_SOME_WAVES = 0.1
_BETTER_FIT = 0.25
_FEWEST_IN_A_SLICE = 25


def _differences(phase: NDArray[Any], mask: Mask) -> NDArray[np.float64]:
    """Pairs × volumes, each about its mean over time."""
    samples = []
    for step in np.eye(3, dtype=int)[:2]:
        ends = mask[step[0] :, step[1] :]
        firsts = np.argwhere(ends & mask[: ends.shape[0], : ends.shape[1]])
        firsts = firsts[:: len(firsts) // _MOST_PAIRS + 1]
        samples.append(phase[tuple((firsts + step).T)] - phase[tuple(firsts.T)])
    wrapped = (np.concatenate(samples).astype(np.float64) + math.pi) % math.tau - math.pi
    return np.asarray(wrapped - wrapped.mean(axis=1, keepdims=True))


def _wave_energy(products: NDArray[np.float64], periods: NDArray[Any]) -> float:
    """What a sinusoid explains, if the steps lie at these fractions of its period."""
    basis = np.column_stack([np.cos(math.tau * periods), np.sin(math.tau * periods)])
    basis -= basis.mean(axis=0)
    return float(np.trace(basis @ np.linalg.pinv(basis, 1e-9) @ products))


def _excess_share(groups: Sequence[NDArray[np.float64]]) -> float:
    """The first harmonic's share of the variation, on a scale on which noise has 0."""
    steps = groups[0].shape[1]
    products = np.sum([steps * np.cov(group, rowvar=False) for group in groups], axis=0)
    centring = np.eye(steps) - 1 / steps
    products = centring @ products @ centring
    share = _wave_energy(products, np.arange(steps) / steps) / max(np.trace(products), 1e-30)
    of_noise = 2 / (steps - 1)
    return float((share - of_noise) / (1 - of_noise)) if steps > FEWEST else 0.0


def _layouts(values: NDArray[Any]) -> dict[str, list[NDArray[Any]]]:
    return {
        TIME_FIRST: np.split(values, 3, axis=-1),
        DIRECTIONS_FIRST: [values[..., direction::3] for direction in range(3)],
    }


def split_directions(volume: Volume, mask: Mask, layout: str | None) -> tuple[list[Volume], str]:
    """One image with all three directions, in radians. `layout` tells what changes fastest."""
    count = volume.values.shape[3]
    if count % 3 or not 3 * FEWEST <= count <= 3 * MOST:
        raise ValueError(
            f"{volume.name}: its {count} volumes are not three directions of {FEWEST} to {MOST}"
            " time steps each. Either time steps are missing, or the other directions' images"
        )
    if layout is None:
        if count == 3 * FEWEST:
            raise ValueError(
                f"{volume.name}: with {FEWEST} time steps, the order of the volumes cannot be told."
                " Give --fastest time or --fastest direction"
            )
        differences = _differences(volume.values, mask)
        shares = {name: _excess_share(each) for name, each in _layouts(differences).items()}
        layout = max(shares, key=shares.__getitem__)
        if _excess_share([differences]) > max(_AS_GOOD * shares[layout], _SOME_WAVES):
            raise ValueError(
                f"{volume.name}: its {count} volumes are one period of one direction, and the"
                " inversion needs three. Give the other two as well"
            )
    parts = _layouts(volume.values)[layout]
    names = (f"{volume.name}, direction {number}" for number in (1, 2, 3))
    return [replace(volume, name=n, values=p) for n, p in zip(names, parts, strict=True)], layout


def require_equal_counts(directions: Sequence[Volume], expected: int | None) -> None:
    fullest = max(directions, key=lambda each: each.values.shape[3])
    most = fullest.values.shape[3]
    for direction in directions:
        count = direction.values.shape[3]
        if expected is not None and count != expected:
            cause = "time steps are missing" if count < expected else "there are too many volumes"
            raise ValueError(f"{direction.name}: {cause}: it has {count}, not {expected}")
        if expected is None and count < most:
            raise ValueError(
                f"{direction.name}: time steps are missing: it has {count}, but {fullest.name} has"
                f" {most}"
            )
    if not FEWEST <= most <= MOST:
        cause = "time steps are missing" if most < FEWEST else "there are too many volumes"
        raise ValueError(
            f"{fullest.name}: {cause}: it has {most}, but a harmonic needs {FEWEST} to {MOST},"
            " along the fourth axis"
        )


def require_distinct_images(directions: Sequence[Volume], mask: Mask) -> None:
    """Converters and scripts fill a gap with zeros, or with a copy."""
    tissue = [direction.values[mask] for direction in directions]
    for direction, values in zip(directions, tissue, strict=True):
        if (values == values[:, :1]).all():
            raise ValueError(f"{direction.name}: all its time steps are the same, so nothing moves")
        for z in np.flatnonzero(mask.sum(axis=(0, 1)) >= _FEWEST_IN_A_SLICE):
            is_blank = np.ptp(direction.values[:, :, z][mask[:, :, z]], axis=0) == 0
            if is_blank.any() and not is_blank.all():
                raise ValueError(
                    f"{direction.name}: time step {np.argmax(is_blank) + 1} is missing in slice"
                    f" {z + 1}, where the image is blank"
                )
        for step in range(1, values.shape[1]):
            if np.array_equal(values[:, step], values[:, step - 1]):
                raise ValueError(
                    f"{direction.name}: time step {step + 1} is missing: its image is a copy of"
                    " the one before"
                )
    for first, second in itertools.combinations(range(3), 2):
        if np.array_equal(tissue[first], tissue[second]):
            raise ValueError(
                f"{directions[second].name}: direction {second + 1} has the same images as"
                f" direction {first + 1}"
            )


def _other_timings(steps: int) -> Iterator[tuple[str, NDArray[np.float64]]]:
    counted = np.arange(steps)
    yield "the last time step repeats the first", counted / (steps - 1)
    for lost in range(1, steps // 2 + 1):
        whole = steps + lost
        cause = "a time step is missing" if lost == 1 else "time steps are missing"
        yield f"{cause}: they are {steps} in a row of a period's {whole}", counted / whole
    yield "time steps are missing: they cover half a period", counted / (2 * steps)
    for gap in range(1, steps):
        times = (counted + (counted >= gap)) / (steps + 1)
        yield f"a time step is missing: number {gap + 1} of {steps + 1}", times
    for periods in range(2, (steps + 1) // 2):
        yield f"the time steps cover {periods} periods", periods * counted / steps


def check_period(directions: Sequence[Volume], mask: Mask) -> list[Notice]:
    """Under any timing, waves vary in two ways over time, which should be a sine and a cosine."""
    differences = np.concatenate([_differences(each.values, mask) for each in directions])
    steps = differences.shape[1]
    if steps == FEWEST:
        return []
    products = differences.T @ differences
    strengths = np.linalg.eigvalsh(products)[1:]
    most, noise = strengths[-2:].sum(), 2 * strengths[:-2].mean()
    excess = most - _wave_energy(products, np.arange(steps) / steps)
    if most < 2 * noise or excess <= _NOTABLE_EXCESS * most:
        return []
    rivals = {cause: most - _wave_energy(products, times) for cause, times in _other_timings(steps)}
    cause = min(rivals, key=rivals.__getitem__)
    if rivals[cause] < _BETTER_FIT * excess:
        raise ValueError(
            f"{directions[0].name}: the {steps} time steps do not cover one period evenly. By the"
            f" waves, {cause}"
        )
    if excess < _DOUBTFUL_EXCESS * most:
        return []
    message = (
        f"The waves do not vary over the {steps} time steps as a sinusoid does. Steps may be"
        " missing or out of order, or the subject may have moved."
    )
    return [Notice("time_steps", message)]
