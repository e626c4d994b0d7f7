"""How SQLite spells names and values, and the functions that Tailrace adds to each connection."""

import re
import sqlite3
import string
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

Stored = int | float | str | bytes | None

BY_MOMENT = "_tailrace_by_moment"
"""A collation that orders timestamps by time, however they are spelled, and other text as it is."""
BY_NUMBER = "_tailrace_by_number"
"""A collation for decimals that are stored as text."""

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?)(?:\.(\d+))? ?(Z|[+-]\d\d(?::?\d\d)?)?")


def fold(name: str) -> str:
    """SQLite ignores the case of ASCII letters only."""
    return name.translate(_ASCII_LOWER)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Stored) -> str:
    match value:
        case str():
            return "'" + value.replace("'", "''").replace("\0", "' || char(0) || '") + "'"
        case bytes():
            return f"x'{value.hex()}'"
        case float():
            # SQLite's own parser can miss a float by its last bit.
            return f"_tailrace_real('{value.hex()}')"
    return "NULL" if value is None else str(int(value))


def literal_of(column: str) -> str:
    """An expression that gives the column's value as a literal. Text goes by its bytes, which may not be UTF-8."""
    as_text = f"'+CAST(x''' || hex({column}) || ''' AS TEXT)'"
    return f"CASE typeof({column}) WHEN 'text' THEN {as_text} ELSE _tailrace_literal({column}) END"


def full_match(pattern: str, column: str) -> str:
    return f"_tailrace_full_match({literal(pattern)}, {column})"


def add_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("_tailrace_real", 1, float.fromhex, deterministic=True)
    connection.create_function("_tailrace_literal", 1, literal, deterministic=True)
    connection.create_function("_tailrace_full_match", 2, _is_full_match, deterministic=True)
    connection.create_collation(BY_MOMENT, partial(_compare, _moment_order))
    connection.create_collation(BY_NUMBER, partial(_compare, Decimal))


def _is_full_match(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text, re.ASCII) is not None


def _compare(order: Callable[[str], Any], left: str, right: str) -> int:
    first, second = order(left), order(right)
    return (first > second) - (first < second)


@lru_cache(maxsize=8)
def _moment_order(text: str) -> str:
    match = _MOMENT.fullmatch(text)
    if match is None:
        return text
    seconds, fraction, zone = match.groups("")
    try:
        moment = datetime.fromisoformat(seconds + zone)
        in_utc = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
    except (ValueError, OverflowError):
        return text
    return f"{in_utc.isoformat(' ')}.{fraction.rstrip('0')}"
