"""The sink's `query` option: the user's own statement, run for each row."""

import re
from dataclasses import dataclass

from tailrace.model.errors import Problem, TailraceError, refuse
from tailrace.model.tables import Table

_QUOTED = r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/"""
_TOKEN = re.compile(rf"{_QUOTED}|::|(?P<position>\?)|(?<!\w):(?P<name>[^\W\d]\w*)", re.DOTALL)
_QUOTED_PART = re.compile(f"({_QUOTED})", re.DOTALL)


@dataclass(frozen=True)
class RowStatement:
    sql: str
    columns: tuple[str, ...]
    """The column for each parameter."""


def bind(query: str, table: Table, parameter: str) -> RowStatement:
    """Rewrites `?` or `:name` as the driver's own parameter mark."""
    if "%" in parameter:
        query = query.replace("%", "%%")
    tokens = list(_TOKEN.finditer(query))
    positions = sum(token["position"] is not None for token in tokens)
    group = "position" if positions else "name"
    columns = table.column_names if positions else tuple(token["name"] for token in tokens if token["name"])
    if positions and positions != len(columns):
        what = f"The sink's query has {positions} parameters, but {table.id} has {len(columns)} columns."
        raise TailraceError(Problem("sink.query", what, f"Give one ? for each of {', '.join(columns)}."))
    refuse(
        Problem("sink.query", f"The sink's query uses :{name}, which is not a column of {table.id}.")
        for name in columns
        if name not in table.column_names
    )
    return RowStatement(_TOKEN.sub(lambda token: parameter if token[group] else token[0], query), columns)


def quoted_parts(sql: str) -> list[str]:
    """Alternates between plain SQL and a quoted name, string or comment."""
    return _QUOTED_PART.split(sql)
