"""INSERT and DELETE. All rows of parameters make one write, which happens whole or not at all."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import pyarrow as pa
from sqlglot import exp

from oarlock.serve._errors import ForbiddenError, RequestError
from oarlock.serve._sql.nearest import match_nearest, operand_of
from oarlock.serve._sql.queries import run_query
from oarlock.serve._sql.reading import Reading, as_floats, keys_in, keys_query
from oarlock.serve._sql.statement import parameter_of, reference_of, require_only
from oarlock.serve._store.columns import find_field, is_vector
from oarlock.serve._store.names import LISTINGS_SCHEMA
from oarlock.serve._store.table import Table


def writable_table(reading: Reading, node: exp.Expr) -> Table:
    reference = reference_of(node)
    if reference is None:
        raise RequestError(f"{node.sql('duckdb')} is not a stored table")
    if reference.schema.lower() == LISTINGS_SCHEMA:
        raise ForbiddenError(f"the schema {LISTINGS_SCHEMA} is read-only")
    table = reading.table(reference)
    reading.request.session.require_writable(table.name.schema)
    return table


def _require_width(count: int, schema: Any) -> None:
    if count != len(schema):
        raise RequestError(
            f"INSERT has {count} values for {len(schema)} columns: {', '.join(schema.names)}"
        )


def _bound_row(reading: Reading, row: exp.Expr, schema: Any) -> Any:
    """The parameters themselves, if the row has nothing else."""
    columns = []
    for node, field in zip(row.expressions, schema, strict=True):
        operand = operand_of(node)
        if operand.parameter is None or (isinstance(node, exp.Cast) and not is_vector(field.type)):
            return None
        if operand.dimension and operand.dimension != getattr(field.type, "list_size", None):
            return None
        columns.append(reading.parameters.column(operand.parameter))
    return pa.Table.from_arrays(columns, schema.names)


def _as_vector(node: exp.Expr) -> exp.Expr:
    """The engine reads a vector's text many times sooner than a list of literals."""
    text = operand_of(node).text if isinstance(node, exp.Array) else None
    return as_floats(node.copy() if text is None else exp.Literal.string(text))


def _values(reading: Reading, values: exp.Values, schema: Any) -> Any:
    require_only(values, "VALUES", "expressions")
    for row in values.expressions:
        _require_width(len(row.expressions), schema)
    if len(values.expressions) == 1:
        rows = _bound_row(reading, values.expressions[0], schema)
        if rows is not None:
            return rows
    # Each value is cast alone, or the engine would first seek a type that fits all rows.
    casts = [
        _as_vector
        if is_vector(field.type)
        else functools.partial(exp.cast, to=exp.DataType.build(name, "duckdb"))
        for field, name in zip(schema, reading.type_names(schema), strict=True)
    ]
    typed = exp.Values(alias=exp.TableAlias(this=exp.to_identifier("given")))
    for row in values.expressions:
        cells = [cast(each) for cast, each in zip(casts, row.expressions, strict=True)]
        typed.append("expressions", exp.Tuple(expressions=cells))
    return run_query(reading, exp.Select(expressions=[exp.Star()], from_=exp.From(this=typed)))


def insert(reading: Reading, tree: exp.Insert) -> int:
    require_only(tree, "INSERT", "this", "expression", "by_name")
    target = tree.this
    names = [each.name for each in target.expressions] if isinstance(target, exp.Schema) else []
    table = writable_table(reading, target.this if isinstance(target, exp.Schema) else target)
    schema = pa.schema([find_field(table.schema, each) for each in names] or table.schema)
    source = tree.expression
    if reading.runs == 0:
        return 0
    if isinstance(source, exp.Values):
        rows = _values(reading, source, schema).rename_columns(schema.names)
    elif isinstance(source, exp.Query):
        rows = run_query(reading, source, match_nearest(source))
        if not tree.args.get("by_name"):
            _require_width(rows.num_columns, schema)
            rows = rows.rename_columns(schema.names)
    else:
        raise RequestError("syntax error: INSERT needs VALUES or a SELECT")
    return table.insert(rows, reading.request.report)


def _as_one_run(
    reading: Reading, table: Table, condition: exp.Expr | None
) -> tuple[Reading, exp.Expr | None]:
    """``column = ?`` with many rows of parameters becomes one scan, for all their values."""
    if reading.runs > 1 and isinstance(condition, exp.EQ):
        column, parameter = condition.left, parameter_of(condition.right)
        field = table.fields.get(column.name.lower()) if isinstance(column, exp.Column) else None
        if field is not None and parameter is not None:
            values = reading.parameters.column(parameter).combine_chunks()
            kinds = values.type, field.type
            if all(map(pa.types.is_integer, kinds)) or kinds == (pa.string(), pa.string()):
                listed = pa.table({"values": pa.ListArray.from_arrays([0, len(values)], values)})
                every = exp.select(exp.Explode(this=exp.Placeholder(this="1")))
                return dataclasses.replace(reading, parameters=listed), column.isin(query=every)
    return reading, condition


def delete(reading: Reading, tree: exp.Delete) -> int:
    require_only(tree, "DELETE", "this", "where")
    if not tree.this:
        raise RequestError("syntax error: DELETE needs FROM and a table")
    require_only(tree.this, "DELETE", "this", "db", "catalog", "alias")
    table = writable_table(reading, tree.this)
    if reading.runs == 0:
        return 0
    where = tree.args.get("where")
    reading, condition = _as_one_run(reading, table, where and where.this)
    found = run_query(reading, keys_query(tree.this, condition))
    return table.delete(keys_in(found), reading.request.report)
