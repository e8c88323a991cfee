"""The result of a solve."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from oarlock import _native
from oarlock._native import Status
from oarlock.optimize._arrays import Floats
from oarlock.optimize._blocks import Block, Constraint, require

# What examodels reports under Ipopt, and under MadNLP.
_STATUS_WORDS = {
    Status.OPTIMAL: ("first_order", "SOLVE_SUCCEEDED"),
    Status.ACCEPTABLE: ("acceptable", "SOLVED_TO_ACCEPTABLE_LEVEL"),
    Status.INFEASIBLE: ("infeasible", "INFEASIBLE_PROBLEM_DETECTED"),
    Status.UNBOUNDED: ("unbounded", "DIVERGING_ITERATES"),
    Status.ITERATION_LIMIT: ("max_iter", "MAXIMUM_ITERATIONS_EXCEEDED"),
    Status.TIME_LIMIT: ("max_time", "MAXIMUM_WALLTIME_EXCEEDED"),
    Status.SMALL_STEP: ("small_step", "SEARCH_DIRECTION_BECOMES_TOO_SMALL"),
    Status.RESTORATION_FAILED: ("exception", "RESTORATION_FAILED"),
    Status.INVALID_NUMBER: ("exception", "INVALID_NUMBER_DETECTED"),
    Status.STEP_FAILED: ("exception", "ERROR_IN_STEP_COMPUTATION"),
}
_STATISTICS = (
    "factorizations",
    "pivot_searches",
    "triangular_solves",
    "evaluation_seconds",
    "factor_seconds",
    "triangular_seconds",
)


class Solution:
    """The last iterate of a solve, unscaled. ``solution[block]`` has the block's shape.

    At a minimum, ∇f + Jᵀy - z_L + z_U = 0 with z_L, z_U ≥ 0. At a maximum that holds for -f.

    Attributes:
        status: How the solve ended, in the words of the solver that was named.
        success: Whether that is optimal or acceptable.
        objective: The objective as written, also when it is maximized.
        iterations: The number of iterations; also ``iter``.
        x: All variables; also ``solution``.
        y: The multipliers of all rows.
        primal_feas: The furthest that a row or variable lies outside its bounds.
        dual_feas: The largest entry of the equation above.
        elapsed: The wall-clock seconds of the solve.
        device: The device that ran it.
        solver_specific: ``outcome`` (the command line's word for the status), ``message``,
            ``complementarity``, and counts and times of the solver's parts.
    """

    def __init__(self, native: _native.Solution, solver: str) -> None:
        self._solution = native
        self.status: str = _STATUS_WORDS[native.status][solver == "madnlp"]
        self.success: bool = native.success
        self.objective: float = native.objective
        self.iterations: int = native.iterations
        self.iter = self.iterations
        self.x: Floats = native.x()
        self.solution = self.x
        self.y: Floats = native.y()
        self.primal_feas: float = native.primal_infeasibility
        self.dual_feas: float = native.dual_infeasibility
        self.elapsed: float = native.seconds
        self.device: str = native.device
        self.solver_specific: Mapping[str, Any] = MappingProxyType(
            {
                "outcome": native.outcome,
                "message": native.message,
                "complementarity": native.complementarity,
                **{name: getattr(native.statistics, name) for name in _STATISTICS},
            }
        )

    def __getitem__(self, block: Block) -> Floats:
        """The values of a block of variables, in its shape."""
        require(block, Block)
        return block._shaped(self._solution.values(block._handle))

    def multipliers(self, constraint: Constraint) -> Floats:
        """The multipliers of a constraint's rows, in the shape of its index set."""
        require(constraint, Constraint)
        return constraint._shaped(self._solution.multipliers(constraint._handle))

    def multipliers_L(self, block: Block) -> Floats:  # noqa: N802
        """The multipliers of a block's lower bounds."""
        require(block, Block)
        return block._shaped(self._solution.lower_multipliers(block._handle))

    def multipliers_U(self, block: Block) -> Floats:  # noqa: N802
        """The multipliers of a block's upper bounds."""
        require(block, Block)
        return block._shaped(self._solution.upper_multipliers(block._handle))

    if not TYPE_CHECKING:  # A type checker should flag unknown names itself.

        def __getattr__(self, name: str) -> NoReturn:
            hint = "" if name.startswith("_") else "; a block's values are solution[block]"
            raise AttributeError(f"solutions have no attribute {name!r}{hint}" if hint else name)

    def __repr__(self) -> str:
        return (
            f"<Solution status={self.status!r} objective={self.objective:.6g} "
            f"iterations={self.iterations}>"
        )
