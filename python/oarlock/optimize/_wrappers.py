"""Other views of a model. Each shares the model's numbers, so a setter on one changes both."""

import copy

from oarlock.optimize._model import Model
from oarlock.optimize._timings import Timings


def _view_of(model: Model) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"a wrapper takes a Model, got {model!r}")
    return copy.copy(model)


def WrapperNLPModel(model: Model) -> Model:  # noqa: N802
    """The model, with evaluations that return host arrays also for an array on a GPU."""
    view = _view_of(model)
    view._answers_on_host = True
    return view


def CompressedNLPModel(model: Model) -> Model:  # noqa: N802
    """The model, with `nnzj` and `nnzh` that count each position once.

    The solver always merges the terms of one position, so it solves no differently.
    """
    view = _view_of(model)
    view._is_compressed = True
    return view


def TimedNLPModel(model: Model) -> Model:  # noqa: N802
    """The model, counting and timing its evaluations, those in solves too; see `timings`."""
    view = _view_of(model)
    view._timings = (*model._timings, Timings())
    return view


def timings(model: Model) -> str:
    """A table of the calls and the seconds of each kind of evaluation of a `TimedNLPModel`."""
    if not isinstance(model, Model) or not model._timings:
        raise TypeError(f"timings takes what TimedNLPModel returns, got {model!r}")
    return str(model._timings[-1])
