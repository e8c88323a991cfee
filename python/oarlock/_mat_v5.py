"""The variables of a MATLAB file of v5 to v7.

SciPy's reader trusts the types and sizes in a file, and a damaged one can crash the process.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

HEADER_BYTES = 128
UNREAD = object()  # stands for a value that is not empty, and of a kind that is not read

_MOST_BYTES = 2**29  # of one variable, once it is inflated, unless its shape explains more
_HEAD_BYTES = 1024  # enough for a variable's flags, shape and name
# Types of elements.
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBERS |= {12: "i8", 13: "u8"}
_ENCODINGS = {1: "latin-1", 2: "latin-1", 4: "utf-16", 16: "utf-8", 17: "utf-16", 18: "utf-32"}
# Classes of arrays, and a flag beside them.
_CELL, _STRUCT, _CHAR, _SINGLE, _OPAQUE = 1, 2, 4, 7, 17
_NUMERIC = range(6, 16)
_COMPLEX = 0x800

_Element = tuple[int, memoryview]


class _Reader:
    def __init__(self, content: memoryview, reads_complex: bool) -> None:
        self._order = "<" if bytes(content[HEADER_BYTES - 2 : HEADER_BYTES]) == b"IM" else ">"
        self._reads_complex = reads_complex

    def elements(self, data: memoryview) -> Iterator[_Element]:
        place = 0
        while place < len(data):
            kind, size = struct.unpack_from(self._order + "II", data, place)
            start, length = place + 8, size + (0 if kind == _COMPRESSED else -size % 8)
            if kind >> 16:  # Up to four bytes share the tag.
                kind, size, start, length = kind & 0xFFFF, kind >> 16, place + 4, 4
            if start + size > len(data):
                raise ValueError("it ends inside a variable")
            place = start + length
            yield kind, data[start : start + size]

    def head(self, element: _Element) -> tuple[str, tuple[int, ...]]:
        """A variable's name and shape, with no more of it inflated."""
        kind, data = element
        if kind == _COMPRESSED:
            start = zlib.decompressobj().decompress(data[: 4 * _HEAD_BYTES], _HEAD_BYTES)
            data = memoryview(start)[8:]  # past the tag, whose length is that of the whole
        parts = self.elements(data)
        flags, dimensions = next(parts), next(parts)
        if int(self._numbers(flags)[0]) & 0xFF == _OPAQUE:
            return _name(dimensions[1]), (1, 1)
        return _name(next(parts)[1]), tuple(self._numbers(dimensions).tolist())

    def inflated(self, element: _Element, most_bytes: int = _MOST_BYTES) -> _Element:
        if element[0] != _COMPRESSED:
            return element
        inflater = zlib.decompressobj()
        data = inflater.decompress(element[1], most_bytes)
        if not inflater.eof:
            raise ValueError(f"a variable is cut short, or over {most_bytes >> 20} MiB")
        (inner,) = self.elements(memoryview(data))
        return inner

    def array(self, element: _Element, depth: int) -> tuple[str, Any]:
        """Its name and value. Variables are at depth 1, fields at 2 and a field's cells at 3."""
        if element[0] != _MATRIX:
            raise ValueError(f"an element of type {element[0]} stands where an array should")
        if not element[1]:
            return "", np.zeros((0, 0))
        flags, dimensions, name, *parts = self.elements(element[1])
        flag_bits = int(self._numbers(flags)[0])
        kind = flag_bits & 0xFF
        if kind == _OPAQUE:  # An object has no dimensions before its name.
            return _name(dimensions[1]), UNREAD
        shape = tuple(self._numbers(dimensions).tolist())
        value: Any = UNREAD
        if 0 in shape:
            value = "" if kind == _CHAR else np.zeros((0, 0))
        elif kind in _NUMERIC and not flag_bits & _COMPLEX:
            value = self._numbers(parts[0]).reshape(shape, order="F")
        elif kind in _NUMERIC and self._reads_complex:
            real, imaginary = (self._numbers(part).reshape(shape, order="F") for part in parts)
            value = real.astype(np.complex64 if kind == _SINGLE else np.complex128)
            value.imag = imaginary
        elif kind == _CHAR and shape[0] == 1:
            value = self._text(parts[0])
        elif kind == _CELL and depth <= 2:
            value = [self.array(part, depth + 1)[1] for part in parts]
        elif kind == _STRUCT and depth == 1 and shape == (1, 1):
            value = self._fields(parts)
        return _name(name[1]), value

    def _fields(self, parts: list[_Element]) -> dict[str, Any]:
        name_length, (_, names), *values = parts
        step = int(self._numbers(name_length)[0])
        return {
            _name(names[start : start + step]): self.array(value, depth=2)[1]
            for start, value in zip(range(0, len(names), step), values, strict=True)
        }

    def _numbers(self, element: _Element) -> NDArray[Any]:
        if element[0] not in _NUMBERS:
            raise ValueError(f"an element of type {element[0]} stands where numbers should")
        return np.frombuffer(element[1], self._order + _NUMBERS[element[0]])

    def _text(self, element: _Element) -> str:
        encoding = _ENCODINGS[element[0]]
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if self._order == "<" else "-be"
        return str(element[1], encoding, errors="replace")


def _name(data: memoryview) -> str:
    return bytes(data).partition(b"\0")[0].decode("latin-1")


def variables(content: bytes) -> dict[str, Any]:
    """A struct becomes a dictionary, and a cell array a list. Damage raises an exception."""
    reader = _Reader(memoryview(content), reads_complex=False)
    elements = reader.elements(memoryview(content)[HEADER_BYTES:])
    found = dict(reader.array(reader.inflated(element), depth=1) for element in elements)
    found.pop("", None)  # MATLAB's own data on objects
    return found


class LazyVariables:
    """Reads only the variables that are asked for, complex ones too. Damage raises an exception."""

    def __init__(self, content: memoryview) -> None:
        self._reader = _Reader(content, reads_complex=True)
        self._elements: dict[str, _Element] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for element in self._reader.elements(content[HEADER_BYTES:]):
            name, shape = self._reader.head(element)
            if name:
                self._elements[name], self.shapes[name] = element, shape

    def read(self, name: str) -> Any:
        """As in `variables`. The caller first checks that the shape is not too large."""
        most_bytes = _MOST_BYTES + np.complex128().itemsize * abs(math.prod(self.shapes[name]))
        element = self._reader.inflated(self._elements[name], most_bytes)
        return self._reader.array(element, depth=1)[1]
