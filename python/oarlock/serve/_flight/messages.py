"""The messages of Flight SQL, which PyArrow's Flight does not include.

Only the fields that the server uses are declared. Protocol Buffers skips the others.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from oarlock.serve._errors import RequestError, UnsupportedError

_PACKAGE = "arrow.flight.protocol.sql"
_HANDLE = {1: "bytes prepared_statement_handle"}
_FIELDS: dict[str, dict[int, str]] = {
    "ActionClosePreparedStatementRequest": _HANDLE,
    "ActionCreatePreparedStatementRequest": {1: "string query"},
    "ActionCreatePreparedStatementResult": {
        **_HANDLE,
        2: "bytes dataset_schema",
        3: "bytes parameter_schema",
    },
    "CloseSessionResult": {1: "int32 status"},
    "CommandGetCatalogs": {},
    "CommandGetDbSchemas": {1: "string catalog", 2: "string db_schema_filter_pattern"},
    "CommandGetPrimaryKeys": {1: "string catalog", 2: "string db_schema", 3: "string table"},
    "CommandGetSqlInfo": {1: "repeated uint32 info"},
    "CommandGetTableTypes": {},
    "CommandGetTables": {
        1: "string catalog",
        2: "string db_schema_filter_pattern",
        3: "string table_name_filter_pattern",
        4: "repeated string table_types",
        5: "bool include_schema",
    },
    "CommandPreparedStatementQuery": _HANDLE,
    "CommandPreparedStatementUpdate": _HANDLE,
    "CommandStatementIngest": {
        1: "TableDefinitionOptions table_definition_options",
        2: "string table",
        3: "string schema",
        4: "string catalog",
        5: "bool temporary",
    },
    "CommandStatementQuery": {1: "string query"},
    "CommandStatementUpdate": {1: "string query"},
    "DoPutUpdateResult": {1: "int64 record_count"},
    "TableDefinitionOptions": {1: "int32 if_not_exist", 2: "int32 if_exists"},
}


def _classes() -> dict[str, Any]:
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="flight_sql.proto", package=_PACKAGE)
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            *repeated, kind, field_name = declaration.split()
            field = message.field.add(name=field_name, number=number)
            field.label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            if kind in _FIELDS:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    found = {name: pool.FindMessageTypeByName(f"{_PACKAGE}.{name}") for name in _FIELDS}
    return {name: message_factory.GetMessageClass(each) for name, each in found.items()}


_CLASSES = _classes()


def unpack(data: bytes | None) -> tuple[str, Any]:
    """The name and the content of a message that is wrapped in an ``Any``."""
    try:
        wrapper = any_pb2.Any.FromString(data or b"")
        package, _, name = wrapper.type_url.rpartition("/")[2].rpartition(".")
        if package != _PACKAGE:
            raise DecodeError
        if name not in _CLASSES:
            raise UnsupportedError(f"this server does not support {name}")
        return name, _CLASSES[name].FromString(wrapper.value)
    except DecodeError:
        raise RequestError("the request is not a message of Flight SQL") from None


def encode(name: str, **fields: object) -> bytes:
    data: bytes = _CLASSES[name](**fields).SerializeToString()
    return data


def pack(name: str, **fields: object) -> bytes:
    """The message, wrapped in an ``Any``."""
    url = f"type.googleapis.com/{_PACKAGE}.{name}"
    data: bytes = any_pb2.Any(type_url=url, value=encode(name, **fields)).SerializeToString()
    return data
