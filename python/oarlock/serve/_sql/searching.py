"""Finds the rows that a query for the nearest asks for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlglot import exp

from oarlock.serve._errors import RequestError
from oarlock.serve._sql.nearest import Nearest, Operand
from oarlock.serve._sql.reading import Reading, keys_in, keys_query
from oarlock.serve._sql.statement import parameter_of
from oarlock.serve._store.columns import Matrix, is_vector, to_matrix
from oarlock.serve._store.names import LISTINGS_SCHEMA
from oarlock.serve._store.search import Search, choose_index
from oarlock.serve._store.segments import Keys

_BYTES_PER_NEIGHBOUR = 12


class Searcher:
    def __init__(self, reading: Reading, nearest: Nearest) -> None:
        self._reading = reading
        self.nearest = nearest
        self._table = reading.table(nearest.reference)
        self._snapshot = reading.snapshot(self._table)
        self._field: Any = self._table.fields.get(nearest.distance.column.lower())

    @classmethod
    def of(cls, reading: Reading, nearest: Nearest | None) -> Searcher | None:
        """None unless the distance is from a column of vectors."""
        if nearest is None or nearest.reference.schema.lower() == LISTINGS_SCHEMA:
            return None
        searcher = cls(reading, nearest)
        return searcher if searcher._field and is_vector(searcher._field.type) else None

    def describe(self) -> str:
        metric, session = self.nearest.distance.metric, self._reading.request.session
        index = choose_index(self._snapshot, self._field.name, metric, session)
        how = f"the {index.record.method} index {index.record.name}" if index else "an exact scan"
        where = ", among the rows that pass the filter" if self.nearest.condition else ""
        return f"nearest rows of {self._table.name} by {metric}, through {how}{where}"

    def _values(self, operand: Operand, runs: range) -> Any:
        if operand.parameter is not None:
            return self._reading.parameters.column(operand.parameter)[runs.start : runs.stop]
        if operand.text is not None:
            return pa.repeat(operand.text, len(runs))
        found = [self._reading.run(exp.Select(expressions=[operand.node.copy()]), n) for n in runs]
        return pa.concat_tables(found, promote_options="permissive").column(0)

    def _queries(self, operand: Operand, runs: range) -> Matrix:
        values, dimension = self._values(operand, runs), self._field.type.list_size
        if operand.dimension not in (None, dimension):
            raise RequestError(
                f"the query is a VECTOR({operand.dimension}), but the column"
                f" {self._field.name!r} has {dimension} dimensions"
            )
        return to_matrix(values, f"the query for the column {self._field.name!r}", dimension)

    def _count(self, operand: Operand, clause: str, run: int) -> int:
        text = operand.text or str(self._values(operand, range(run, run + 1))[0].as_py())
        if not text.isdecimal() or len(text) > 18:
            raise RequestError(f"{clause} must be a whole number from 0 up, not {text}")
        return int(text)

    def _window(self, run: int) -> tuple[int, int]:
        """The first rank that is wanted, and the one after the last."""
        start = self._count(self.nearest.offset, "OFFSET", run)
        end = start + self._count(self.nearest.limit, "LIMIT", run)
        if end > (most := self._reading.request.limits.most_k):
            raise RequestError(
                f"the query asks for the {end:,} nearest rows, and the limit is {most:,} (--max-k)"
            )
        return start, end

    def _allowed(self, run: int) -> Keys | None:
        if self.nearest.condition is None:
            return None
        query = keys_query(self.nearest.table, self.nearest.condition)
        named = {each.alias.lower(): each for each in self.nearest.select.expressions if each.alias}
        for column in list(query.find_all(exp.Column)):
            name = column.name.lower()
            is_own = column.parent_select is query and not column.table
            if is_own and name in named and name not in self._table.fields:
                column.replace(exp.paren(named[name].this))
        return keys_in(self._reading.run(query, run))

    def _search(self, queries: Matrix, k: int, allowed: Keys | None) -> tuple[Any, Keys]:
        request = self._reading.request
        request.limits.require_size(len(queries) * k * _BYTES_PER_NEIGHBOUR, "the result")
        metric = self.nearest.distance.metric
        search = Search(self._snapshot, self._field.name, metric, self._table.device, request)
        return search.nearest(queries, k, allowed)

    def candidates(self, run: int) -> Any:
        """Rows among which the engine will find the answer, or None if ties need too many."""
        queries = self._queries(self.nearest.distance.operand, range(run, run + 1))
        (_, end), allowed = self._window(run), self._allowed(run)
        count = end + 1 if self.nearest.breaks_ties and end else end
        while True:
            (distances,), (keys,) = self._search(queries, count, allowed)
            if count == end or len(keys) < count or distances[-1] > distances[end - 1]:
                return self._take(keys, self._table.schema.names)
            if count > self._reading.request.limits.most_k:
                return None
            count *= 4

    def _take(self, keys: Keys, columns: Sequence[str]) -> Any:
        rows, limits = self._snapshot.rows, self._reading.request.limits
        limits.require_size(len(keys) * sum(map(rows.mean_size, columns)), "the result")
        return rows.take(keys, columns)

    def _groups(self) -> Iterator[range]:
        """Neighbouring runs that differ only in their vectors, and so make one search."""
        count, nearest = self._reading.runs, self.nearest
        starts = {0}
        if count > 1:
            parts = [nearest.limit.node, nearest.offset.node]
            if nearest.condition:
                # It may use a result's name, and so any parameter of the results.
                names = {each.name.lower() for each in nearest.condition.find_all(exp.Column)}
                parts += [
                    each for each in nearest.select.expressions if each.alias.lower() in names
                ]
                parts.append(nearest.condition)
            for place in {parameter_of(node) for part in parts for node in part.walk()} - {None}:
                values = self._reading.parameters.column(place).to_pylist()
                starts.update(run for run in range(1, count) if values[run] != values[run - 1])
        edges = [*sorted(starts), count]
        return map(range, edges, edges[1:])

    def _is_plain(self, queries: Matrix, runs: range) -> bool:
        """Whether each result is a stored column, a parameter or the distance searched by."""
        searched = self.nearest.distance
        for output in self.nearest.outputs or ():
            if output.column and output.column.lower() not in self._table.fields:
                return False
            if (other := output.distance) and other.operand.node is not searched.operand.node:
                if (other.metric, other.column) != (searched.metric, searched.column):
                    return False
                if not np.array_equal(self._queries(other.operand, runs), queries):
                    return False
        return True

    def answer(self) -> Any:
        """The results of all runs with no help from the engine, or None if it is needed."""
        if self.nearest.outputs is None:
            return None
        every = range(self._reading.runs)
        queries = self._queries(self.nearest.distance.operand, every)
        if not self._is_plain(queries, every):
            return None
        parts, size = [], 0
        for runs in self._groups():
            start, end = self._window(runs.start)
            some = queries[runs.start : runs.stop]
            distances, keys = self._search(some, end, self._allowed(runs.start))
            parts.append(self._results(distances[:, start:], keys[:, start:], runs))
            size += parts[-1].get_total_buffer_size()
            self._reading.request.limits.require_size(size, "the result")
        return parts[0] if len(parts) == 1 else pa.concat_tables(parts)

    def schema(self) -> Any:
        """That of `answer`, or None if the engine must say."""
        outputs = self.nearest.outputs
        if outputs and all(not o.column or o.column.lower() in self._table.fields for o in outputs):
            nothing = np.empty((0, 0), np.float32), np.empty((0, 0), np.int64)
            return self._results(*nothing, range(0)).schema
        return None

    def _results(self, distances: NDArray[np.float32], keys: Keys, runs: range) -> Any:
        outputs, fields = self.nearest.outputs or (), self._table.fields
        if any(each.is_star for each in outputs):
            wanted = self._table.schema.names
        else:
            wanted = list({fields[each.column.lower()].name for each in outputs if each.column})
        stored = self._take(keys.ravel(), wanted)
        names, columns = [], []
        for output in outputs:
            if output.is_star:
                names += wanted
                columns += stored.columns
            elif output.column:
                name = fields[output.column.lower()].name
                names.append(output.name or name)
                columns.append(stored.column(name))
            elif output.distance:
                names.append(output.name)
                columns.append(pa.array(distances.ravel()))
            else:
                values = self._reading.parameters.column(output.parameter)
                size = values.get_total_buffer_size() * keys.size / len(values)
                self._reading.request.limits.require_size(size, "the result")
                names.append(output.name)
                columns.append(values.take(np.arange(runs.start, runs.stop).repeat(keys.shape[1])))
        return pa.Table.from_arrays(columns, names)
