"""The tables that WITH defines, and where each can be seen."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp


def _scopes(node: exp.Expr) -> Iterator[tuple[exp.Expr, list[exp.Expr]]]:
    """Each WITH around the node, innermost first, and those of its tables that the node sees."""
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            yield parent, parent.expressions[: None if parent.args.get("recursive") else node.index]
        elif (clause := parent.args.get("with_")) and clause is not node:
            yield clause, clause.expressions
        node = parent


def is_common_table(table: exp.Table) -> bool:
    names = (each.alias.lower() for _, visible in _scopes(table) for each in visible)
    return not table.db and table.name.lower() in names


def is_in_recursion(node: exp.Expr) -> bool:
    clause = node.find_ancestor(exp.With)
    return clause is not None and (bool(clause.args.get("recursive")) or is_in_recursion(clause))


def _table_names(node: exp.Expr) -> set[str]:
    return {each.name.lower() for each in node.find_all(exp.Table) if not each.db}


def standing_alone(query: exp.Select, origin: exp.Expr) -> exp.Select:
    """A query that was made from a part of another, with the common tables that it reads there."""
    for clause, visible in _scopes(origin):
        is_recursive, names = clause.args.get("recursive"), _table_names(query)
        needed: list[exp.Expr] = []
        for each in reversed(visible):
            if is_recursive or each.alias.lower() in names:
                needed.insert(0, each.copy())
                names |= _table_names(each)
        if needed:
            query = exp.Select(
                expressions=[exp.Star()],
                from_=exp.From(this=exp.Subquery(this=query)),
                with_=exp.With(expressions=needed, recursive=is_recursive),
            )
    return query


def value_query(node: exp.Expr) -> exp.Select:
    return standing_alone(exp.Select(expressions=[node.copy()]), node)
