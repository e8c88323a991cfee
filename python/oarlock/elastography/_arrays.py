"""Checks of the arrays that the forward solver and the inversion take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Spacing = tuple[float, float, float]


def as_spacing(spacing: float | Sequence[float] | NDArray[Any]) -> Spacing:
    sides = np.asarray(spacing, np.float64)
    if sides.shape not in ((), (3,)):
        raise ValueError(f"the spacing must be one number or three, not of shape {sides.shape}")
    x, y, z = np.broadcast_to(sides, 3).tolist()
    return x, y, z


def as_displacement(values: ArrayLike, what: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise TypeError(f"{what} must hold numbers, not {array.dtype}")
    if array.ndim != 4 or array.shape[3] != 3:
        raise ValueError(f"{what} must have the shape (nx, ny, nz, 3), not {array.shape}")
    return array


def flat_complex(values: NDArray[Any]) -> NDArray[np.complex64]:
    """What is too large for single precision becomes infinite, and is refused if it is used."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(values, np.complex64).ravel()


def flat_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """NaN is outside. No mask gives an empty array, which stands for the whole grid."""
    if mask is None:
        return np.empty(0, np.uint8)
    array = np.asarray(mask)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"the mask must hold booleans or real numbers, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"the mask has the shape {array.shape} but the grid has {shape}")
    return np.ascontiguousarray((array != 0) & ~np.isnan(array), np.uint8).ravel()


def flat_map(values: ArrayLike, shape: tuple[int, ...], name: str) -> NDArray[np.complex64]:
    """One number, or one for each voxel."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise TypeError(f"the {name} must hold numbers, not {array.dtype}")
    if array.shape not in ((), shape):
        raise ValueError(f"the {name} has the shape {array.shape} but the grid has {shape}")
    return flat_complex(array)
