"""Methods as functions: ``add_var(core, 3)`` is ``core.add_var(3)``."""

from typing import Any

from oarlock.optimize._core import Core
from oarlock.optimize._model import Model
from oarlock.optimize._solution import Solution

add_var = Core.add_var
add_par = Core.add_par
add_obj = Core.add_obj
add_con = Core.add_con
add_expr = Core.add_expr

get_value = Model.get_value
set_value = Model.set_value
get_start = Model.get_start
set_start = Model.set_start
get_lvar = Model.get_lvar
set_lvar = Model.set_lvar
get_uvar = Model.get_uvar
set_uvar = Model.set_uvar
get_lcon = Model.get_lcon
set_lcon = Model.set_lcon
get_ucon = Model.get_ucon
set_ucon = Model.set_ucon
objective = Model.objective
gradient = Model.gradient
constraints = Model.constraints
violation = Model.violation

multipliers = Solution.multipliers
multipliers_L = Solution.multipliers_L  # noqa: N816
multipliers_U = Solution.multipliers_U  # noqa: N816
solution = Solution.__getitem__


def solve(model: Model | Core, solver: str | None = None, **options: Any) -> Solution:
    """``model.solve(solver, **options)``."""
    return model.solve(solver, **options)
