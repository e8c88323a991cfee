"""A built model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from oarlock import _native
from oarlock._native import Field
from oarlock.optimize._arrays import Floats, as_floats, storage_order
from oarlock.optimize._blocks import Block, Constraint, Handle, require
from oarlock.optimize._names import Named
from oarlock.optimize._options import native_options, solver_named
from oarlock.optimize._solution import Solution

if TYPE_CHECKING:
    from oarlock.optimize._core import Core


def _start_field(handle: Handle) -> Field:
    return Field.MULTIPLIER_START if isinstance(handle, Constraint) else Field.START


def _print_line(line: str) -> None:
    print(line, flush=True)


class Model(Named):
    """A nonlinear program, ready to evaluate and solve. It does not change when its core grows.

    Setters take data of the block's shape, or flat in storage order, and return the model. The
    next evaluation or solve uses the new values, with no rebuild.
    """

    def __init__(self, core: Core) -> None:
        if not isinstance(getattr(core, "_core", None), _native.Core):
            raise TypeError(f"Model takes a Core, got {core!r}")
        self._model = _native.Model(core._core)
        self._names = dict(core._names)

    @classmethod
    def _wrap(cls, native: _native.Model) -> Model:
        model = cls.__new__(cls)
        model._model = native
        model._names = {}
        return model

    def solve(self, solver: str | None = None, **options: Any) -> Solution:
        """Solves from the model's start. A solve that fails returns a solution too.

        Args:
            solver: ``"ipopt"`` (the default) or ``"madnlp"``. It only picks the words of `status`.
            **options: Ipopt's ``tol``, ``acceptable_tol``, ``acceptable_iter``, ``max_iter``,
                ``max_wall_time``, ``max_cpu_time``, ``mu_init`` and ``print_level`` (0 is silent).
        """
        name = solver_named(solver)
        return Solution(self._model.solve(native_options(options), _print_line), name)

    @property
    def nvar(self) -> int:
        """The number of variables."""
        return self._model.nvar

    @property
    def ncon(self) -> int:
        """The number of constraint rows."""
        return self._model.ncon

    @property
    def nnzj(self) -> int:
        """The terms of the Jacobian. Several may share a position."""
        return self._model.nnzj

    @property
    def nnzh(self) -> int:
        """The terms of the Hessian's lower triangle. Several may share a position."""
        return self._model.nnzh

    @property
    def minimize(self) -> bool:
        """False when maximizing."""
        return self._model.minimize

    @property
    def x0(self) -> Floats:
        """The start of all variables."""
        return self._model.get_all(Field.START)

    @property
    def lvar(self) -> Floats:
        """The lower bounds of all variables."""
        return self._model.get_all(Field.LVAR)

    @property
    def uvar(self) -> Floats:
        """The upper bounds of all variables."""
        return self._model.get_all(Field.UVAR)

    @property
    def y0(self) -> Floats:
        """The starting multipliers. All zeros let the solver estimate them."""
        return self._model.get_all(Field.MULTIPLIER_START)

    @property
    def lcon(self) -> Floats:
        """The lower bounds of all rows."""
        return self._model.get_all(Field.LCON)

    @property
    def ucon(self) -> Floats:
        """The upper bounds of all rows."""
        return self._model.get_all(Field.UCON)

    def objective(self, x: ArrayLike) -> float:
        """The objective as written, also when it is maximized."""
        return self._model.objective(storage_order(x, (self.nvar,), "x"))

    def gradient(self, x: ArrayLike) -> Floats:
        """The objective's gradient."""
        return self._model.gradient(storage_order(x, (self.nvar,), "x"))

    def constraints(self, x: ArrayLike) -> Floats:
        """The rows' values, with no bound subtracted."""
        return self._model.constraints(storage_order(x, (self.nvar,), "x"))

    def violation(self, x: ArrayLike) -> float:
        """The furthest that a row lies outside its bounds."""
        return self._model.violation(storage_order(x, (self.nvar,), "x"))

    def get_start(self, handle: Block | Constraint) -> Floats:
        """Returns a block's start, or a constraint's starting multipliers."""
        return self._get(_start_field(handle), handle)

    def set_start(self, handle: Block | Constraint, values: ArrayLike) -> Model:
        """Changes a block's start, or a constraint's starting multipliers."""
        return self._set(_start_field(handle), handle, values)

    def get_lvar(self, block: Block) -> Floats:
        """Returns a block's lower bounds."""
        return self._get(Field.LVAR, block)

    def set_lvar(self, block: Block, values: ArrayLike) -> Model:
        """Changes a block's lower bounds."""
        return self._set(Field.LVAR, block, values)

    def get_uvar(self, block: Block) -> Floats:
        """Returns a block's upper bounds."""
        return self._get(Field.UVAR, block)

    def set_uvar(self, block: Block, values: ArrayLike) -> Model:
        """Changes a block's upper bounds."""
        return self._set(Field.UVAR, block, values)

    def get_lcon(self, constraint: Constraint) -> Floats:
        """Returns a constraint's lower bounds."""
        return self._get(Field.LCON, constraint)

    def set_lcon(self, constraint: Constraint, values: ArrayLike) -> Model:
        """Changes a constraint's lower bounds."""
        return self._set(Field.LCON, constraint, values)

    def get_ucon(self, constraint: Constraint) -> Floats:
        """Returns a constraint's upper bounds."""
        return self._get(Field.UCON, constraint)

    def set_ucon(self, constraint: Constraint, values: ArrayLike) -> Model:
        """Changes a constraint's upper bounds."""
        return self._set(Field.UCON, constraint, values)

    def get_value(self, par: Block) -> Floats:
        """Returns a block of parameters."""
        return self._get(Field.PARAMETER, par)

    def set_value(self, par: Block, values: ArrayLike) -> Model:
        """Changes a block of parameters."""
        return self._set(Field.PARAMETER, par, values)

    parameters = get_value
    set_parameters = set_value

    def __repr__(self) -> str:
        return f"<Model nvar={self.nvar} ncon={self.ncon} nnzj={self.nnzj} nnzh={self.nnzh}>"

    def _get(self, field: Field, handle: Handle) -> Floats:
        require(handle, Handle)
        values = self._model.get(field, handle._handle)
        return handle._shaped(values) if isinstance(handle, Block) else values

    def _set(self, field: Field, handle: Handle, values: ArrayLike) -> Model:
        require(handle, Handle)
        if field == Field.PARAMETER:
            values = as_floats(values, "values").ravel()  # row by row, as in add_par
        self._model.set(field, handle._handle, storage_order(values, handle.shape, "values"))
        return self
