"""Recognizes ``SELECT ... FROM t WHERE ... ORDER BY column <-> vector LIMIT k``."""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import exp

from oarlock.serve._errors import RequestError
from oarlock.serve._sql.dialect import is_distance
from oarlock.serve._sql.scopes import is_in_recursion
from oarlock.serve._sql.statement import Reference, parameter_of, reference_of
from oarlock.serve._store.columns import MOST_DIMENSIONS

_CLAUSES = {"expressions", "from_", "where", "order", "limit", "offset", "with_"}
_MANY_ROWS = (exp.AggFunc, exp.Window, exp.Explode, exp.Unnest)


@dataclass(frozen=True)
class Operand:
    """A value that does not depend on the row."""

    node: exp.Expr
    parameter: int | None  # where it is a parameter, cast at most to a vector
    text: str | None  # where it is a literal
    dimension: int | None  # where it is cast to VECTOR(d)

    @property
    def is_given(self) -> bool:
        return self.parameter is not None or self.text is not None


@dataclass(frozen=True)
class Distance:
    metric: str
    column: str
    operand: Operand


@dataclass(frozen=True)
class Output:
    """A column of the result: all of the table's, one of them, a distance or a parameter."""

    name: str = ""
    column: str | None = None
    distance: Distance | None = None
    parameter: int | None = None

    @property
    def is_star(self) -> bool:
        return self == Output()


@dataclass(frozen=True)
class Nearest:
    select: exp.Select
    table: exp.Table
    reference: Reference
    distance: Distance
    limit: Operand
    offset: Operand
    condition: exp.Expr | None
    breaks_ties: bool  # by further keys of ORDER BY
    outputs: tuple[Output, ...] | None  # None if the engine has to compute any


def vector_dimension(kind: exp.Expr) -> int | None:
    """Of VECTOR(d), 0 for a plain VECTOR, and None for any other type."""
    if not (isinstance(kind, exp.DataType) and kind.this == exp.DType.VECTOR):
        return None
    if not kind.expressions:
        return 0
    text = kind.expressions[0].name
    if len(kind.expressions) > 1 or not text.isdecimal() or not 1 <= float(text) <= MOST_DIMENSIONS:
        raise RequestError(f"{kind.sql()} is not VECTOR(d) with d from 1 to {MOST_DIMENSIONS:,}")
    return int(text)


def bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, (exp.Paren, exp.Alias)):
        node = node.this
    return node


def _literal_text(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Literal):
        return node.name
    if isinstance(node, exp.Array) and all(each.is_number for each in node.expressions):
        return f"[{','.join(str(each.to_py()) for each in node.expressions)}]"
    return None


def operand_of(node: exp.Expr) -> Operand:
    inner, dimension = bare(node), None
    if type(inner) is exp.Cast and (dimension := vector_dimension(inner.to)) is not None:
        inner = bare(inner.this)
    return Operand(node, parameter_of(inner), _literal_text(inner), dimension or None)


def own_nodes(node: exp.Expr) -> list[exp.Expr]:
    """Those outside its subqueries."""
    return list(node.walk(prune=lambda each: isinstance(each, exp.Query)))


def _column_name(node: exp.Expr, table: exp.Table) -> str | None:
    node = bare(node)
    if isinstance(node, exp.Column) and node.table.lower() in ("", table.alias_or_name.lower()):
        return node.name
    return None


def distance_of(node: exp.Expr, table: exp.Table) -> Distance | None:
    if is_distance(node):
        metric, first, second = node.expressions
        for stored, given in ((first, second), (second, first)):
            column = _column_name(stored, table)
            if column and not any(isinstance(each, exp.Column) for each in own_nodes(given)):
                return Distance(metric.name, column, operand_of(given))
    return None


def _trend(node: exp.Expr) -> tuple[exp.Expr, bool]:
    """The x of ``-x``, ``1 - x`` or ``x * -1``, and whether the whole falls as x rises."""
    node = bare(node)
    if isinstance(node, exp.Sub) and node.left.is_number:
        inner = node.right
    elif isinstance(node, exp.Neg) or (
        isinstance(node, exp.Mul) and node.right.is_number and float(node.right.to_py()) < 0
    ):
        inner = node.this
    else:
        return node, False
    value, falls = _trend(inner)
    return value, not falls


