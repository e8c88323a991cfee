"""The solver's names and options."""

import numbers
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock._native import SolveOptions

# Ipopt's other options, by how their names begin. examodels passes them on, so they only warn.
_IPOPT_STEMS = """
    accept_ acceptable_obj_change_tol adaptive_mu_ alpha_ bound_mult_ check_deriv
    constr_mult_ constraint_violation_ corrector_ delta dependency_detect derivative_test eta_phi
    evaluate_orig_ expect_infeasible_ fast_step_ filter_ findiff_ first_hessian_ fixed_ gamma_
    grad_f_ gradient_approximation hessian_approximation_space hessian_constant hsllib inf_pr_output
    jac_ jacobian_ kappa_ least_square_init_ limited_memory_ line_search_method linear_scaling_
    linear_system_ ma27_ ma28_ ma57_ ma77_ ma86_ ma97_ max_filter_ max_hessian_ max_refinement_
    max_resto_ max_soc max_soft_ mehrotra_ min_hessian_ min_refinement_ mu_ mumps_ neg_curv_ nlp_
    nu_in num_linear_ obj_max_inc option_file_name pardiso perturb_ point_perturbation_ print_
    quality_function_ recalc_y replace_bounds required_infeas residual_ resto_ rho s_max s_phi
    s_theta sigma_m skip_ slack_move soc_method soft_resto_ spral_ start_with_resto tau_min theta_m
    timing_statistics tiny_step_ warm_start_ watchdog_ wsmp_
"""
_OUTSIDE_THE_SOLVER = ("callback", "sb", "warm_start", "warm_start_init_point")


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


def _as_text(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"{name} must be a number or a string, got {value!r}")


def asks_for_warm_start(value: object) -> bool:
    """Reads Ipopt's ``warm_start_init_point``."""
    word = _as_text("warm_start_init_point", value).lower()
    if word not in ("yes", "no"):
        raise TypeError(f"warm_start_init_point must be yes or no, not {value!r}")
    return word == "yes"


def native_options(options: Mapping[str, Any]) -> SolveOptions:
    result = SolveOptions()
    for name, value in options.items():
        if name == "sb" or result.set(name, _as_text(name, value)):
            continue
        meanings = dict(SolveOptions.meanings())
        if name not in meanings and not name.startswith(tuple(_IPOPT_STEMS.split())):
            known = sorted([*meanings, *_OUTSIDE_THE_SOLVER])
            raise ValueError(f"unknown option {name!r}; available: {known}")
        choices = f"; {name}: {meanings[name]}" if name in meanings else ""
        warnings.warn(f"{name}={value!r} is ignored{choices}", stacklevel=3)
    return result
