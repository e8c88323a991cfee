"""The numeric arrays in a MATLAB file of either container, v5 or v7.3."""

from __future__ import annotations

import contextlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oarlock._mat_container import class_of, container_of, hdf5_members, is_stored_elsewhere
from oarlock._mat_v5 import HEADER_BYTES, LazyVariables
from oarlock._output import blaming
from oarlock.elastography._formats.recording import require_readable_size

_NUMERIC_CLASS = re.compile(r"double|single|logical|u?int\d+")

Arrays = dict[str, NDArray[Any]]


class MatFile:
    """Arrays come in MATLAB's order of axes. A field of a struct is named `struct.field`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blaming(path):
            self._is_hdf5, byte_order = container_of(path)
        if not self._is_hdf5:
            _require_whole(path, byte_order)
        with self._reading():
            self._shapes = _hdf5_shapes(path) if self._is_hdf5 else _v5_variables(path).shapes

    @property
    def names(self) -> list[str]:
        return list(self._shapes)

    def read(self, *names: str) -> Arrays:
        """Leaves out what is absent, empty, or not made of numbers."""
        present = [name for name in names if name in self._shapes]
        for name in present:
            require_readable_size(f"{self.path}, {name}", self._shapes[name])
        with self._reading():
            found = (_hdf5_arrays if self._is_hdf5 else _v5_arrays)(self.path, present)
            return {name: array for name, array in found if array.size}

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        # Both readers meet damage with errors of many kinds.
        try:
            yield
        except Exception as error:
            fault = "truncated" if "truncated" in str(error) else "damaged"
            raise ValueError(f"{self.path}: the file is {fault}: {error}") from None


def _require_whole(path: Path, endianness: str) -> None:
    """A v5 file is a chain of variables, each of which gives its length."""
    size, position = path.stat().st_size, HEADER_BYTES
    with path.open("rb") as file:
        while position + 8 <= size:
            file.seek(position)
            position += 8 + struct.unpack(f"{endianness}II", file.read(8))[1]
    if position != size:
        raise ValueError(f"{path}: the file is truncated: it ends inside a variable")


def _v5_variables(path: Path) -> LazyVariables:
    return LazyVariables(np.memmap(path, np.uint8, "r").data)


def _v5_arrays(path: Path, names: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    variables = _v5_variables(path)
    for name in names:
        value = variables.read(name)
        members = {name: value}
        if isinstance(value, dict):
            members = {f"{name}.{field}": member for field, member in value.items()}
        for key, member in members.items():
            if isinstance(member, np.ndarray):
                # Real numbers still lie in the file, in its byte order.
                native = member.dtype.newbyteorder("=")
                yield key, member.astype(native, copy=not member.flags.owndata)


def _hdf5_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with h5py.File(path, "r", locking=False) as file:
        members = hdf5_members(file)
        return {name: getattr(node, "shape", (1, 1))[::-1] for name, node in members.items()}


def _hdf5_numbers(node: Any) -> NDArray[Any] | None:
    if not isinstance(node, h5py.Dataset) or node.attrs.get("MATLAB_empty"):
        return None
    if is_stored_elsewhere(node) or not _NUMERIC_CLASS.fullmatch(class_of(node)):
        return None
    values = np.asarray(node).T
    if values.dtype.names == ("real", "imag"):
        joined = values["real"].astype(np.result_type(values.dtype["real"], np.complex64))
        joined.imag = values["imag"]
        return joined
    return values if values.dtype.kind in "buifc" else None


def _hdf5_arrays(path: Path, names: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    with h5py.File(path, "r", locking=False) as file:
        for name in names:
            nodes = {name: file[name]}
            if isinstance(file[name], h5py.Group):
                # The structs that are read hold settings. A large field is something else.
                fields = hdf5_members(file[name]).items()
                nodes = {
                    f"{name}.{key}": node for key, node in fields if getattr(node, "size", 0) < 1000
                }
            for key, node in nodes.items():
                if (values := _hdf5_numbers(node)) is not None:
                    yield key, values
