"""Turns text into one statement that names no file."""

from __future__ import annotations

import enum
import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import ErrorLevel, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from oarlock.serve._errors import ForbiddenError, RequestError, UnsupportedError
from oarlock.serve._log import quoted
from oarlock.serve._sql.dialect import VectorParser, VectorTokenizer, is_distance
from oarlock.serve._sql.scopes import is_common_table
from oarlock.serve._store.names import checked_name, require_catalog

MOST_CHARACTERS = 2**20
_MOST_PARAMETERS = 65_535
_DIALECT = DuckDB()
_QUERY_WORDS = ("SELECT", "WITH", "FROM", "VALUES", "(")
_OTHER_WORDS = ("INSERT", "DELETE", "CREATE", "DROP", "SET", "DESCRIBE")
_FILE_WORDS = ("COPY", "ATTACH", "EXPORT", "IMPORT", "INSTALL", "LOAD")
_TRANSACTION_WORDS = ("BEGIN", "START", "COMMIT", "ROLLBACK")
_OTHER_WAYS = {
    "UPDATE": "DELETE the rows and INSERT them again",
    "ALTER": "use CREATE OR REPLACE TABLE t AS SELECT ... FROM t",
    "TRUNCATE": "use DELETE FROM",
}
_TABLE_FUNCTIONS = (exp.GenerateSeries, exp.Unnest, exp.Explode)
_SUPPORTED = "SELECT, INSERT, DELETE, CREATE, DROP, SET, RESET, SHOW, DESCRIBE and EXPLAIN"
_REFERENCE = "oarlock_reference"


class Kind(enum.Enum):
    QUERY = enum.auto()
    EXPLAIN = enum.auto()
    SHOW = enum.auto()
    DESCRIBE = enum.auto()
    RESET = enum.auto()
    CHANGE = enum.auto()


class Reference(NamedTuple):
    """A place where a statement reads a stored table."""

    number: int
    schema: str
    table: str


@dataclass(frozen=True, eq=False)
class Statement:
    """Threads share it, so its tree must be copied before any change."""

    text: str
    kind: Kind
    tree: exp.Expr  # a word, for SHOW and RESET
    parameter_count: int

    @property
    def returns_rows(self) -> bool:
        return self.kind not in (Kind.RESET, Kind.CHANGE)


def reference_of(node: exp.Expr) -> Reference | None:
    reference: Reference | None = node.meta.get(_REFERENCE) if isinstance(node, exp.Table) else None
    return reference


def parameter_of(node: exp.Expr) -> int | None:
    """Its column among the bound values."""
    return int(node.name) - 1 if isinstance(node, exp.Placeholder) else None


def require_only(node: exp.Expr, what: str, *known: str) -> None:
    """A clause that is not understood must not be ignored."""
    for name, value in node.args.items():
        if value and name not in known:
            value = value.expressions if isinstance(value, exp.Properties) else value
            first = value[0] if isinstance(value, list) else value
            is_text = isinstance(first, exp.Expr) and first.sql("duckdb").strip()
            raise UnsupportedError(f"{what} does not support {quoted(is_text or name.upper())}")


def _numbered(tokens: list[Token]) -> list[Token]:
    """Writes each ``?`` as ``$n``, since a tree does not keep the order of the text."""
    kinds = {each.token_type for each in tokens}
    if TokenType.PLACEHOLDER in kinds and TokenType.PARAMETER in kinds:
        raise RequestError("a statement has its parameters as ? or as $1, but not as both")
    numbers = itertools.count(1)
    result = []
    for token in tokens:
        if token.token_type == TokenType.PLACEHOLDER:
            place = (token.line, token.col, token.start, token.end)
            result.append(Token(TokenType.PARAMETER, "$", *place))
            result.append(Token(TokenType.NUMBER, str(next(numbers)), *place))
        else:
            result.append(token)
    return result


