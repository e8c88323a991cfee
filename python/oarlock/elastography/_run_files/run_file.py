"""The run file. Its captions vary between writers, so records are read by position."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oarlock.elastography._run_files.models import LEGACY_MODELS, REFUSED_MODELS
from oarlock.elastography._run_files.text import NamedFile, Records, read_lines
from oarlock.elastography._settings import Stage

_MOST_BYTES = 2**20
_MOST_SETS = 32
MOST_SWEEPS = 10_000
_MOST_STEPS = 100
_MOST_STAGES = 100
_FREQUENCIES = (0.1, 1e5)  # Hz

# In the order of their flags.
METHODS = (
    *("total variation", "spatial filter", "Tikhonov", "Marquardt", "Joachimowicz"),
    *("bounds", "step scale", "Van Houten", "McGarry", "soft prior"),
)

# For each property, a value of its real part and one of its imaginary part.
Pair = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Method:
    """A regularizer. Marquardt's `end` is its floor, and those of the bounds are the upper ones."""

    properties: tuple[int, ...]  # counted from 0
    start: Pair
    end: Pair


@dataclass(frozen=True, eq=False, kw_only=True)
class InverseProblem:
    """What a run file says, as `load_inversion` returns it.

    Attributes:
        version: Of the layout: "7.3", "8" or "9.37".
        model: The material model's number.
        frequencies: In Hz, of each set of measurements.
        start: The starting value of each of the model's properties, in the file's order.
        fitted: For each property, whether its real and its imaginary part are to be fitted.
        zone_size: In metres along each axis, without the overlap.
        zone_overlap: The share of that size which is added on each side.
        sweeps: The limit of global iterations.
        stages: The steps of a zone's iteration.
    """

    path: Path
    version: str
    model: int
    frequencies: tuple[float, ...]
    start: tuple[complex, ...]
    fitted: tuple[tuple[bool, ...], ...]
    zone_size: tuple[float, ...]
    zone_overlap: tuple[float, ...]
    sweeps: int
    stages: tuple[Stage, ...]

    # The rest is for this package alone.
    _files: Files = field(repr=False)
    _material: Material = field(repr=False)
    _meshes: MaterialMeshes = field(repr=False)
    _methods: Methods = field(repr=False)
    _zone_iterations: int = field(repr=False)
    _tolerance: float = field(repr=False)
    _wants_variance: bool = field(repr=False)
    _wants_global_solve: bool = field(repr=False)


@dataclass(frozen=True)
class Files:
    nodes: NamedFile
    elements: NamedFile
    boundary: NamedFile | None
    pressures: NamedFile | None
    regions: NamedFile | None
    displacements: tuple[NamedFile, ...]
    initial: tuple[NamedFile, ...]
    output_stem: NamedFile


@dataclass
class Material:
    bases: tuple[int, ...]
    start: tuple[complex, ...]
    start_place: str
    exponents: dict[int, tuple[float, float]] = field(default_factory=dict)  # by property
    densities: tuple[float, ...] = ()  # of porous tissue: the whole, the fluid and the added
    fibre_stacks: tuple[NamedFile, ...] = ()
    region_fibres: tuple[tuple[float, ...], ...] = ()
    fibre_place: str = ""
    zone_boundary: int | None = None
    zone_pressure: int | None = None
    has_fluid_source: bool = False


@dataclass(frozen=True)
class MaterialMeshes:
    spacings: tuple[tuple[float, ...], ...]
    last_sweeps: tuple[int, ...]  # of each stage but the final one
    choices: tuple[Pair, ...]  # in each stage, counted from 1


@dataclass(frozen=True)
class Methods:
    in_use: frozenset[str]
    held_sweeps: int
    weighted: dict[str, Method]
    marquardt_tolerance: float
    marquardt_change: Pair
    van_houten: float
    soft_prior_delay: int


def _number(records: Records, what: str, low: float = 0, high: float = math.inf) -> float:
    return records.caption(what).numbers(what, 1, low, high)[0]


