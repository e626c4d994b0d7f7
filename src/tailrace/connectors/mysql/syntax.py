"""How MySQL spells names and strings, under the session's sql_mode."""

import hashlib
import re
from collections.abc import Iterable

DIALECT = "mysql"
LONGEST_NAME = 64
NAME = r"`(?:[^`]|``)*`"
STRING = r"'(?:[^'\\]|\\.|'')*'"

_ESCAPED = {"0": "\0", "n": "\n", "r": "\r", "t": "\t", "b": "\b", "Z": "\x1a"}


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def names_in(text: str) -> tuple[str, ...]:
    """The quoted names in a piece of SQL."""
    found = re.findall(f"{STRING}|({NAME})", text, re.DOTALL)
    return tuple(name[1:-1].replace("``", "`") for name in found if name)


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\0", "\\0") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def unescape(string: str) -> str:
    """The text that a string literal stands for."""
    return re.sub(r"(?s)\\(.)|''", lambda pair: _ESCAPED.get(pair[1], pair[1]) if pair[1] else "'", string[1:-1])


def name_fault(name: str) -> str | None:
    """Why no table or column can have this name."""
    if len(name) > LONGEST_NAME:
        return f"is longer than {LONGEST_NAME} characters"
    if not name or name[-1] in " \t\r\n":
        return "is empty or ends in a space"
    if "\0" in name or max(name) > "\uffff":
        return "has a NUL or a character beyond U+FFFF"
    return None


def distinct_name(name: str) -> str:
    """A valid name for an index or a constraint, which differs whenever `name` does, if only in case."""
    start = re.sub("[\0\U00010000-\U0010ffff]", "_", name)[: LONGEST_NAME - 9]
    return f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
