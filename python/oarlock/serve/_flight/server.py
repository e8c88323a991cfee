"""The calls of Flight SQL."""

from __future__ import annotations

import contextlib
import hmac
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import flight

from oarlock.serve._errors import ForbiddenError, RequestError, StoppedError, UnsupportedError
from oarlock.serve._flight import messages, metadata
from oarlock.serve._flight.held import Held
from oarlock.serve._log import explain_failure, log, log_request, quoted
from oarlock.serve._requests import Request, Session
from oarlock.serve._sql.database import Database, Prepared, prepare
from oarlock.serve._store.folder import IfExists
from oarlock.serve._store.names import TableName, require_catalog

_MESSAGE_BYTES = 2**20  # well under the 4 MiB that gRPC's clients take by default
_MOST_HELD = 10_000
_TREE_BYTES_PER_CHARACTER = 200  # roughly, in a parsed statement
_IF_EXISTS = {1: IfExists.FAIL, 2: IfExists.APPEND, 3: IfExists.REPLACE}
_CREATE_IF_ABSENT = 1
_SESSION_CLOSED = 1
_NO_COLUMNS = pa.schema([])


class _Gate(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    """Turns a call away before any of it is read."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    def start_call(self, info: Any, headers: dict[str, list[str]]) -> None:
        given = headers.get("authorization")
        scheme, _, token = (given or [""])[0].partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._token):
            return
        fault = "the token is wrong" if given else "the token is missing"
        log(f"refused {info.method.name}: {fault}")
        raise flight.FlightUnauthenticatedError(
            f"{fault}. Send the header 'authorization: Bearer TOKEN'"
        )


@dataclass
class _Call:
    request: Request
    peer: str
    what: str = ""
    outcome: str | None = None  # a step towards a statement has none, and is not logged


def _flight_error(error: Exception, message: str) -> Exception:
    """PyArrow would send the traceback of any exception but its own."""
    if isinstance(error, ForbiddenError):
        return flight.FlightUnauthorizedError(message)  # type: ignore[no-any-return]
    kind = flight.FlightCancelledError if isinstance(error, StoppedError) else None
    kind = kind or (flight.FlightServerError if isinstance(error, RequestError) else None)
    return (kind or flight.FlightInternalError)(message)  # type: ignore[no-any-return]


def _in_messages(table: Any) -> Iterator[Any]:
    waiting = table.to_batches()[::-1]
    while waiting:
        batch = waiting.pop()
        if len(batch) > 1 and batch.nbytes > _MESSAGE_BYTES:
            waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        else:
            yield batch


class FlightSqlServer(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(
        self, database: Database, location: str, token: str | None, tls: tuple[bytes, bytes] | None
    ) -> None:
        self._database = database
        room = 2 * database.limits.most_bytes
        self._statements = Held[Prepared](_MOST_HELD, max(room, 2**30), 24 * 3600)
        self._parameters = Held[Any](_MOST_HELD, room, 600)
        self._results = Held[Any](_MOST_HELD, room, 600)
        # By connection, since clients send no cookie unless they are told to.
        self._sessions = Held[Session](_MOST_HELD, 0, 3600)
        middleware = {"gate": _Gate(token)} if token else None
        super().__init__(location, tls_certificates=tls and [tls], middleware=middleware)

    def forget_old(self) -> None:
        for each in (self._statements, self._parameters, self._results, self._sessions):
            each.forget_old()

    @contextlib.contextmanager
    def _serving(self, context: Any, what: str) -> Iterator[_Call]:
        peer = context.peer()
        session = self._sessions.get(peer) or Session()
        call = _Call(self._database.request(session, context.is_cancelled), peer, what)
        try:
            yield call
        except Exception as error:
            message = explain_failure(error)
            log_request(peer, call.request.started, call.what, f"error {quoted(message)}")
            raise _flight_error(error, message) from None
        if call.outcome is not None:
            log_request(peer, call.request.started, call.what, call.outcome)

    def _prepared(self, call: _Call, command: Any) -> Prepared:
        if hasattr(command, "query"):
            call.what = command.query
            return prepare(command.query)
        prepared = self._statements.get(command.prepared_statement_handle)
        if prepared is None:
            raise RequestError("the prepared statement is closed or has expired; prepare it again")
        call.what = prepared.statement.text
        return prepared

    def _execute(self, call: _Call, prepared: Prepared, parameters: Any) -> Any:
        result = self._database.execute(prepared, parameters, call.request)
        if prepared.statement.returns_rows:
            call.outcome = f"{len(result)} rows"
        else:
            call.outcome = f"{result} rows changed"
            if call.request.session != Session():
                self._sessions.put(call.peer, call.request.session)
        return result

    def _receive(self, reader: Any) -> Any:
        """The call's rows, or None if it has no columns."""
        batches, size = [], 0
        try:
            for chunk in reader:
                if chunk.data is not None:
                    size += chunk.data.get_total_buffer_size()
                    self._database.limits.require_size(size, "the request")
                    chunk.data.validate(full=True)
                    batches.append(chunk.data)
            if batches:
                return pa.Table.from_batches(batches) if batches[0].num_columns else None
        except (pa.ArrowException, OSError) as error:
            raise RequestError(f"the request's rows cannot be read: {error}") from None
        with contextlib.suppress(pa.ArrowException, OSError):  # it may have no schema either
            return pa.Table.from_batches([], reader.schema) if len(reader.schema) else None
        return None

    def get_flight_info(self, context: Any, descriptor: Any) -> Any:
        """Runs the statement, since a client need not fetch what a change returns."""
        with self._serving(context, "GetFlightInfo") as call:
            name, command = messages.unpack(descriptor.command)
            if name in metadata.ANSWERS:
                result = metadata.ANSWERS[name](self._database.folder, command)
                call.what, call.outcome = name, f"{len(result)} rows"
            elif name in ("CommandStatementQuery", "CommandPreparedStatementQuery"):
                prepared = self._prepared(call, command)
                handle = getattr(command, "prepared_statement_handle", None)
                result = self._execute(call, prepared, self._parameters.get(handle))
                if not prepared.statement.returns_rows:
                    return flight.FlightInfo(_NO_COLUMNS, descriptor, [], result, -1)
            else:
                raise RequestError(f"GetFlightInfo does not take {name}")
            ticket = os.urandom(16)
            self._results.put(ticket, result, result.get_total_buffer_size())
            endpoint = flight.FlightEndpoint(ticket, [])
            return flight.FlightInfo(result.schema, descriptor, [endpoint], len(result), -1)

    def do_get(self, context: Any, ticket: Any) -> Any:
        result = self._results.pop(ticket.ticket)
        if result is None:
            raise flight.FlightServerError("the result was fetched already, or has expired")
        if result.get_total_buffer_size() > _MESSAGE_BYTES:
            result = pa.Table.from_batches(_in_messages(result), result.schema)
        return flight.RecordBatchStream(result)

    def get_schema(self, context: Any, descriptor: Any) -> Any:
        with self._serving(context, "GetSchema") as call:
            name, command = messages.unpack(descriptor.command)
            if name in metadata.ANSWERS:
                schema = metadata.ANSWERS[name](self._database.folder, command).schema
            elif name in ("CommandStatementQuery", "CommandPreparedStatementQuery"):
                schema = self._database.result_schema(self._prepared(call, command), call.request)
            else:
                raise RequestError(f"GetSchema does not take {name}")
            return flight.SchemaResult(schema)

    def do_put(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        with self._serving(context, "DoPut") as call:
            name, command = messages.unpack(descriptor.command)
            if name == "CommandPreparedStatementQuery":
                self._prepared(call, command)
                rows = self._receive(reader)
                size = 0 if rows is None else rows.get_total_buffer_size()
                self._parameters.put(command.prepared_statement_handle, rows, size)
                return
            if name == "CommandStatementIngest":
                count = self._ingest(call, command, reader, context)
            elif name in ("CommandStatementUpdate", "CommandPreparedStatementUpdate"):
                prepared = self._prepared(call, command)
                count = self._execute(call, prepared, self._whole(reader, context))
                count = 0 if prepared.statement.returns_rows else count
            else:
                raise RequestError(f"DoPut does not take {name}")
            writer.write(pa.py_buffer(messages.encode("DoPutUpdateResult", record_count=count)))

    def _whole(self, reader: Any, context: Any) -> Any:
        """A stream that is cut off ends just as a finished one does."""
        rows = self._receive(reader)
        if context.is_cancelled():
            raise StoppedError("the client left before it had sent all rows")
        return rows

    def _ingest(self, call: _Call, command: Any, reader: Any, context: Any) -> int:
        call.what = f"ingest into {command.table}"
        require_catalog(command.catalog)
        name = TableName(command.schema or "default", command.table)
        options = command.table_definition_options
        if command.temporary:
            raise UnsupportedError("there are no temporary tables; use the schema scratch")
        rows = self._whole(reader, context)
        if rows is None:
            raise RequestError("the rows to ingest have no columns")
        if_exists = _IF_EXISTS.get(options.if_exists, IfExists.APPEND)
        may_create = options.if_not_exist == _CREATE_IF_ABSENT
        count = self._database.ingest(name, rows, if_exists, call.request, may_create=may_create)
        call.outcome = f"{count} rows changed"
        return count

    def do_action(self, context: Any, action: Any) -> list[bytes]:
        with self._serving(context, action.type) as call:
            if action.type == "CloseSession":
                self._sessions.pop(call.peer)
                return [messages.encode("CloseSessionResult", status=_SESSION_CLOSED)]
            if action.type in ("CreatePreparedStatement", "ClosePreparedStatement"):
                name, command = messages.unpack(action.body.to_pybytes())
                if name == "ActionCreatePreparedStatementRequest":
                    return [self._create_statement(call, command)]
                if name == "ActionClosePreparedStatementRequest":
                    self._statements.pop(command.prepared_statement_handle)
                    self._parameters.pop(command.prepared_statement_handle)
                    return []
        # Drivers try optional actions, and go on only after this kind of error.
        raise NotImplementedError(f"this server does not support the action {quoted(action.type)}")

    def _create_statement(self, call: _Call, command: Any) -> bytes:
        prepared = self._prepared(call, command)
        handle = os.urandom(16)
        self._statements.put(handle, prepared, len(command.query) * _TREE_BYTES_PER_CHARACTER)
        count = prepared.statement.parameter_count
        schemas = {"parameter_schema": pa.schema([(f"${n + 1}", pa.null()) for n in range(count)])}
        # The result's types can depend on those of the parameters, or its table be still to come.
        with contextlib.suppress(RequestError):
            schemas["dataset_schema"] = self._database.result_schema(prepared, call.request)
        encoded = {name: each.serialize().to_pybytes() for name, each in schemas.items()}
        return messages.pack(
            "ActionCreatePreparedStatementResult", prepared_statement_handle=handle, **encoded
        )
