"""What every reader of MATLAB's files needs: the kind of container, and MATLAB's use of HDF5."""

from pathlib import Path
from typing import Any

import numpy as np

from oarlock._mat_v5 import HEADER_BYTES

_LEAST_HDF5_BYTES = 1024  # MATLAB's block of 512 bytes, and HDF5's own first tables
_V5, _HDF5 = (b"\0\1IM", b"\1\0MI"), (b"\0\2IM", b"\2\0MI")


def container_of(path: Path) -> tuple[bool, str]:
    """Whether the file is HDF5, and its byte order. Raises ValueError, without the path."""
    with path.open("rb") as file:
        start = file.read(_LEAST_HDF5_BYTES)
    mark = start[HEADER_BYTES - 4 : HEADER_BYTES]
    least = _LEAST_HDF5_BYTES if mark in _HDF5 else HEADER_BYTES
    if len(start) < least and start.startswith(b"MATLAB"):
        raise ValueError("the file is truncated: it ends inside its header")
    if mark not in _V5 + _HDF5:
        raise ValueError("this is not a MATLAB file of v5 to v7.3. Use save -v7")
    return mark in _HDF5, "<" if mark.endswith(b"IM") else ">"


def hdf5_members(group: Any) -> dict[str, Any]:
    """MATLAB writes no links to other files, and names its own groups with a #."""
    import h5py

    names = (name for name in group if not name.startswith("#"))
    return {
        name: group[name]
        for name in names
        if isinstance(group.get(name, getlink=True), h5py.HardLink)
    }


def is_stored_elsewhere(dataset: Any) -> bool:
    """Reading it would open other files."""
    return bool(dataset.external or dataset.is_virtual)


def class_of(dataset: Any) -> str:
    return np.bytes_(dataset.attrs.get("MATLAB_class", b"double")).decode()
