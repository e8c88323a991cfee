"""The run file's material models, and how their properties stand to oarlock's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

SHEAR = "shear modulus"
AXIAL_SHEAR = "shear modulus along the fibres"
AXIAL_YOUNGS = "Young's modulus along the fibres"
LAME = "Lamé's λ"
SHEAR_ANISOTROPY = "shear anisotropy"
TENSILE_ANISOTROPY = "tensile anisotropy"
DENSITY = "density"
BULK = "bulk modulus"
CONDUCTIVITY = "conductivity"  # its decimal logarithm
POROSITY = "porosity"

# Those that follow a power law together, and those that have no imaginary part in oarlock.
WAVE_MODULI = (SHEAR, AXIAL_SHEAR, AXIAL_YOUNGS)
ANISOTROPIES = (SHEAR_ANISOTROPY, TENSILE_ANISOTROPY)

DENSITIES = (10, 1e5)  # kg/m³

Values = Mapping[str, Any]  # a complex number or an array for each property


@dataclass(frozen=True)
class LegacyModel:
    """`properties` are in the file's order, each with what oarlock fits in its place, if any."""

    title: str
    tissue: str
    properties: Mapping[str, str | None]

    @property
    def is_porous(self) -> bool:
        return POROSITY in self.properties

    @property
    def has_fibres(self) -> bool:
        return AXIAL_SHEAR in self.properties or SHEAR_ANISOTROPY in self.properties

    def to_ours(self, theirs: Values) -> dict[str, Any]:
        """The values that oarlock can fit."""
        ours = {our: theirs[their] for their, our in self.properties.items() if our}
        shear = theirs[SHEAR]
        if LAME in theirs:
            ours["bulk_modulus"] = theirs[LAME] + 2 / 3 * shear
        if AXIAL_YOUNGS in theirs:
            # E₁ = μ(3 + 4ζ) and E₂ = E₁ / (1 + ζ)
            axial = theirs[AXIAL_YOUNGS]
            ours["transverse_youngs_modulus"] = 4 * axial * shear / (axial + shear)
        for name in ANISOTROPIES:
            if our := self.properties.get(name):
                ours[our] = theirs[name].real
        return ours

    def from_ours(self, ours: Values) -> dict[str, Any]:
        """The inverse of `to_ours`."""
        theirs = {their: ours[our] for their, our in self.properties.items() if our}
        if LAME in theirs:
            theirs[LAME] = ours["bulk_modulus"] - 2 / 3 * ours["modulus"]
        if AXIAL_YOUNGS in theirs:
            axial, transverse = ours["axial_youngs_modulus"], ours["transverse_youngs_modulus"]
            theirs[SHEAR] = axial * transverse / (4 * axial - transverse)
        return theirs


LEGACY_MODELS = {
    1: LegacyModel("isotropic", "isotropic", {SHEAR: "modulus", DENSITY: None, BULK: None}),
    3: LegacyModel(
        "compressible", "compressible", {SHEAR: "modulus", DENSITY: None, LAME: "bulk_modulus"}
    ),
    4: LegacyModel(
        "poroelastic",
        "poroelastic",
        {SHEAR: "modulus", LAME: "bulk_modulus", CONDUCTIVITY: None, POROSITY: None},
    ),
    5: LegacyModel(
        "transversely isotropic",
        "generalized-anisotropic",
        {
            SHEAR: "transverse_youngs_modulus",
            AXIAL_SHEAR: "modulus",
            AXIAL_YOUNGS: "axial_youngs_modulus",
            DENSITY: None,
            BULK: None,
        },
    ),
    6: LegacyModel(
        "transversely isotropic",
        "transversely-isotropic",
        {
            SHEAR: "modulus",
            SHEAR_ANISOTROPY: "shear_anisotropy",
            TENSILE_ANISOTROPY: "tensile_anisotropy",
            DENSITY: None,
            BULK: None,
        },
    ),
}
REFUSED_MODELS = {2: "orthotropic", 7: "generalized anisotropic"}
