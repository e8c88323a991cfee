"""The variables of a MATLAB file of v5 to v7.

SciPy's reader trusts the types and sizes in a file, and a damaged one can crash the process.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

HEADER_BYTES = 128
UNREAD = object()  # stands for a value that is not empty, and of a kind that no case needs

_MOST_BYTES = 2**29  # of one variable, once it is inflated
# Types of elements.
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_NUMBERS |= {12: "i8", 13: "u8"}
_ENCODINGS = {1: "latin-1", 2: "latin-1", 4: "utf-16", 16: "utf-8", 17: "utf-16", 18: "utf-32"}
# Classes of arrays, and a flag beside them.
_CELL, _STRUCT, _CHAR, _OPAQUE = 1, 2, 4, 17
_NUMERIC = range(6, 16)
_COMPLEX = 0x800

_Element = tuple[int, memoryview]


class _Reader:
    def __init__(self, byte_order: str) -> None:
        self._order = byte_order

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

    def inflated(self, element: _Element) -> _Element:
        if element[0] != _COMPRESSED:
            return element
        inflater = zlib.decompressobj()
        data = inflater.decompress(element[1], _MOST_BYTES)
        if not inflater.eof:
            raise ValueError(f"a variable is cut short, or over {_MOST_BYTES >> 20} MiB")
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
    reader = _Reader("<" if content[HEADER_BYTES - 2 : HEADER_BYTES] == b"IM" else ">")
    elements = reader.elements(memoryview(content)[HEADER_BYTES:])
    found = dict(reader.array(reader.inflated(element), depth=1) for element in elements)
    found.pop("", None)  # MATLAB's own data on objects
    return found
