"""The tables of ``information_schema``, which SHOW and DESCRIBE read too."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from oarlock.serve._errors import RequestError
from oarlock.serve._store.columns import is_vector
from oarlock.serve._store.folder import Folder
from oarlock.serve._store.names import LISTINGS_SCHEMA
from oarlock.serve._store.table import Table

TypeNames = Callable[[Any], list[str]]


def _listing(rows: Iterable[tuple[object, ...]], *names: str) -> Any:
    counts = ("row_count", "ordinal_position")
    schema = pa.schema([(name, pa.int64() if name in counts else pa.string()) for name in names])
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows], schema)


def column_types(table: Table, type_names: TypeNames) -> list[str]:
    return [
        f"VECTOR({field.type.list_size})" if is_vector(field.type) else name
        for field, name in zip(table.schema, type_names(table.schema), strict=True)
    ]


def list_columns(tables: Iterable[Table], type_names: TypeNames) -> Any:
    rows = (
        (t.name.schema, t.name.table, field.name, place, kind, "YES" if field.nullable else "NO")
        for t in tables
        for place, field, kind in zip(
            range(1, len(t.schema) + 1), t.schema, column_types(t, type_names), strict=True
        )
    )
    names = ("column_name", "ordinal_position", "data_type", "is_nullable")
    return _listing(rows, "table_schema", "table_name", *names)


def _list_indexes(tables: Iterable[Table]) -> Any:
    rows = (
        (table.name.schema, table.name.table, *each.facts().values())
        for table in tables
        for each in table.snapshot.indexes
    )
    names = ("index_name", "column_name", "method", "metric", "placement")
    return _listing(rows, "table_schema", "table_name", *names)


def listing(folder: Folder, name: str, type_names: TypeNames) -> Any:
    tables = folder.tables()
    match name.lower():
        case "schemata":
            return _listing(((each,) for each in folder.schemas()), "schema_name")
        case "tables":
            rows = ((t.name.schema, t.name.table, len(t.snapshot.rows)) for t in tables)
            return _listing(rows, "table_schema", "table_name", "row_count")
        case "columns":
            return list_columns(tables, type_names)
        case "indexes":
            return _list_indexes(tables)
    raise RequestError(f"{LISTINGS_SCHEMA} has only schemata, tables, columns and indexes")
