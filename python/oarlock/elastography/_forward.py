"""The forward solver."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oarlock import _native
from oarlock._device import Device, as_device
from oarlock.elastography._arrays import (
    as_displacement,
    as_spacing,
    flat_complex,
    flat_map,
    flat_mask,
)
from oarlock.elastography._plan import native_tissue, or_default
from oarlock.elastography._settings import Tissue


def solve_forward(
    modulus: ArrayLike,
    boundary: ArrayLike,
    spacing: float | Sequence[float],
    frequency: float,
    mask: ArrayLike | None = None,
    *,
    density: float = 1000,
    device: Device | str | None = None,
    tissue: Tissue | None = None,
    properties: Mapping[str, ArrayLike] | None = None,
    pressure: ArrayLike | None = None,
) -> NDArray[np.complex64]:
    """The waves in tissue whose surface moves as given.

    The mesh is made of the blocks of 3×3×3 voxels that lie in the mask and start an even number of
    voxels from the low corner of the box around it. That box may have up to 80,000 voxels.

    Args:
        modulus: The complex shear modulus in Pa: one number, or one for each voxel.
        boundary: A complex displacement of shape ``(nx, ny, nz, 3)``, under exp(+iωt). Only its
            values on the surface of the mesh are read.
        spacing: The size of a voxel in metres: one number, or one for each axis.
        frequency: In Hz.
        mask: Non-zero in tissue. The default is the whole grid.
        density: In kg/m³.
        device: ``"cpu"`` or ``"serial"``.
        tissue: The model. The default is isotropic and nearly incompressible.
        properties: All those of the model, by name: each one number, or one for each voxel.
        pressure: Of the pore fluid on the surface, in Pa with a boundary in metres. The
            default is 0.

    Returns:
        The displacement, with the shape and unit of ``boundary``. It is NaN outside the mesh.

    Raises:
        ValueError: An argument is wrong. The message names it.
        RuntimeError: The frequency is a resonance of tissue without loss.
        DeviceError: The device is a GPU.
    """
    surface = as_displacement(boundary, "the boundary displacement")
    shape = surface.shape[:3]
    options = _native.ForwardOptions()
    options.tissue = native_tissue(or_default(tissue, Tissue, "tissue"), density, shape)
    for name, values in (properties or {}).items():
        options.set_property(name, flat_map(values, shape, name))
    if pressure is not None:
        options.set_pressure(np.resize(flat_map(pressure, shape, "pressure"), np.prod(shape)))
    if (chosen := as_device(device)) is not None:
        options.device = chosen._native
    displacement = _native.solve_forward(
        _native.VoxelGrid(shape, as_spacing(spacing)),
        flat_map(modulus, shape, "modulus"),
        flat_complex(surface),
        float(frequency),
        flat_mask(mask, shape),
        options,
    )
    return displacement.reshape(surface.shape)
