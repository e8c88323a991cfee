"""The answers to Flight SQL's questions about the server and its tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import oarlock
from oarlock.serve._store.folder import Folder
from oarlock.serve._store.names import CATALOG

_TABLE = "TABLE"
_SQL_INFO: dict[int, str | bool | int] = {
    0: "oarlock",  # the server's name
    1: oarlock.__version__,
    2: pa.__version__,
    3: False,  # is read-only
    4: True,  # takes SQL
    5: False,  # takes Substrait
    8: 0,  # transactions: none
    9: False,  # has CancelQuery
    10: True,  # bulk ingestion
    11: False,  # ingestion within transactions
    500: False,  # creates catalogs
    501: True,  # creates schemas
    502: True,  # creates tables
    504: '"',  # quotes identifiers
}
_INFO_TYPES = {
    "string_value": pa.string(),
    "bool_value": pa.bool_(),
    "bigint_value": pa.int64(),
    "int32_bitmask": pa.int32(),
    "string_list": pa.list_(pa.string()),
    "int32_to_int32_list_map": pa.map_(pa.int32(), pa.list_(pa.int32())),
}


def _text(name: str, nullable: bool = False) -> Any:
    return pa.field(name, pa.string(), nullable)


def _table(rows: list[tuple[object, ...]], *fields: Any) -> Any:
    schema = pa.schema(fields)
    return pa.Table.from_pylist(
        [dict(zip(schema.names, row, strict=False)) for row in rows], schema
    )


def _is_like(name: str, command: Any, field: str) -> bool:
    if not command.HasField(field):
        return True
    return bool(pc.match_like(name, getattr(command, field), ignore_case=True).as_py())


def _is_in_schema(name: str, command: Any) -> bool:
    is_ours = command.catalog.lower() in ("", CATALOG)
    return is_ours and _is_like(name, command, "db_schema_filter_pattern")


def _schemas(folder: Folder, command: Any) -> Any:
    names = [each for each in folder.schemas() if _is_in_schema(each, command)]
    return _table(
        [(CATALOG, n) for n in names], _text("catalog_name", True), _text("db_schema_name")
    )


def _tables(folder: Folder, command: Any) -> Any:
    rows: list[tuple[object, ...]] = [
        (CATALOG, each.name.schema, each.name.table, _TABLE, each.schema.serialize().to_pybytes())
        for each in folder.tables()
        if _is_in_schema(each.name.schema, command)
        and _is_like(each.name.table, command, "table_name_filter_pattern")
        and _TABLE in (command.table_types or [_TABLE])
    ]
    fields = [_text("catalog_name", True), _text("db_schema_name", True)]
    fields += [_text("table_name"), _text("table_type")]
    if command.include_schema:
        fields.append(pa.field("table_schema", pa.binary(), False))
    return _table(rows, *fields)


def _primary_keys(folder: Folder, command: Any) -> Any:
    table = folder.find((command.db_schema or "default",), command.table)
    rows: list[tuple[object, ...]] = []
    if table and table.record.primary_key and command.catalog.lower() in ("", CATALOG):
        rows = [(CATALOG, table.name.schema, table.name.table, table.record.primary_key, None, 1)]
    return _table(
        rows,
        _text("catalog_name", True),
        _text("db_schema_name", True),
        _text("table_name"),
        _text("column_name"),
        _text("key_name", True),
        pa.field("key_sequence", pa.int32(), False),
    )


def _sql_info(folder: Folder, command: Any) -> Any:
    codes = [code for code in command.info or _SQL_INFO if code in _SQL_INFO]
    children: list[list[object]] = [[] for _ in _INFO_TYPES]
    kinds, offsets = [], []
    for code in codes:
        kinds.append({str: 0, bool: 1, int: 3}[type(_SQL_INFO[code])])
        offsets.append(len(children[kinds[-1]]))
        children[kinds[-1]].append(_SQL_INFO[code])
    values = pa.UnionArray.from_dense(
        pa.array(kinds, pa.int8()),
        pa.array(offsets, pa.int32()),
        [pa.array(*each) for each in zip(children, _INFO_TYPES.values(), strict=True)],
        list(_INFO_TYPES),
    )
    fields = [pa.field("info_name", pa.uint32(), False), pa.field("value", values.type, False)]
    return pa.Table.from_arrays([pa.array(codes, pa.uint32()), values], schema=pa.schema(fields))


ANSWERS: dict[str, Callable[[Folder, Any], Any]] = {
    "CommandGetCatalogs": lambda *_: _table([(CATALOG,)], _text("catalog_name")),
    "CommandGetDbSchemas": _schemas,
    "CommandGetPrimaryKeys": _primary_keys,
    "CommandGetSqlInfo": _sql_info,
    "CommandGetTables": _tables,
    "CommandGetTableTypes": lambda *_: _table([(_TABLE,)], _text("table_type")),
}
