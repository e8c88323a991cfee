"""Runs a query, with oarlock's search for each part of it that asks for the nearest rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from sqlglot import exp

from oarlock.serve._errors import RequestError
from oarlock.serve._sql.engine import UnboundError
from oarlock.serve._sql.nearest import Nearest
from oarlock.serve._sql.reading import Reading
from oarlock.serve._sql.searching import Searcher, run_once, searchers


def _gathered(reading: Reading, parts: Iterable[Any]) -> Any:
    tables, size = [], 0
    for part in parts:
        tables.append(part)
        size += part.get_total_buffer_size()
        reading.request.limits.require_size(size, "the result")
    if all(each.schema == tables[0].schema for each in tables):
        return pa.concat_tables(tables)
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise RequestError(f"the rows of parameters give unlike results: {error}") from None


def run_query(reading: Reading, query: exp.Expr, nearest: Nearest | None = None) -> Any:
    """The results of all runs, one after another. `nearest` is the query's own match."""
    if searcher := Searcher.of(reading, nearest):
        with contextlib.suppress(UnboundError):
            if (answer := searcher.answer()) is not None:
                return answer
    return _gathered(reading, (run_once(reading, query.copy(), run) for run in range(reading.runs)))


def result_schema(reading: Reading, query: exp.Expr, nearest: Nearest | None = None) -> Any:
    if (searcher := Searcher.of(reading, nearest)) and (schema := searcher.schema()) is not None:
        return schema
    query = query.copy()
    if not isinstance(query, exp.Select):
        query = exp.select("*").from_(exp.Subquery(this=query), copy=False)
    return reading.run(query.limit(0, copy=False), 0).schema


def explain(reading: Reading, query: exp.Expr) -> Any:
    result_schema(reading, query)
    steps = [each.describe() for each in searchers(reading, query)]
    return pa.table({"plan": steps or ["a scan by DuckDB, with no search for the nearest rows"]})
