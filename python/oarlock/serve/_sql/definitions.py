"""CREATE and DROP."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from sqlglot import exp

from oarlock.serve._errors import RequestError, UnsupportedError
from oarlock.serve._log import quoted
from oarlock.serve._sql.changes import writable_table
from oarlock.serve._sql.nearest import match_nearest, vector_dimension
from oarlock.serve._sql.queries import run_query
from oarlock.serve._sql.reading import Reading
from oarlock.serve._sql.statement import reference_of, require_only
from oarlock.serve._store.catalog import IndexRecord
from oarlock.serve._store.folder import IfExists
from oarlock.serve._store.indexes import METHODS
from oarlock.serve._store.names import TableName

_METHOD_NAMES = {name: name for name in METHODS} | {
    f"hnsw_{codes}": "hnsw" for codes in ("sq8", "tq8", "tq4", "pq")
}
_OPERATOR_CLASSES = {
    "vector_l2_ops": "l2",
    "vector_cosine_ops": "cosine",
    "vector_ip_ops": "inner_product",
}
# pgvector's, which scripts carry along. oarlock's indexes tune themselves.
_IGNORED_OPTIONS = ("m", "ef_construction", "lists")


def _column_type(reading: Reading, column: exp.ColumnDef) -> Any:
    kind = column.args.get("kind")
    if kind is None:
        raise RequestError(f"the column {quoted(column.name)} needs a type")
    dimension = vector_dimension(kind)
    if dimension is None:
        empty = exp.Select(expressions=[exp.Cast(this=exp.Null(), to=kind.copy())])
        return reading.run(empty, 0).schema.types[0]
    if dimension == 0:
        raise RequestError(f"the column {quoted(column.name)} needs a dimension: VECTOR(d)")
    return pa.list_(pa.float32(), dimension)


def _declared_columns(reading: Reading, declared: exp.Schema) -> tuple[Any, str | None]:
    """No rows, with those columns; and the primary key."""
    fields, keys = [], []
    for column in declared.expressions:
        if isinstance(column, exp.PrimaryKey):
            keys += [each.name for each in column.expressions]
            continue
        if not isinstance(column, exp.ColumnDef):
            raise RequestError(f"{quoted(column.sql('duckdb'))} is not a column's name and type")
        is_nullable = True
        for constraint in (each.args.get("kind") for each in column.constraints):
            if isinstance(constraint, exp.PrimaryKeyColumnConstraint):
                keys.append(column.name)
            elif isinstance(constraint, exp.NotNullColumnConstraint):
                is_nullable = bool(constraint.args.get("allow_null"))
            else:
                raise UnsupportedError(
                    f"{quoted(column.sql('duckdb'))}: a column can only be NOT NULL or PRIMARY KEY"
                )
        fields.append(pa.field(column.name, _column_type(reading, column), is_nullable))
    if len(keys) > 1:
        raise UnsupportedError(f"a primary key has one column, not {', '.join(keys)}")
    return pa.Table.from_batches([], pa.schema(fields)), keys[0] if keys else None


def _create_table(reading: Reading, tree: exp.Create) -> int:
    require_only(tree, "CREATE TABLE", "this", "kind", "expression", "exists", "replace")
    is_declared = isinstance(tree.this, exp.Schema)
    reference = reference_of(tree.this.this if is_declared else tree.this)
    if reference is None or is_declared == isinstance(tree.expression, exp.Query):
        raise RequestError("CREATE TABLE needs a name, and then either columns or AS SELECT")
    name = TableName(reference.schema or reading.request.session.search_path[0], reference.table)
    reading.request.session.require_writable(name.schema)
    if is_declared:
        rows, primary_key = _declared_columns(reading, tree.this)
    else:
        rows, primary_key = (
            run_query(reading, tree.expression, match_nearest(tree.expression)),
            None,
        )
    if_exists = IfExists.KEEP if tree.args.get("exists") else IfExists.FAIL
    if_exists = IfExists.REPLACE if tree.args.get("replace") else if_exists
    return reading.folder.create_table(name, rows, if_exists, reading.request.report, primary_key)


def _chosen(choices: dict[str, str], name: str, what: str) -> str:
    if name.lower() not in choices:
        raise RequestError(f"{quoted(name)} is not {what}; there are {', '.join(choices)}")
    return choices[name.lower()]


def _create_index(reading: Reading, tree: exp.Create) -> None:
    require_only(tree, "CREATE INDEX", "this", "kind", "exists", "concurrently")
    index, form = tree.this, "CREATE INDEX [name] ON table USING method (column)"
    if not (index and index.args.get("table") and index.args.get("params")):
        raise RequestError(f"syntax error: the form is {form}")
    table = writable_table(reading, index.args["table"])
    details = index.args["params"]
    require_only(details, "CREATE INDEX", "using", "columns", "with_storage")
    for option in details.args.get("with_storage") or ():
        _chosen({each: each for each in _IGNORED_OPTIONS}, option.name, "an option of an index")
    columns = [each.this for each in details.args.get("columns") or ()]
    metric = "l2"
    if len(columns) == 1 and isinstance(columns[0], exp.Opclass):
        metric = _chosen(_OPERATOR_CLASSES, columns[0].expression.name, "an operator class")
        columns = [columns[0].this]
    if len(columns) != 1 or not isinstance(columns[0], exp.Column):
        raise RequestError(f"an index has one column: {form}")
    method = _chosen(_METHOD_NAMES, details.text("using") or "hnsw", "a method of indexing")
    record = IndexRecord(index.name, columns[0].name, method, metric)
    may_exist = bool(tree.args.get("exists"))
    reading.folder.create_index(table, record, reading.request.report, may_exist=may_exist)


def create(reading: Reading, tree: exp.Create) -> int:
    """Returns the number of rows that were stored."""
    if tree.kind == "TABLE":
        return _create_table(reading, tree)
    if tree.kind == "INDEX":
        _create_index(reading, tree)
    elif tree.kind == "SCHEMA":
        require_only(tree, "CREATE SCHEMA", "this", "kind", "exists")
        reading.request.session.require_writable(tree.this.db)
        reading.folder.create_schema(tree.this.db, may_exist=bool(tree.args.get("exists")))
    else:
        raise UnsupportedError(f"CREATE takes a TABLE, an INDEX or a SCHEMA, not a {tree.kind}")
    return 0


def drop(reading: Reading, tree: exp.Drop) -> None:
    require_only(tree, "DROP", "tables", "kind", "exists")
    if len(tree.args.get("tables") or ()) != 1:
        raise RequestError("DROP takes one name")
    (target,), may_be_absent = tree.args["tables"], bool(tree.args.get("exists"))
    folder, session = reading.folder, reading.request.session
    schemas = (target.db,) if target.db else session.search_path
    if tree.kind == "TABLE":
        if not may_be_absent or folder.find(schemas, target.name):
            folder.drop_table(writable_table(reading, target))
    elif tree.kind == "INDEX":
        found = next(filter(None, (folder.find_index(each, target.name) for each in schemas)), None)
        if found:
            table, record = found
            session.require_writable(table.name.schema)
            table.drop_index(record.name)
        elif not may_be_absent:
            raise RequestError(f"there is no index {schemas[0]}.{target.name}")
    elif tree.kind == "SCHEMA":
        session.require_writable(target.db)
        folder.drop_schema(target.db, may_be_absent=may_be_absent)
    else:
        raise UnsupportedError(f"DROP takes a TABLE, an INDEX or a SCHEMA, not a {tree.kind}")
