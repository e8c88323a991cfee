"""The solver's names and options."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any

from oarlock._native import SolveOptions

_TOLERANCES = ("tol", "acceptable_tol", "constr_viol_tol", "dual_inf_tol", "compl_inf_tol")
_REAL = (*_TOLERANCES, "mu_init", "max_wall_time", "max_cpu_time")
_WHOLE = ("max_iter", "acceptable_iter", "print_level")
_OTHER = ("callback", "linear_solver", "mu_strategy", "sb", "warm_start")
_LINEAR_SOLVERS = ("auto", "cudss", "host", "ldl")
_LARGEST_WHOLE = 2**31 - 1


def available_solvers() -> list[str]:
    """The names that `Model.solve` takes. There is one solver: they pick the words of `status`."""
    return ["ipopt", "madnlp"]


def solver_named(solver: str | None, on_gpu: bool = False) -> str:
    if solver is not None and solver not in available_solvers():
        raise ValueError(f"unknown solver {solver!r}; available: {available_solvers()}")
    return solver or ("madnlp" if on_gpu else "ipopt")


def install_solver(name: str) -> None:
    """Checks the name. There is nothing to install."""
    solver_named(name)


def native_options(options: Mapping[str, Any]) -> SolveOptions:
    result = SolveOptions()
    for name, value in options.items():
        if name == "linear_solver" and str(value).lower() in _LINEAR_SOLVERS:
            result.linear_solver = str(value).lower()
        elif name == "linear_solver":
            message = f"linear_solver={value!r} is ignored; available: {list(_LINEAR_SOLVERS)}"
            warnings.warn(message, stacklevel=3)
        elif name == "mu_strategy":
            result.mu_strategy = str(value)
        elif name == "sb":
            continue
        elif name not in _REAL + _WHOLE:
            known = sorted(_REAL + _WHOLE + _OTHER)
            raise ValueError(f"unknown option {name!r}; available: {known}")
        elif not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
        elif name in _WHOLE:
            if not float(value).is_integer():
                raise TypeError(f"{name} must be a whole number, got {value!r}")
            setattr(result, name, max(-_LARGEST_WHOLE, min(int(float(value)), _LARGEST_WHOLE)))
        elif name.endswith("_time"):
            result.max_wall_time = min(float(value), result.max_wall_time)
        else:
            setattr(result, name, float(value))
    return result
