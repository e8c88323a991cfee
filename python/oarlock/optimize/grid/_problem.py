"""The optimal power flow of a case."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock import Device, _native
from oarlock._native import Field
from oarlock.optimize._backends import device_for
from oarlock.optimize._blocks import Block, Constraint
from oarlock.optimize._core import Core
from oarlock.optimize._model import Model
from oarlock.optimize.grid._case import Case, read_case
from oarlock.optimize.grid._result import GridSolution

_PARAMETERS = ("pd", "qd", "branch_status")


def _fields_of(handle: _native.Block | _native.Constraint) -> tuple[Field, ...]:
    if isinstance(handle, _native.Constraint):
        return Field.MULTIPLIER_START, Field.LCON, Field.UCON
    return (Field.PARAMETER,) if handle.is_parameter else (Field.START, Field.LVAR, Field.UVAR)


def _own_case(case: Case | Mapping[str, Any] | str | os.PathLike[str]) -> Case:
    if isinstance(case, Case):
        return case.copy()
    return Case.from_dict(case) if isinstance(case, Mapping) else read_case(case)


class OptimalPowerFlow:
    """The cheapest dispatch of a `Case`, a PYPOWER dictionary, or the case file at a path.

    It copies the case, so later edits of the tables do not reach it.

    Attributes:
        core: The problem as it is written, which takes further variables, costs and constraints.
            Its blocks are in per unit and radians, with an entry for each row of a table: the
            variables ``vm``, ``va``, ``pg``, ``qg``, ``pf``, ``qf``, ``pt`` and ``qt``, and the
            parameters ``pd``, ``qd`` and ``branch_status``.
    """

    def __init__(
        self,
        case: Case | Mapping[str, Any] | str | os.PathLike[str],
        backend: str | Device | None = "auto",
    ) -> None:
        self._case = _own_case(case)
        device = device_for(backend)
        self._problem = _native.OptimalPowerFlow(self._case._native(), device)
        handles = [
            (name, Block(each) if isinstance(each, _native.Block) else Constraint(each))
            for name, each in self._problem.handles()
        ]
        self.core = Core._wrap(self._problem.core, Device._wrap(device), handles)
        self._model = Model(self.core)
        self._note_what_is_built()

    @property
    def model(self) -> Model:
        """The nonlinear program that `solve` solves. Its setters change a study's numbers.

        If the core has grown, the model takes in what was added, and keeps all that was set.
        """
        if self._problem.additions() != self._additions:
            grown = Model(self.core)
            for handle in self._handles:
                for field in _fields_of(handle):
                    grown._model.set(field, handle, self._model._model.get(field, handle))
            # In place, so that a caller who kept the model does not go on setting a stale one.
            vars(self._model).update(vars(grown))
            self._note_what_is_built()
        return self._model

    def solve(self, solver: str | None = None, **options: Any) -> GridSolution:
        """Solves from a flat start, or a `warm_start`, with the options of `Model.solve`."""
        if isinstance(earlier := options.get("warm_start"), GridSolution):
            options["warm_start"] = earlier.solution
        model = self.model
        parameters = {name: model.get_value(getattr(self.core, name)) for name in _PARAMETERS}
        for name, values in parameters.items():
            if len(infinite := np.flatnonzero(np.isinf(values))):
                raise ValueError(f"{name}[{infinite[0]}] is infinite")
        self._problem.anchor_islands(model._model)
        solution = model.solve(solver, **options)
        columns = self._problem.result_columns(model._model, solution._solution)
        return GridSolution(solution, self._case, parameters, columns)

    def __repr__(self) -> str:
        return f"<OptimalPowerFlow of {self._case!r}>"

    def _note_what_is_built(self) -> None:
        self._additions = self._problem.additions()
        self._handles = [handle for _, handle in self._problem.handles()]
