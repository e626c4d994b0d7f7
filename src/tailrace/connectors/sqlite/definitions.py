"""Reads and edits the CREATE statements that SQLite stores, for what its pragmas do not tell."""

import re
from collections.abc import Callable

from tailrace.connectors.sqlite.syntax import fold, quote

_OPAQUE = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]""", re.DOTALL
)
_NAME = r'(?:"_*"|[\w$\x80-\U0010ffff]+)'
_LABEL = rf"(?:\bCONSTRAINT\s*{_NAME}\s*)?"
_FOREIGN_KEY = re.compile(
    rf"(?i)(?:(?:,\s*)?{_LABEL}\bFOREIGN\s+KEY\s*\([^)]*\)\s*|{_LABEL})"
    rf"\bREFERENCES\b\s*(?P<parent>{_NAME})(?:\s*\([^)]*\))?"
    r"(?:\s*ON\s+\w+\s+(?:SET\s+|NO\s+)?\w+|\s*MATCH\s+\w+)*"
    r"(?:\s*(?:NOT\s+)?DEFERRABLE(?:\s+INITIALLY\s+\w+)?)?"
)


def _masked(sql: str) -> str:
    """Of the same length, with comments blank and every quoted name or string as "___"."""
    return _OPAQUE.sub(lambda m: " " * len(m[0]) if m["comment"] else f'"{"_" * (len(m[0]) - 2)}"', sql)


def _outline(sql: str) -> str:
    """Masked, and blank inside any parentheses but the outermost."""
    depth, kept = 0, []
    for part in re.split(r"([()])", _masked(sql)):
        depth -= part == ")"
        kept.append(part if depth < 2 else " " * len(part))
        depth += part == "("
    return "".join(kept)


def body_of(create: str) -> str:
    """A CREATE TABLE or CREATE INDEX from its first parenthesis on, which is without its names."""
    return create[_masked(create).index("(") :]


def is_one_token(sql: str) -> bool:
    return re.fullmatch(_NAME, _masked(sql)) is not None


def has_words(body: str, words: str) -> bool:
    return re.search(rf"(?i)\b{words}\b".replace(" ", r"\s+"), _masked(body)) is not None


def has_table_option(body: str, option: str) -> bool:
    return has_words(body[_masked(body).rindex(")") :], option)


def generating_expression(body: str, position: int) -> str:
    outline = _outline(body)
    column = list(re.finditer(r"[^,]+", outline))[position]
    (found,) = re.compile(r"(?i)\bAS\s*\(( *)\)").finditer(outline, *column.span())
    return body[slice(*found.span(1))]


def with_parents(body: str, new_name: Callable[[str], str | None]) -> str:
    """Points each foreign key at its parent's new name, and removes those whose parent has none."""
    for match in reversed(list(_FOREIGN_KEY.finditer(_masked(body)))):
        start, end = match.span("parent")
        parent = _unquoted(body[start:end])
        renamed = new_name(parent)
        if renamed is None:
            body = f"{body[: match.start()]} {body[match.end() :]}"
        elif fold(renamed) != fold(parent):
            body = f"{body[:start]} {quote(renamed)}{body[end:]}"
    return body


def _unquoted(name: str) -> str:
    if name[0] in "\"'`":
        return name[1:-1].replace(name[0] * 2, name[0])
    return name[1:-1] if name[0] == "[" else name
