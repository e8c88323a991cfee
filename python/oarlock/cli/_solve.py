"""``oarlock solve``: a .nl model, or the AC optimal power flow of a MATPOWER case."""

from __future__ import annotations

import argparse
import contextlib
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import oarlock
from oarlock._output import replace_file, require_writable, to_json
from oarlock.cli import _arguments, _exit

if TYPE_CHECKING:
    from oarlock.optimize import Solution
    from oarlock.optimize._arrays import Floats

    _Answer = tuple[Solution, dict[str, Floats]]
    _Solve = Callable[..., _Answer]

SOLUTION_FORMAT_VERSION = 1
_GRID_FIELDS = ("vm", "va", "pg", "qg", "price", "reactive_price")


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "solve",
        help="solve a .nl model, or the optimal power flow of a MATPOWER case",
        description="Solves a .nl model, or the AC optimal power flow of a MATPOWER case.",
        epilog="The exit status is 0 if solved, 1 if not solved, and 2 for bad input.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="a .nl model or a .m case, plain or gzipped")
    add("--tol", metavar="T", type=float, default=1e-8, help="the tolerance (default: 1e-8)")
    add("--device", metavar="D", default="auto", help="auto (the default), cpu, serial or a GPU")
    add("--threads", metavar="N", type=_arguments.thread_count, help="CPU threads (default: all)")
    add("--max-time", metavar="S", type=float, default=math.inf, help="stop after S seconds")
    add("--solution", metavar="OUT.json", type=Path, help="write the solution's vectors")
    add("--json", action="store_true", help="print one JSON object in place of the log")
    parser.set_defaults(run=_run)


def _read_grid(path: Path, device: oarlock.Device) -> Callable[[], _Solve]:
    from oarlock.optimize import grid

    case = grid.read_case(path)

    def build() -> _Solve:
        problem = grid.OptimalPowerFlow(case, device)

        def solve(**options: Any) -> _Answer:
            result = problem.solve(**options)
            return result.solution, {name: getattr(result, name) for name in _GRID_FIELDS}

        return solve

    return build


def _read_nl(path: Path, device: oarlock.Device) -> Callable[[], _Solve]:
    from oarlock.optimize import read_nl

    model = read_nl(path, device)

    def solve(**options: Any) -> _Answer:
        solution = model.solve(**options)
        return solution, {
            "x": solution[model.x],
            "y": solution.multipliers(model.rows),
            "z_L": solution.multipliers_L(model.x),
            "z_U": solution.multipliers_U(model.x),
        }

    return lambda: solve


def _run(options: argparse.Namespace) -> int:
    import oarlock.optimize  # outside the times that are reported

    # The optimizer takes the CPU for auto, so it need not look for GPUs.
    device = oarlock.Device("cpu" if options.device.lower() == "auto" else options.device)
    if options.threads is not None:
        oarlock.set_num_threads(options.threads)
    if options.solution is not None:
        require_writable(options.solution, options.file)

    started = time.perf_counter()
    is_nl = options.file.name.lower().removesuffix(".gz").endswith(".nl")
    build = (_read_nl if is_nl else _read_grid)(options.file, device)
    read = time.perf_counter()
    solve = build()
    built = time.perf_counter()
    # Beside JSON, the log still shows progress to a person who is watching.
    is_silent = options.json and not sys.stderr.isatty()
    with contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
        solution, vectors = solve(
            tol=options.tol, max_wall_time=options.max_time, print_level=0 if is_silent else 5
        )
    solved = time.perf_counter()

    outcome = {"status": solution.solver_specific["outcome"], "objective": solution.objective}
    if options.solution is not None:
        lists = {name: values.tolist() for name, values in vectors.items()}
        content = {"format_version": SOLUTION_FORMAT_VERSION, **outcome, **lists}
        replace_file(options.solution, to_json(content) + "\n")
    if options.json:
        report = {
            **outcome,
            "iterations": solution.iterations,
            "primal_infeasibility": solution.primal_feas,
            "dual_infeasibility": solution.dual_feas,
            "device": solution.device,
            "linear_solver": solution.linear_solver,
            "host_steps": solution.solver_specific["host_steps"],
            "seconds": {"read": read - started, "build": built - read, "solve": solved - built},
        }
        print(to_json(report))
    return _exit.SOLVED if solution.success else _exit.NOT_SOLVED
