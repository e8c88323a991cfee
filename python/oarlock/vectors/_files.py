"""Reading vectors from .npy, .fvecs and Parquet files."""

from __future__ import annotations

import errno
import os
import re
import tokenize
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oarlock._extras import require_extra
from oarlock._output import blaming

_NPY_MARK = b"\x93NUMPY"
_VECS_ELEMENTS = {".fvecs": "<f4", ".bvecs": "u1"}
_PACKED_FORMATS = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "a zip or .npz archive"}


class Table(NamedTuple):
    vectors: NDArray[Any]
    ids: NDArray[Any] | None = None


def _read_npy(path: Path) -> NDArray[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of headers that Python 2 wrote
            array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (
        ValueError,
        EOFError,
        SyntaxError,
        OverflowError,
        TypeError,
        tokenize.TokenError,
    ) as error:
        if "mmap length" in str(error):
            raise ValueError("the file is cut short") from None
        raise ValueError(f"this .npy file cannot be read as numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"it holds {array.dtype}, not real numbers")
    if array.ndim == 3 and array.shape[1] == 1:  # from a model that took one row at a time
        rows = array[:, 0]
    elif array.ndim in (1, 2):
        rows = array
    else:
        raise ValueError(f"its shape is {array.shape}, not (rows, dimension)")
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        if (rest := file.read(len(_NPY_MARK))) == _NPY_MARK:
            raise ValueError("it holds several arrays, one after another; save them as one")
    if rest:
        raise ValueError(f"it has more bytes than its shape, {array.shape}, accounts for")
    if rows.size == 0:
        raise ValueError(f"it has no vectors: its shape is {array.shape}")
    return np.atleast_2d(np.asarray(rows))


def _read_vecs(path: Path, element: str) -> NDArray[Any]:
    """Each row is a little-endian 32-bit dimension, and then that many elements."""
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    dimension = int.from_bytes(content[:4].tobytes(), "little", signed=True)
    row_bytes = 4 + dimension * np.dtype(element).itemsize
    if dimension <= 0 or row_bytes > len(content):
        raise ValueError(f"row 0 claims {dimension} values, in a file of {len(content)} bytes")
    count, left = divmod(len(content), row_bytes)
    rows = content[: count * row_bytes].reshape(count, row_bytes)
    dimensions = rows[:, :4].view("<i4")[:, 0]
    for row in np.flatnonzero(dimensions != dimension)[:1]:
        raise ValueError(f"row {row} claims {dimensions[row]} values, but row 0 has {dimension}")
    if left:
        raise ValueError(f"the file is cut short in row {count}: {left} of {row_bytes} bytes")
    return rows[:, 4:].view(element)


def _start_of(path: Path) -> bytes:
    if path.is_dir():
        raise ValueError("it is a folder, and an index on disk needs its rows in one file")
    with path.open("rb") as file:
        if not file.seekable():
            raise ValueError("it is a pipe or a device, not a file")
        start = file.read(8)
    if not start:
        raise ValueError("the file is empty")
    return start


def is_parquet(path: Path) -> bool:
    """If it is, pyarrow can be imported."""
    if not _start_of(path).startswith(b"PAR1"):
        return False
    require_extra("vectors", "pyarrow")
    return True


def read_table(path: Path, column: str | None, id_column: str | None) -> Table:
    """All but Parquet are mapped, not read. Errors do not name the file."""
    if is_parquet(path):
        from oarlock.vectors._parquet import read_parquet

        return Table(*read_parquet(path, column, id_column))
    if column is not None or id_column is not None:
        raise ValueError("only Parquet files have columns to choose")
    start = _start_of(path)
    if start.startswith(_NPY_MARK):
        return Table(_read_npy(path))
    for magic, name in _PACKED_FORMATS.items():
        if start.startswith(magic):
            raise ValueError(f"it is {name}; unpack it first")
    if path.suffix.lower() in _VECS_ELEMENTS:
        return Table(_read_vecs(path, _VECS_ELEMENTS[path.suffix.lower()]))
    raise ValueError("this is no .npy or Parquet file, and is not named .fvecs or .bvecs")


def data_files(source: Path) -> list[Path]:
    """A data set's, with part.2 before part.10. Names that start with _ or . are not data."""

    def by_numbers(name: Path) -> list[str | int]:
        parts = re.split(r"([0-9]+)", str(name))
        return [int(each) if place % 2 else each for place, each in enumerate(parts)]

    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
    if source.is_file():
        return [source]
    names = (each.relative_to(source) for each in source.rglob("*") if each.is_file())
    kept = [each for each in names if not any(p.startswith(("_", ".")) for p in each.parts)]
    return [source / each for each in sorted(kept, key=by_numbers)]


def _read_parts(folder: Path, column: str | None, id_column: str | None) -> Table:
    require_extra("vectors", "pyarrow")
    from oarlock.vectors._parquet import read_parquet, row_count

    parts: list[Table] = []
    for path in data_files(folder):
        with blaming(path):
            if not is_parquet(path):
                raise ValueError("a folder of vectors may hold only Parquet files")
            if row_count(path) == 0:
                continue
            parts.append(Table(*read_parquet(path, column, id_column)))
            first, last = (each.vectors.shape[1] for each in (parts[0], parts[-1]))
            if first != last:
                raise ValueError(f"its vectors have {last} values, but those before have {first}")
    if not parts:
        raise ValueError(f"{folder}: it has no Parquet file with rows")
    ids = [each.ids for each in parts if each.ids is not None]
    return Table(
        np.concatenate([each.vectors for each in parts]), np.concatenate(ids) if ids else None
    )


def read_vectors(path: Path, column: str | None = None, id_column: str | None = None) -> Table:
    """The content tells .npy and Parquet, and the suffix the others, which have no mark.

    A folder is the parts of one Parquet data set.

    Raises:
        ValueError: It starts with the path.
    """
    if path.is_dir():
        return _read_parts(path, column, id_column)
    with blaming(path):
        return read_table(path, column, id_column)
