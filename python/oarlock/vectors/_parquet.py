"""A column of vectors in a Parquet file, and one of ids."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet
from numpy.typing import NDArray

_ROWS_IN_BATCH = 4096
# With no buffer, a whole row group is read at once.
_BUFFER_BYTES = 1 << 20
_COLUMNS_IN_HINT = 10
_LIST_TYPES = (
    pyarrow.ListType,
    pyarrow.LargeListType,
    pyarrow.FixedSizeListType,
    pyarrow.ListViewType,
    pyarrow.LargeListViewType,
)


class Batch(NamedTuple):
    vectors: NDArray[Any]
    ids: NDArray[Any] | None
    rows_in_file: int


def _is_vector(kind: Any) -> bool:
    types = pyarrow.types
    kind = getattr(kind, "storage_type", kind)
    is_list = isinstance(kind, _LIST_TYPES)
    return bool(
        is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))
    )


def _require_column(schema: Any, name: str) -> Any:
    if schema.names.count(name) != 1:
        raise ValueError(f"it has no single column {name!r}; it has {', '.join(schema.names)}")
    return schema.field(name).type


def _vector_column(schema: Any, name: str | None) -> str:
    if name is not None:
        if not _is_vector(kind := _require_column(schema, name)):
            raise ValueError(f"the column {name!r} holds {kind}, not lists of numbers")
        return name
    found: list[str] = [field.name for field in schema if _is_vector(field.type)]
    if not found:
        listed = [f"{field.name} ({field.type})" for field in schema]
        hint = ", ".join(listed[:_COLUMNS_IN_HINT]) + (", ..." if listed[_COLUMNS_IN_HINT:] else "")
        raise ValueError(f"none of its columns holds lists of integers or reals: {hint}")
    if len(found) > 1:
        raise ValueError(f"choose one of its columns of vectors with --column: {', '.join(found)}")
    return found[0]


def _require_present(values: Any, what: str, first_row: int, in_row: int = 1) -> None:
    if values.null_count:
        place = pyarrow.compute.index(values.is_null(), True).as_py()
        raise ValueError(f"row {first_row + place // in_row} has a null for {what}")


def _matrix(lists: Any, first_row: int, dimension: int | None) -> NDArray[Any]:
    lists = getattr(lists, "storage", lists)
    _require_present(lists, "its vector", first_row)
    lengths = pyarrow.compute.list_value_length(lists).to_numpy()
    dimension = int(lengths[0]) if dimension is None else dimension
    for row in np.flatnonzero(lengths != dimension)[:1]:
        raise ValueError(f"row {first_row + row} has {lengths[row]} values, not {dimension}")
    values = lists.flatten()
    _require_present(values, "one of its values", first_row, dimension)
    matrix: NDArray[Any] = values.to_numpy().reshape(len(lists), dimension)
    return matrix


def _batches(source: Any, column: str | None, id_column: str | None) -> Iterator[Batch]:
    file = pyarrow.parquet.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    names = [_vector_column(file.schema_arrow, column)]
    if id_column is not None:
        if not pyarrow.types.is_integer(kind := _require_column(file.schema_arrow, id_column)):
            raise ValueError(f"the column {id_column!r} holds {kind}, but ids are integers")
        names.append(id_column)
    dimension = None
    rows = 0
    for batch in file.iter_batches(_ROWS_IN_BATCH, columns=names):
        if batch.num_rows == 0:
            continue
        matrix = _matrix(batch.column(names[0]), rows, dimension)
        dimension = matrix.shape[1]
        ids = None
        if id_column is not None:
            _require_present(batch.column(id_column), "its id", rows)
            ids = batch.column(id_column).to_numpy()
        yield Batch(matrix, ids, file.metadata.num_rows)
        rows += batch.num_rows
    if rows == 0:
        raise ValueError("it has no rows")


def row_count(path: Path) -> int:
    with path.open("rb") as source:
        return int(pyarrow.parquet.read_metadata(source).num_rows)


def parquet_batches(path: Path, column: str | None, id_column: str | None) -> Iterator[Batch]:
    """With no `column`, it takes the only one that holds lists of numbers."""
    with path.open("rb") as source:
        try:
            yield from _batches(source, column, id_column)
        except (pyarrow.ArrowException, OSError) as error:
            raise ValueError(f"this Parquet file is damaged or cut short: {error}") from None


def read_parquet(
    path: Path, column: str | None, id_column: str | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """All of `parquet_batches` at once."""
    batches = list(parquet_batches(path, column, id_column))
    ids = [batch.ids for batch in batches if batch.ids is not None]
    vectors = np.concatenate([batch.vectors for batch in batches])
    return vectors, np.concatenate(ids) if ids else None
