"""The user's own SQL in a sink: `query`, which runs for each row, and `custom_sql`."""

import re
from dataclasses import dataclass

from tailrace.connectors.sql.session import Session
from tailrace.connectors.targets import fill_placeholders
from tailrace.model.errors import Problem, TailraceError, refuse
from tailrace.model.tables import Column, Index, Json, Table, TableId
from tailrace.model.types import TEXT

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


def fill_statement(session: Session, sql: str, table: Table) -> str:
    """Fills placeholders. A name goes in as a name, or as text inside quotes, and never as SQL."""

    def fill(part: str, quoted: bool) -> str:
        if not quoted:
            return fill_placeholders(
                part, table, lambda name: name if re.fullmatch(r"[\w.]+", name) else session.quote(name)
            )
        if part[0] == "'":
            return fill_placeholders(part, table, lambda name: session.literal(name).partition("'")[2][:-1])
        if part[0] in '"`':
            return fill_placeholders(part, table, lambda name: name.replace(part[0], part[0] * 2))
        return part

    return "".join(fill(part, index % 2 == 1) for index, part in enumerate(quoted_parts(sql)))


def placeholder_names(table: Table) -> Json:
    """What a checkpoint keeps of a source table, so that a statement can be filled later."""
    unique = [index.columns for index in table.indexes if index.unique]
    return {"columns": table.column_names, "primary_key": table.primary_key, "unique": unique}


def table_of_names(id: TableId, names: Json) -> Table:
    columns = tuple(Column(name, TEXT) for name in names["columns"])
    indexes = tuple(Index("", tuple(key), unique=True) for key in names["unique"])
    return Table(id, columns, tuple(names["primary_key"]), indexes)
