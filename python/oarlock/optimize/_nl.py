"""Models that AMPL, Pyomo or JuMP wrote."""

import os

from oarlock import Device, _native
from oarlock.optimize._backends import device_for
from oarlock.optimize._blocks import Block, Constraint
from oarlock.optimize._model import Model


def read_nl(path: str | os.PathLike[str], backend: str | Device | None = None) -> Model:
    """Reads a ``.nl`` file, text or binary, plain or gzipped.

    The model's block ``x`` is the file's variables and ``rows`` its constraints, in the file's
    order. More may follow them, which stand for long sums and large defined variables.
    ``STUB.row`` and ``STUB.col``, if they are beside the file, give the names in ``faulty_rows``.

    Raises:
        ValueError: The file is malformed, or has integer variables, complementarity or imported
            functions. The message gives the line or the offset.
        OSError: The file cannot be read.
    """
    read = _native.read_nl(os.fspath(path), device_for(backend))
    model = Model._wrap(read.model)
    model._names.update(x=Block(read.x), rows=Constraint(read.rows))
    return model