def _whole(records: Records, what: str, low: int = 0, high: float = math.inf) -> int:
    return records.caption(what).whole(what, low, high)


def _logical(records: Records, what: str) -> bool:
    return records.caption(what).logicals(what, 1)[0]


def _pair(records: Records, what: str, count: int, low: float = 0) -> Pair:
    real = records.caption(what).numbers(what, count, low)
    return tuple(zip(real, records.numbers(what, count, low), strict=True))


def _interleaved(records: Records, what: str, count: int) -> Pair:
    values = records.caption(what).numbers(what, 2 * count)
    return tuple(zip(values[::2], values[1::2], strict=True))


def _list(records: Records, what: str, count: int, high: float = math.inf) -> tuple[int, ...]:
    """People lower a count and leave its list as it was. An empty list may have no line."""
    records.caption(what)
    if count or records.has_numbers():
        return records.wholes(what, count, 1 if high < math.inf else 0, high, spare=True)
    return ()


def _read_opening(records: Records) -> None:
    records.skip_line("the title")
    while records.has(0) and not records.has_numbers():
        records.skip_line("the title")
    if not records.has(0):
        raise records.error("this is not a run file, since it does not give the type of problem")
    if records.whole("the type of problem", 0) == 0:
        raise records.error(
            "this is a forward problem, and only the layout of an inversion's run file is known"
        )


def _read_initial_solution(records: Records) -> tuple[NamedFile, ...]:
    """Its length shows only in what follows: a stem, and then the first logicals."""
    what = "the initial solution"
    lines = [records.caption(what).optional_file(what)]
    while lines[0] is not None and records.has(3) and not records.has_logicals(3):
        lines.append(records.optional_file(what))
    return tuple(filter(None, lines))


def _read_files(records: Records) -> tuple[Files, tuple[float, ...], bool]:
    """Also gives the frequencies, and whether the layout is later than v7.3."""

    def optional(role: str) -> NamedFile | None:
        return records.caption(role).optional_file(role)

    nodes, elements = (
        records.caption(role).file(role) for role in ("the node file", "the element file")
    )
    boundary = optional("the boundary file")
    is_later = not records.has_numbers(4)  # where v7.3 has its first frequency
    pressures = optional("the file of pressure conditions") if is_later else None
    regions = optional("the region stack")
    frequencies: list[float] = []
    displacements = []
    for _ in range(_whole(records, "the count of displacement files", 1, _MOST_SETS)):
        frequencies += records.numbers("the frequency in Hz", 1, *_FREQUENCIES)
        displacements.append(records.file("the displacement file"))
    initial = _read_initial_solution(records)
    stem = records.caption("the output stem").file("the output stem")
    records.caption("the debugging flags").logicals("the debugging flags", 2)
    files = Files(
        nodes, elements, boundary, pressures, regions, tuple(displacements), initial, stem
    )
    return files, tuple(frequencies), is_later


def _read_model(records: Records, is_later: bool) -> int:
    number = _whole(records, "the material model", 1, 7)
    if number in REFUSED_MODELS:
        raise records.error(
            f"model {number} is {REFUSED_MODELS[number]}, and the order of its properties in a run"
            " file is not known. Choose that model in oarlock's own settings instead"
        )
    model = LEGACY_MODELS[number]
    if number > 3 and not is_later:
        raise records.error(f"model {number} is {model.title}, which has no layout in version 7.3")
    if (count := _whole(records, "the count of properties")) != len(model.properties):
        raise records.error(
            f"model {number} has {len(model.properties)} properties, not {count}:"
            f" {', '.join(model.properties)}"
        )
    return number


def _read_fibres(records: Records, material: Material) -> None:
    if records.has_logicals(1):
        raise records.error("the source of the fibres should follow, as in version 9.37")
    what = "the fibres"
    source = _whole(records, "the source of the fibres", 0, 2)
    material.fibre_place = records.place
    if source == 0:
        records.skip_to_caption(what)
    elif source == 1:
        count = _whole(records, "the count of fibre directions", 1)
        material.region_fibres = tuple(records.numbers("a direction", 3) for _ in range(count))
    else:
        records.caption(what)
        material.fibre_stacks = tuple(records.file(f"the fibres' {a} stack") for a in "xyz")