def _is_constant(node: exp.Expr) -> bool:
    varying = (exp.Column, exp.Func, exp.Query)
    return not any(isinstance(each, varying) and type(each) is not exp.Cast for each in node.walk())


def bounded_distance(condition: exp.Expr, table: exp.Table) -> Distance | None:
    """The distance that the condition keeps below a constant."""
    if not isinstance(condition, (exp.LT, exp.LTE, exp.GT, exp.GTE)):
        return None
    sides = condition.left, condition.right
    lower, upper = sides if isinstance(condition, (exp.LT, exp.LTE)) else sides[::-1]
    for side, other, must_fall in ((lower, upper, False), (upper, lower, True)):
        value, falls = _trend(side)
        if falls == must_fall and _is_constant(other):
            return distance_of(value, table)
    return None


def conjuncts(condition: exp.Expr) -> list[exp.Expr]:
    condition = bare(condition)
    if not isinstance(condition, exp.And):
        return [condition]
    return [each for part in condition.flatten(unnest=False) for each in conjuncts(part)]


def _sort_key(select: exp.Select, key: exp.Expr) -> exp.Expr:
    """ORDER BY may give a result's name or place."""
    if isinstance(key, exp.Column) and not key.table:
        named = [each for each in select.expressions if each.alias.lower() == key.name.lower()]
        key = named[0] if len(named) == 1 else key
    elif key.is_int and 1 <= int(key.to_py()) <= len(select.expressions):
        before = select.expressions[: int(key.to_py())]
        key = key if any(each.is_star for each in before) else before[-1]
    return bare(key)


def _output(node: exp.Expr, table: exp.Table) -> Output | None:
    inner = bare(node)
    column = _column_name(inner, table)
    if inner.is_star:
        star = inner.this if column else inner
        return Output() if isinstance(star, exp.Star) and not any(star.args.values()) else None
    if column:
        return Output(node.alias, column=column)
    if distance := distance_of(inner, table):
        return Output(node.alias or "distance", distance=distance)
    if (parameter := parameter_of(inner)) is not None:
        return Output(node.alias or f"${parameter + 1}", parameter=parameter)
    return None


def _reads_common_table(node: exp.Expr) -> bool:
    tables = node.find_all(exp.Table)
    return any(isinstance(each.this, exp.Identifier) and not reference_of(each) for each in tables)


def match_nearest(select: exp.Expr) -> Nearest | None:
    clauses = {name: value for name, value in select.args.items() if value}
    if not isinstance(select, exp.Select) or not {"from_", "order", "limit"} <= clauses.keys():
        return None
    table, limit = clauses["from_"].this, clauses["limit"]
    reference = reference_of(table)
    if reference is None or clauses.keys() - _CLAUSES or table.alias_column_names:
        return None
    if any(
        value
        for name, value in table.args.items()
        if name not in ("this", "db", "catalog", "alias")
    ):
        return None
    if (
        not isinstance(limit, exp.Limit)
        or limit.args.get("limit_options")
        or limit.args.get("offset")
    ):
        return None
    if isinstance(limit.expression, (exp.Var, exp.Column, exp.Null)):  # LIMIT ALL
        return None
    computed = (*select.expressions, clauses["order"])
    if any(isinstance(each, _MANY_ROWS) for node in computed for each in own_nodes(node)):
        return None
    first, *others = clauses["order"].expressions
    key, falls = _trend(_sort_key(select, first.this))
    distance = distance_of(key, table)
    if distance is None or bool(first.args.get("desc")) != falls:
        return None
    if is_in_recursion(select) and _reads_common_table(select):
        return None
    outputs = tuple(filter(None, (_output(each, table) for each in select.expressions)))
    return Nearest(
        select,
        table,
        reference,
        distance,
        operand_of(limit.expression),
        operand_of(clauses["offset"].expression if "offset" in clauses else exp.Literal.number(0)),
        clauses["where"].this if "where" in clauses else None,
        bool(others),
        outputs if outputs and len(outputs) == len(select.expressions) and not others else None,
    )
