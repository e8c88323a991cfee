"""Writing a model."""

from __future__ import annotations

import inspect
import math
import numbers
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oarlock import Device, _native
from oarlock.optimize._arrays import as_floats, number_or_vector
from oarlock.optimize._backends import device_for
from oarlock.optimize._blocks import Block, Constraint
from oarlock.optimize._index_sets import Elements, Product, elements_of
from oarlock.optimize._model import Model
from oarlock.optimize._names import Named
from oarlock.optimize._node import Node, to_expr
from oarlock.optimize._solution import Solution
from oarlock.optimize._tracing import call_body, source_of

_Added = TypeVar("_Added")


def _axes_of(dims: tuple[Any, ...], caller: str) -> list[range]:
    if not dims or not all(isinstance(dim, (numbers.Integral, range)) for dim in dims):
        raise TypeError(f"{caller} takes one integer or range per dimension, got {dims}")
    axes = [dim if isinstance(dim, range) else range(dim) for dim in dims]
    for dim, axis in zip(dims, axes, strict=True):
        if axis.step != 1:
            raise TypeError(f"{caller}: a dimension cannot have a step, got {dim}")
        if axis is not dim and dim < 0:
            raise ValueError(f"{caller}: a dimension cannot be negative, got {dim}")
    return axes


def _elements_for(body: Any, over: Any) -> Elements:
    if over is None:
        over = source_of(body) if inspect.isgenerator(body) else range(1)
    return elements_of(over)


def _expr_over(body: Any, elements: Elements) -> _native.Expr:
    """The body of an empty set is not called, since an empty table has no fields to read."""
    return to_expr(call_body(body, elements) if elements.native.size else 0)


def _body_and_set(arguments: tuple[Any, ...], over: Any) -> tuple[Any, Elements]:
    if not arguments or len(arguments) > 2 or (len(arguments) == 2 and over is not None):
        raise TypeError("add_con takes a body and one index set")
    if len(arguments) == 2:
        over = arguments[1]
    if over is None and callable(arguments[0]):
        raise TypeError("add_con: a function needs its index set, as `over=`")
    return arguments[0], _elements_for(arguments[0], over)


class Core(Named):
    """Collects variables, objective terms and constraints.

    Args:
        backend: ``"serial"`` (the default), ``"cpu"`` for all threads, a GPU such as
            ``"cuda"``, or an `oarlock.Device`.
        minimize: False maximizes.
        cache: Ignored. In examodels it works around a start-up time that oarlock does not have.

    A *body* is a function of the index, a generator expression, or a ready node. It is called
    once, on a symbolic index, and stands for every element of its index set.
    """

    def __init__(
        self,
        backend: str | Device | None = None,
        minimize: bool = True,
        *,
        cache: object = None,
    ) -> None:
        self._core = _native.Core(device_for(backend), bool(minimize))
        self._names = {}

    def add_var(
        self,
        *dims: Any,
        start: ArrayLike = 0.0,
        lvar: ArrayLike | None = None,
        uvar: ArrayLike | None = None,
        name: str | None = None,
    ) -> Block:
        """Adds a block of variables, with one integer or range for each dimension.

        ``start``, ``lvar`` and ``uvar`` are numbers or arrays of the block's shape. In place of
        the dimensions, a generator expression over a range defines each variable by an equality.
        """
        label = self._label(name)
        definition = None
        if len(dims) == 1 and inspect.isgenerator(dims[0]):
            source = source_of(dims[0])
            if not isinstance(source, range):
                raise TypeError("add_var: a defining generator needs a range index set")
            definition = Node(_expr_over(dims[0], elements_of(source)))
            dims = (source,)
        axes = _axes_of(dims, "add_var")
        shape = tuple(len(axis) for axis in axes)
        block = Block(
            self._core.add_var(
                [(axis.start, axis.stop) for axis in axes],
                number_or_vector(start, shape, "start"),
                number_or_vector(-math.inf if lvar is None else lvar, shape, "lvar"),
                number_or_vector(math.inf if uvar is None else uvar, shape, "uvar"),
                label,
            )
        )
        if definition is not None:
            self.add_con(lambda i: block[i] - definition, over=axes[0])
        return self._remember(name, block)

    def add_par(self, values: ArrayLike, name: str | None = None) -> Block:
        """Adds a 1-D block of numbers that bodies can index and a built model can change."""
        label = self._label(name)
        flat = np.ascontiguousarray(as_floats(values, "values").ravel())
        return self._remember(name, Block(self._core.add_par(flat, label)))

    def add_obj(self, f: Any, over: Any = None, name: str | None = None) -> Core:
        """Adds the sum of the body over the index set to the objective, and returns the core."""
        self._label(name)
        elements = _elements_for(f, over)
        expr = _expr_over(f, elements)
        self._core.add_obj(expr, elements.native)
        self._remember(name, Node(expr))
        return self

    def add_con(
        self,
        *args: Any,
        over: Any = None,
        lcon: ArrayLike | None = 0.0,
        ucon: ArrayLike | None = 0.0,
        name: str | None = None,
    ) -> Constraint:
        """Adds rows ``lcon <= body <= ucon``, or adds terms to rows. Both bounds default to 0.

        - ``add_con(body, over)`` adds one row for each element.
        - ``add_con(*dims)`` adds rows with no terms yet.
        - ``add_con(constraint, body, over)`` adds terms; the body returns ``(row, expression)``.
        """
        label = self._label(name)
        if args and isinstance(args[0], Constraint):
            self._add_terms(args[0], *_body_and_set(args[1:], over))
            return self._remember(name, args[0])
        if args and isinstance(args[0], (numbers.Integral, range)) and over is None:
            axes = _axes_of(args, "add_con")
            body, elements = 0, elements_of(Product(*axes) if len(axes) > 1 else axes[0])
        else:
            body, elements = _body_and_set(args, over)
        shape = tuple(len(range(*axis)) for axis in elements.native.axes)
        rows = self._core.add_con(
            _expr_over(body, elements),
            elements.native,
            number_or_vector(-math.inf if lcon is None else lcon, shape, "lcon"),
            number_or_vector(math.inf if ucon is None else ucon, shape, "ucon"),
            label,
        )
        return self._remember(name, Constraint(rows))

    def build(self) -> Model:
        """``Model(core)``."""
        return Model(self)

    def solve(self, solver: str | None = None, **options: Any) -> Solution:
        """Builds the model and solves it; see `Model.solve`."""
        return self.build().solve(solver, **options)

    def __repr__(self) -> str:
        return "<Core>"

    def _add_terms(self, constraint: Constraint, body: Any, elements: Elements) -> None:
        if elements.native.size == 0:
            return
        pair = call_body(body, elements)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError("add_con: a body that adds to a constraint returns (row, expression)")
        self._core.add_terms(
            constraint._handle, to_expr(pair[0]), to_expr(pair[1]), elements.native
        )

    def _label(self, name: str | None) -> str:
        if name is None:
            return ""
        if name in self._names:
            raise ValueError(f"the name {name!r} is already in use in this core")
        return name

    def _remember(self, name: str | None, added: _Added) -> _Added:
        if name is not None:
            self._names[name] = added
        return added
