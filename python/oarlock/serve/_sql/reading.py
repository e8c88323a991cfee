"""Runs a query in the engine, on one snapshot of each table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError

from oarlock.serve._errors import RequestError
from oarlock.serve._requests import Request
from oarlock.serve._sql.dialect import is_distance
from oarlock.serve._sql.engine import Engine
from oarlock.serve._sql.functions import AS_VECTOR
from oarlock.serve._sql.listings import listing
from oarlock.serve._sql.nearest import vector_dimension
from oarlock.serve._sql.statement import Reference, parameter_of, reference_of
from oarlock.serve._store.folder import Folder
from oarlock.serve._store.names import LISTINGS_SCHEMA
from oarlock.serve._store.segments import IS_ALIVE, KEY, Keys
from oarlock.serve._store.table import Snapshot, Table

_KEYED = "oarlock_keyed"


def as_floats(node: exp.Expr, dimension: int | None = None) -> exp.Expr:
    floats = [exp.DataType(this=exp.DType.FLOAT)]
    kind = exp.DataType(this=exp.DType.ARRAY, expressions=floats, nested=True)
    if dimension:
        checked = [exp.Cast(this=node, to=kind.copy()), exp.Literal.number(dimension)]
        node = exp.Anonymous(this=AS_VECTOR, expressions=checked)
        kind.set("values", [exp.Literal.number(dimension)])
    return exp.Cast(this=node, to=kind)


def _translate_vectors(node: exp.Expr) -> None:
    if is_distance(node):
        metric, *sides = node.expressions
        node.set("expressions", [metric, *map(as_floats, sides)])
    elif isinstance(node, exp.Cast) and (dimension := vector_dimension(node.to)) is not None:
        cast = as_floats(node.this, dimension)
        node.set("this", cast.this)
        node.set("to", cast.args["to"])


@dataclass
class Reading:
    """One statement's view of the folder. `parameters` has a row for each time that it runs."""

    folder: Folder
    engine: Engine
    request: Request
    parameters: Any
    _tables: dict[tuple[str, str], Table] = field(default_factory=dict)
    _snapshots: dict[Table, Snapshot] = field(default_factory=dict)

    @property
    def runs(self) -> int:
        return 1 if self.parameters is None else len(self.parameters)

    def table(self, reference: Reference) -> Table:
        key = reference.schema, reference.table
        if key not in self._tables:
            schemas = (reference.schema,) if reference.schema else self.request.session.search_path
            self._tables[key] = self.folder.table(schemas, reference.table)
        return self._tables[key]

    def snapshot(self, table: Table) -> Snapshot:
        return self._snapshots.setdefault(table, table.snapshot)

    def type_names(self, schema: Any) -> list[str]:
        return self.engine.type_names(schema, self.request)

    def _rows(self, node: exp.Table, reference: Reference) -> tuple[Any, bool]:
        """What the engine is to scan, and whether that has the hidden columns."""
        if reference.schema.lower() == LISTINGS_SCHEMA:
            return listing(self.folder, reference.table, self.type_names), False
        rows = self.snapshot(self.table(reference)).rows
        if rows.has_dead or _KEYED in node.meta:
            return rows.with_keys, True
        return rows.with_keys.select(rows.schema.names), False

    def _bind(self, node: exp.Table, reference: Reference, narrowed: Any) -> tuple[str, Any]:
        rows, has_keys = self._rows(node, reference) if narrowed is None else (narrowed, False)
        name = f"rows_{reference.number}_of_oarlock"
        if not node.alias:
            node.set("alias", exp.TableAlias(this=exp.to_identifier(node.name, quoted=True)))
        node.set("this", exp.to_identifier(name))
        node.set("db", None)
        node.set("catalog", None)
        if has_keys:
            hidden = [IS_ALIVE] if _KEYED in node.meta else [IS_ALIVE, KEY]
            living = exp.Select(
                expressions=[exp.Star(except_=[exp.column(each) for each in hidden])],
                from_=exp.From(this=exp.Table(this=exp.to_identifier(name))),
                where=exp.Where(this=exp.column(IS_ALIVE)),
            )
            node.replace(exp.Subquery(**node.args | {"this": living}))
        return name, rows

    def run(self, query: exp.Expr, run: int, narrowed: Mapping[int, Any] | None = None) -> Any:
        """Uses up the tree. `narrowed` has the rows to read in place of some references."""
        tables, values = {}, {}
        for node in list(query.walk()):
            if isinstance(node, exp.Table) and (reference := reference_of(node)):
                name, rows = self._bind(node, reference, (narrowed or {}).get(reference.number))
                tables[name] = rows
            elif (parameter := parameter_of(node)) is not None:
                node.set("this", f"p{parameter + 1}")
                values[node.name] = self.parameters.column(parameter)[run].as_py()
            else:
                _translate_vectors(node)
        try:
            sql = query.sql(
                "duckdb", copy=False, comments=False, unsupported_level=ErrorLevel.RAISE
            )
        except SqlglotError as error:
            raise RequestError(f"the query is not supported: {error}") from None
        return self.engine.run(sql, tables, values, self.request)


def keys_query(table: exp.Table, condition: exp.Expr | None) -> exp.Select:
    """Of the rows that meet the condition."""
    source = table.copy()
    source.meta[_KEYED] = True
    where = condition and exp.Where(this=condition.copy())
    return exp.Select(expressions=[exp.column(KEY)], from_=exp.From(this=source), where=where)


def keys_in(result: Any) -> Keys:
    keys: Keys = result.column(0).to_numpy()
    return keys