def _parse_tokens(text: str) -> tuple[Kind, exp.Expr]:
    tokens = VectorTokenizer(_DIALECT).tokenize(text)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise RequestError("the statement is empty")
    if any(each.token_type == TokenType.SEMICOLON for each in tokens):
        raise RequestError("send one statement at a time")
    word = tokens[0].text.upper()
    if word in ("SHOW", "RESET"):
        name = " ".join(each.text for each in tokens[1:]).replace(" . ", ".")
        return Kind[word], exp.Var(this=name.lower())
    is_explained = word == "EXPLAIN" and len(tokens) > 1
    if is_explained:
        tokens, word = tokens[1:], tokens[1].text.upper()
    if word in _FILE_WORDS:
        raise ForbiddenError(f"{word} is refused: SQL cannot reach a file or a URL")
    if word in _TRANSACTION_WORDS:
        raise UnsupportedError("there are no transactions: each statement commits by itself")
    if word in _OTHER_WAYS:
        raise UnsupportedError(f"there is no {word}: {_OTHER_WAYS[word]}")
    if [each.text.upper() for each in tokens[:2]] == ["CREATE", "EXTENSION"]:
        raise UnsupportedError("there are no extensions: vectors are built in, so leave this out")
    if word not in _QUERY_WORDS + _OTHER_WORDS:
        raise RequestError(f"syntax error at {quoted(word)}: the statements are {_SUPPORTED}")
    parser = VectorParser(error_level=ErrorLevel.IMMEDIATE, dialect=_DIALECT)
    (tree,) = parser.parse(_numbered(tokens), text)
    if isinstance(tree, exp.Values):
        tree = exp.select("*").from_(tree)
    if isinstance(tree, exp.Query):
        return Kind.EXPLAIN if is_explained else Kind.QUERY, tree
    if is_explained:
        raise UnsupportedError("EXPLAIN takes only a SELECT")
    return Kind.DESCRIBE if isinstance(tree, exp.Describe) else Kind.CHANGE, tree


def _check_source(node: exp.Table | exp.Lateral, number: int) -> None:
    source = node.this
    if isinstance(source, exp.Func) and not isinstance(source, _TABLE_FUNCTIONS):
        raise ForbiddenError(
            f"{quoted(source.sql('duckdb'))} is refused: SQL cannot reach a file or a URL, and its"
            " only table functions are range, generate_series and unnest"
        )
    if isinstance(node, exp.Lateral) or isinstance(source, _TABLE_FUNCTIONS):
        return
    if source is None and isinstance(node.parent, (exp.Create, exp.Drop)):
        return  # the name of a schema
    if not isinstance(source, exp.Identifier):
        raise RequestError(f"{quoted(node.sql('duckdb'))} is not the name of a table")
    if not is_common_table(node):
        require_catalog(node.catalog)
        node.meta[_REFERENCE] = Reference(number, node.db, checked_name(node.name, "a table"))


def _name_distances(select: exp.Select) -> None:
    """The engine would name them by their translation. A name in use must keep its meaning."""
    for node in list(select.expressions):
        if not node.alias and not node.is_star and any(map(is_distance, node.walk())):
            stem = "distance" if is_distance(node) else "expression"
            used = {each.name.lower() for each in select.find_all(exp.Column)}
            names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
            name = next(each for each in names if each not in used)
            node.replace(named := exp.Alias(alias=exp.to_identifier(name)))
            named.set("this", node)


def _prepare(tree: exp.Expr) -> int:
    """Marks the stored tables, names the distances, and returns the number of parameters."""
    count = 0
    for number, node in enumerate(list(tree.walk())):
        if isinstance(node, (exp.Table, exp.Lateral)):
            _check_source(node, number)
        elif isinstance(node, exp.Placeholder):
            if not re.fullmatch(r"[1-9]\d{0,4}", node.name) or int(node.name) > _MOST_PARAMETERS:
                raise RequestError(f"a parameter is written ? or $1, not {quoted(node.name)}")
            count = max(count, int(node.name))
        elif isinstance(node, exp.Column) and node.db:
            node.set("db", None)
            node.set("catalog", None)
        elif isinstance(node, (exp.Into, exp.DML)) and node is not tree:
            raise UnsupportedError("a query cannot change or create a table")
        elif isinstance(node, exp.Select):
            _name_distances(node)
    return count


def parse(text: str) -> Statement:
    if len(text) > MOST_CHARACTERS:
        raise RequestError(
            f"the statement has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}."
            " Send many rows as parameters, or by bulk ingestion"
        )
    if re.search("[\0\ud800-\udfff]", text):
        raise RequestError("the statement has a null character, or is not valid Unicode")
    try:
        kind, tree = _parse_tokens(text.removeprefix("\ufeff"))
        return Statement(text, kind, tree, _prepare(tree))
    except ParseError as error:
        if not error.errors or error.errors[0]["line"] is None:
            raise RequestError(f"syntax error: {error}") from None
        fault = error.errors[0]
        reason = re.sub(r"Required keyword: .*", "Something is missing", fault["description"])
        raise RequestError(
            f"syntax error in line {fault['line']}, column {fault['col']},"
            f" at {quoted(fault['highlight'])}: {reason.partition(' but got <Token')[0]}"
        ) from None
    except SqlglotError as error:
        raise RequestError(f"syntax error: {error.__cause__ or error}") from None
    except RecursionError:
        raise RequestError("the statement is nested too deeply") from None
