"""Keeps new tables within InnoDB's limits on the size of a key and of a row."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tailrace.connectors.mysql.expressions import charset
from tailrace.connectors.mysql.syntax import quote
from tailrace.connectors.mysql.types import BLOBS, GEOMETRIES, TEXTS, base_type, is_large
from tailrace.model.tables import Column
from tailrace.model.types import Kind

LONGEST_KEY = 3072
MOST_KEY_PARTS = 16
_LONGEST_ROW = 65_535
_LONGEST_ROW_IN_PAGE = 8_000
_POINTER_IN_ROW, _POINTER_IN_PAGE = 12, 41
_LONGEST_KEPT_IN_PAGE = 255
_SIZED = {"char", "varchar", "binary", "varbinary"}
_CHARACTER_BYTES = {"latin1": 1, "ascii": 1, "utf8mb3": 3}


def _unit(column: Column) -> int:
    return 1 if column.type.kind is Kind.BINARY else _CHARACTER_BYTES.get(charset(column) or "", 4)


def _is_string(column: Column) -> bool:
    return base_type(column.native) in _SIZED | TEXTS | BLOBS


def _bytes(column: Column) -> int:
    """The most that a value takes."""
    if is_large(column):
        return 2**32
    if _is_string(column):
        return (column.type.length or 0) * _unit(column)
    if column.type.kind is Kind.DECIMAL:
        return (column.type.precision or 0) // 2 + 2
    return 16 if base_type(column.native) in ("uuid", "inet6") else 8


def key_lengths(columns: Sequence[Column], room: int) -> dict[str, int]:
    """The strings that do not fit whole in a key, each with the length of its equal share of the room."""
    lengths = {}
    for done, column in enumerate(sorted(columns, key=_bytes)):
        share = room // (len(columns) - done)
        if _is_string(column) and _bytes(column) > share:
            lengths[column.name] = share // _unit(column)
        room -= min(share, _bytes(column))
    return lengths


def key_parts(columns: Sequence[Column], room: int) -> list[str] | None:
    """An index over the columns, with prefixes where they are needed. None if there can be no such index."""
    if not 0 < len(columns) <= MOST_KEY_PARTS or any(base_type(c.native) in {"json", *GEOMETRIES} for c in columns):
        return None
    lengths = key_lengths(columns, room)
    # No prefix may be longer than its type.
    lengths |= {c.name: min(lengths[c.name], 255 // _unit(c)) for c in columns if c.native in ("tinytext", "tinyblob")}
    return [quote(c.name) + (f"({lengths[c.name]})" if c.name in lengths else "") for c in columns]


def resized(column: Column, length: int | None) -> Column:
    """A string column with another limit, or with none."""
    sized, unsized = ("varbinary", "longblob") if column.type.kind is Kind.BINARY else ("varchar", "longtext")
    native = unsized if length is None else f"{sized}({length})"
    return replace(column, native=native, type=replace(column.type, length=length, padded=False))


def within_row_limits(columns: Sequence[Column], movable: Collection[str]) -> list[Column]:
    """Turns the longest `movable` strings into text or blobs, which lie outside the row, until the rest fit."""
    fitted = {column.name: column for column in columns}

    def in_row(column: Column) -> int:
        return 1 + (_POINTER_IN_ROW if is_large(column) else _bytes(column) + 2)

    def in_page(column: Column) -> int:
        return 1 + (_POINTER_IN_PAGE if _bytes(column) > _LONGEST_KEPT_IN_PAGE else _bytes(column))

    for size, limit in ((in_row, _LONGEST_ROW), (in_page, _LONGEST_ROW_IN_PAGE)):
        excess = sum(map(size, fitted.values())) - limit
        for column in sorted(fitted.values(), key=size, reverse=True):
            if excess > 0 and column.name in movable and base_type(column.native) in _SIZED:
                moved = resized(column, None)
                if size(moved) < size(column):
                    fitted[column.name] = moved
                    excess -= size(column) - size(moved)
    return list(fitted.values())