def _read_zone_sources(records: Records, material: Material, is_porous: bool) -> None:
    """Some choices are followed by paths, which are of no use here."""
    material.zone_boundary = _whole(records, "the source of the zones' boundary values", 1, 3)
    records.skip_to_caption("the power law")
    if is_porous:
        material.zone_pressure = _whole(records, "the source of the zones' pressure", 1, 4)
        records.skip_to_caption("the fluid source")
        material.has_fluid_source = _logical(records, "the fluid source")
        records.skip_to_caption("the power law")


def _read_material(records: Records, number: int, is_later: bool) -> Material:
    model = LEGACY_MODELS[number]
    count = len(model.properties)
    bases = records.caption("the bases").wholes("the bases", count, 1, 2)
    what = "the values at each material point"
    if set(records.caption(what).wholes(what, count, 1)) != {1}:
        raise records.error("only one value at each material point is supported")
    start = tuple(complex(*parts) for parts in _interleaved(records, "the starting values", count))
    material = Material(bases, start, records.place)
    if not is_later:
        return material

    if model.is_porous:
        material.densities = records.caption("the densities").numbers("the densities", 3, 0)
    if model.has_fibres:
        _read_fibres(records, material)
    if not records.has_logicals(1):
        _read_zone_sources(records, material, model.is_porous)
    flags = records.caption("the power law's flags").logicals("the power law's flags", count)
    exponents = _pair(records, "the power law's exponents", count, -math.inf)
    material.exponents = {index: exponents[index] for index in range(count) if flags[index]}
    if not all(abs(part) <= 2 for parts in material.exponents.values() for part in parts):
        raise records.error("the power law's exponents must be from -2 to 2")
    return material


def _read_material_meshes(records: Records, count: int, is_later: bool) -> MaterialMeshes:
    meshes = _whole(records, "the count of material meshes", 1, _MOST_STAGES)
    stages, last_sweeps = 1, tuple[int, ...]()
    if is_later:
        stages = _whole(records, "the count of the material meshes' stages", 1, _MOST_STAGES)
        last_sweeps = _list(records, "the limits of the material meshes' stages", stages - 1)
    what = "a material mesh's spacing"
    records.caption(what)
    spacings = tuple(records.numbers(what, 3, 0) for _ in range(meshes))
    choices = []
    for _ in range(stages):
        what = "the properties' material meshes"
        real = records.caption(what).wholes(what, count, 1, meshes)
        choices.append(tuple(zip(real, records.wholes(what, count, 1, meshes), strict=True)))
    return MaterialMeshes(spacings, last_sweeps, tuple(choices))


def _read_stages(records: Records) -> tuple[Stage, ...]:
    count = _whole(records, "the count of the zones' stages", 1, _MOST_STAGES)
    last_sweeps = _list(records, "the limits of the zones' stages", count - 1)
    what = "a stage's steps"
    records.caption(what)
    stages = []
    for last in (*last_sweeps, None):
        gradient, newton, quasi, trials = records.wholes(what, 4, 0, _MOST_STEPS)
        if gradient + newton + quasi == 0:
            raise records.error("a stage must have a step of some optimizer")
        stages.append(
            Stage(
                conjugate_gradient=gradient,
                gauss_newton=newton,
                quasi_newton=quasi,
                trials=max(trials, 1),
                last_sweep=last,
            )
        )
    return tuple(stages)


