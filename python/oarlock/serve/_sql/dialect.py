"""DuckDB's SQL with pgvector's operators, types and indexes, as a dialect of sqlglot."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.tokenizer_core import TokenType

from oarlock.serve._errors import RequestError

DISTANCE = "oarlock_distance"

# Each operator needs its own kind of token. These have no other use in DuckDB's SQL.
_OPERATORS = {
    "<->": (TokenType.LR_ARROW, "l2"),
    "<=>": (TokenType.LT_EQ_GT, "cosine"),
    "<#>": (TokenType.LLRR_ARROW, "inner_product"),
    "<+>": (TokenType.AMP_LT, "l1"),
    "<~>": (TokenType.AMP_GT, "hamming"),
    "<%>": (TokenType.NULLSAFE_EQ, "jaccard"),
}
_FUNCTIONS = {
    "l2": ("dist_l2", "l2_distance", "vector_distance"),
    "cosine": ("dist_cosine", "cosine_distance"),
    "inner_product": ("dist_ip", "inner_product"),
    "l1": ("dist_l1", "l1_distance"),
    "hamming": ("dist_hamming",),
    "jaccard": ("dist_jaccard",),
}
METRICS = tuple(_FUNCTIONS)


def distance(metric: str, this: exp.Expr, expression: exp.Expr | None) -> exp.Expr:
    """Smaller is nearer, so that of the inner product is -a·b."""
    if this is None or expression is None:
        raise RequestError("syntax error: a distance needs a vector on each side")
    return exp.Anonymous(this=DISTANCE, expressions=[exp.Literal.string(metric), this, expression])


def is_distance(node: exp.Expr) -> bool:
    return (
        isinstance(node, exp.Anonymous)
        and node.name == DISTANCE
        and len(node.expressions) == 3
        and node.expressions[0].name in METRICS
    )


def _distance_function(name: str, metric: str) -> Callable[[list[exp.Expr]], exp.Expr]:
    def build(arguments: list[exp.Expr]) -> exp.Expr:
        if len(arguments) != 2:
            raise RequestError(f"{name} takes two vectors, not {len(arguments)} arguments")
        node = distance(metric, *arguments)
        return exp.paren(exp.Neg(this=node), copy=False) if metric == "inner_product" else node

    return build


_BaseTokenizer: Any = DuckDB.Tokenizer
_BaseParser: Any = DuckDB.parser_class


class VectorTokenizer(_BaseTokenizer):  # type: ignore[misc]
    KEYWORDS = {  # noqa: RUF012
        **_BaseTokenizer.KEYWORDS,
        **{text: token for text, (token, _) in _OPERATORS.items()},
    }
    COMMANDS = frozenset[TokenType]()  # or the words after EXPLAIN would be one string


def _without_operators(table: dict[TokenType, Any]) -> dict[TokenType, Any]:
    taken = {token for token, _ in _OPERATORS.values()}
    return {token: each for token, each in table.items() if token not in taken}


class VectorParser(_BaseParser):  # type: ignore[misc]
    FACTOR = _without_operators(_BaseParser.FACTOR)
    EQUALITY = _without_operators(_BaseParser.EQUALITY)
    RANGE_PARSERS = _without_operators(_BaseParser.RANGE_PARSERS)
    # As in PostgreSQL, they bind looser than sums and tighter than comparisons.
    BITWISE = _BaseParser.BITWISE | {
        token: functools.partial(distance, metric) for token, metric in _OPERATORS.values()
    }
    FUNCTIONS = _BaseParser.FUNCTIONS | {
        name.upper(): _distance_function(name, metric)
        for metric, names in _FUNCTIONS.items()
        for name in names
    }

    def _parse_index_params(self) -> exp.IndexParameters:
        """BenoStreamDB has USING after the column, and pgvector before it."""
        parameters: exp.IndexParameters = super()._parse_index_params()
        if not parameters.args.get("using") and self._match(TokenType.USING):
            parameters.set("using", self._parse_var(any_token=True))
        return parameters

    def _warn_unsupported(self) -> None:
        """sqlglot would keep what it cannot parse as text."""
        self.raise_error("This form of the statement is unknown")
