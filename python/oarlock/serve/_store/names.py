"""The names of schemas, tables and indexes. They ignore case, and never become file names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from oarlock.serve._errors import RequestError
from oarlock.serve._log import quoted

CATALOG = "oarlock"
STANDING_SCHEMAS = ("default", "scratch")
LISTINGS_SCHEMA = "information_schema"

_NAME = re.compile(r"\w[\w$ -]{0,127}")


def checked_name(name: str, what: str) -> str:
    if _NAME.fullmatch(name):
        return name
    if re.search(r"[/\\.]", name):
        raise RequestError(
            f"{quoted(name)} cannot name {what}: a name is not a path, file or URL,"
            " and has no slash or dot"
        )
    raise RequestError(
        f"{quoted(name)} cannot name {what}: use 1 to 128 letters, digits, spaces, _, $ or -"
    )


def require_catalog(name: str) -> None:
    if name and name.lower() != CATALOG:
        raise RequestError(f"there is no catalog {quoted(name)}; the only one is {CATALOG}")


@dataclass(frozen=True)
class TableName:
    schema: str
    table: str

    def __post_init__(self) -> None:
        checked_name(self.schema, "a schema")
        checked_name(self.table, "a table")

    @property
    def key(self) -> tuple[str, str]:
        return self.schema.lower(), self.table.lower()

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}"
