"""Cases in MATLAB's binary files, v5 to v7.3."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oarlock import _mat_v5
from oarlock._extras import require_extra
from oarlock._mat_container import class_of, container_of, hdf5_members, is_stored_elsewhere
from oarlock._mat_v5 import UNREAD

_MOST_NUMBERS = 2**26  # in one array of v7.3, which can claim any size


def read_fields(path: Path) -> dict[str, Any]:
    """The fields of the case: those of its struct, or in version 1 the file's variables."""
    is_hdf5, _ = container_of(path)
    if is_hdf5:
        require_extra("optimize", "h5py")
    try:
        variables = _hdf5_variables(path) if is_hdf5 else _mat_v5.variables(path.read_bytes())
    except Exception as error:  # Damage shows as errors of many kinds.
        raise ValueError(f"the file is truncated or damaged: {error}") from None
    return _case_among(variables)


def _case_among(variables: dict[str, Any]) -> dict[str, Any]:
    cases = {
        name: value
        for name, value in variables.items()
        if isinstance(value, dict) and "baseMVA" in value
    }
    if "mpc" in cases or len(cases) == 1:
        return cases.get("mpc", next(iter(cases.values())))
    if cases:
        raise ValueError(f"it holds the cases {', '.join(cases)}, and none is named mpc")
    if "baseMVA" not in variables:
        raise ValueError("it holds no MATPOWER case: no struct or variable baseMVA")
    # MATPOWER tells the version of loose tables by the generators' columns.
    is_old = np.shape(variables.get("gen", []))[-1:] in ((10,), (14,))
    return {"version": "1" if is_old else "2", **variables}


def _hdf5_value(node: Any, depth: int) -> Any:
    """The file is at depth 0, its variables at 1, their fields at 2 and a field's cells at 3."""
    import h5py

    if isinstance(node, h5py.Group):
        if depth > 1:
            return UNREAD
        return {name: _hdf5_value(each, depth + 1) for name, each in hdf5_members(node).items()}
    kind = class_of(node)
    if node.attrs.get("MATLAB_empty"):
        return "" if kind == "char" else np.zeros((0, 0))
    if math.prod(node.shape) > _MOST_NUMBERS or is_stored_elsewhere(node) or depth > 3:
        return UNREAD
    values = np.asarray(node).T
    if kind == "char":
        return values.astype("<u2").tobytes().decode("utf-16-le", errors="replace")
    if kind == "cell":
        return [_hdf5_value(node.file[cell], depth + 1) for cell in values.ravel()]
    return values if values.dtype.kind in "buif" else UNREAD


def _hdf5_variables(path: Path) -> dict[str, Any]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        variables: dict[str, Any] = _hdf5_value(file, 0)
        return variables


def content(fields: Mapping[str, Any]) -> bytes:
    """A v7 file with the struct ``mpc``. A list becomes a column of cells."""
    import scipy.io

    case = {
        name: np.array(value, dtype=object) if isinstance(value, list) else value
        for name, value in fields.items()
    }
    file = io.BytesIO()
    scipy.io.savemat(file, {"mpc": case}, do_compression=True, oned_as="column")
    return file.getvalue()