def _read_methods(records: Records, count: int) -> Methods:
    def treated(name: str) -> int:
        return _whole(records, f"the count of properties ({name})", 0, count)

    def listed(name: str, length: int) -> tuple[int, ...]:
        return tuple(n - 1 for n in _list(records, f"the properties ({name})", length, count))

    def ramp(name: str, properties: tuple[int, ...]) -> Method:
        start = _pair(records, f"the first values ({name})", count)
        return Method(properties, start, _pair(records, f"the last values ({name})", count))

    what = "the regularizers' flags"
    records.skip_to_caption(what)  # past the divider
    flags = records.caption(what).logicals(what, len(METHODS))
    held_sweeps = _whole(records, "the count of sweeps at the last weights")
    weighted = {}

    properties = listed("total variation", treated("total variation"))
    _pair(records, "the deltas (total variation)", count)
    weighted["total variation"] = ramp("total variation", properties)
    for name in ("spatial filter", "Tikhonov"):
        weighted[name] = ramp(name, listed(name, treated(name)))

    length = treated("Marquardt")
    tolerance = _number(records, "the step tolerance (Marquardt)")
    properties = listed("Marquardt", length)
    change = _pair(records, "the changes (Marquardt)", count)
    weighted["Marquardt"] = ramp("Marquardt", properties)
    weighted["Joachimowicz"] = ramp("Joachimowicz", listed("Joachimowicz", treated("Joachimowicz")))

    properties = listed("bounds", treated("bounds"))
    records.caption("the weights (bounds)").numbers("the weights (bounds)", count, 0)
    lower = _interleaved(records, "the lower bounds", count)
    weighted["bounds"] = Method(properties, lower, _interleaved(records, "the upper bounds", count))

    weighted["step scale"] = ramp("step scale", tuple(range(count)))
    level = _number(records, "the level (Van Houten)")
    weighted["soft prior"] = ramp("soft prior", listed("soft prior", treated("soft prior")))
    delay = _whole(records, "the delay (soft prior)")
    in_use = frozenset(name for name, flag in zip(METHODS, flags, strict=True) if flag)
    return Methods(in_use, held_sweeps, weighted, tolerance, change, level, delay)


def _read_zones(records: Records) -> dict[str, Any]:
    size = records.caption("the zone size").numbers("the zone size in metres", 3, 1e-6, 10)
    overlap = records.caption("the overlap").numbers("the overlap", 3, 0, 1)
    what = "the iteration limits"
    sweeps, iterations = records.caption(what).wholes(what, 2, 1, MOST_SWEEPS)
    tolerances = records.caption("the smallest updates").numbers("the smallest updates", 3, 0)
    return {
        "zone_size": size,
        "zone_overlap": overlap,
        "sweeps": sweeps,
        "_zone_iterations": iterations,
        "_tolerance": tolerances[0],
        "stages": _read_stages(records),
    }


def load_inversion(path: str | os.PathLike[str]) -> InverseProblem:
    """Reads a Dartmouth run file of version 7.3, 8 or 9.37, but not the files that it names.

    Raises:
        ValueError: The file is damaged, or is of a forward problem or a model whose layout is not
            known. The message gives the line.
    """
    source = Path(path)
    records = Records(source, read_lines(source, _MOST_BYTES))
    _read_opening(records)
    files, frequencies, is_later = _read_files(records)
    model = _read_model(records, is_later)
    material = _read_material(records, model, is_later)
    count = len(material.start)
    meshes = _read_material_meshes(records, count, is_later)
    records.caption("what to fit")
    fitted = tuple(records.logicals("what to fit", 2) for _ in range(count))
    wants_variance = _logical(records, "the flag of the variance")
    wants_global_solve = records.has_logicals(1) and _logical(records, "the global forward solve")
    zones = _read_zones(records)
    _number(records, "the processes of a solver")
    _number(records, "the memory of a process")
    return InverseProblem(
        path=source,
        version="7.3" if not is_later else "8" if material.zone_boundary is None else "9.37",
        model=model,
        frequencies=frequencies,
        start=material.start,
        fitted=fitted,
        _files=files,
        _material=material,
        _meshes=meshes,
        _methods=_read_methods(records, count),
        _wants_variance=wants_variance,
        _wants_global_solve=wants_global_solve,
        **zones,
    )
