"""The range that an incremental run reads.

A transaction can commit a row whose cursor value is below one that an earlier run has already seen. So each run reads
again some way below the last run's highest value, and upserts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from tailrace.model.abilities import CursorMark
from tailrace.model.errors import Problem, UsageError
from tailrace.model.tables import Column, Table
from tailrace.model.types import Kind
from tailrace.model.work import CursorRange

DEFAULT_SECONDS = 60
DEFAULT_UNITS = 100_000
"""For a number, and only if a transaction was open as the last run began."""

_TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)
_NUMBERS = (Kind.INTEGER, Kind.DECIMAL)


@dataclass(frozen=True)
class SavedCursor:
    column: str
    mark: CursorMark


def cursor_column(table: Table, name: str) -> Column:
    alike = [column for column in table.columns if column.name.lower() == name.lower()]
    if not alike:
        what = f"{table.id} has no column {name}, which is the cursor."
        raise UsageError(Problem("cursor.column", what, "Choose the tables that have it, with --tables."))
    column = table.column(name) if name in table.column_names else alike[0]
    if column.type.kind not in (*_TIMES, *_NUMBERS):
        what = f"{table.id}.{name} is {column.native or column.type}, but a cursor is a time or an exact number."
        raise UsageError(Problem("cursor.column", what))
    return column


def next_cursor(
    table: Table, column: Column, saved: SavedCursor | None, mark: CursorMark, lookback: float | None = None
) -> SavedCursor:
    """What to save once the run is committed. It does not move back when the newest rows are deleted."""
    try:
        values = [text for text in (mark.highest, _last(column, saved, mark, lookback)) if text is not None]
        highest = max(values, key=lambda text: _value(text, column), default=None)
    except (ValueError, ArithmeticError):
        what = f"The highest value of {table.id}.{column.name} is {mark.highest}, so no later change could pass it."
        raise UsageError(Problem("cursor.value", what, "Choose another cursor column.")) from None
    return SavedCursor(column.name, CursorMark(highest, mark.open_seconds))


def cursor_notes(table: Table, column: Column, mark: CursorMark, lookback: float | None) -> Iterator[str]:
    if mark.future:
        fate = "are not copied until their time comes" if lookback == 0 else "are read again by every run"
        yield f"{table.id}.{column.name} holds times in the future, up to {mark.future}. Those rows {fate}."
    if mark.missing_privilege and lookback is None:
        yield (
            f"Without {mark.missing_privilege}, the age of other accounts' transactions cannot be seen, so a long "
            "one's rows may be missed. Grant it, or set --cursor-lookback above your longest transaction."
        )


def cursor_range(column: Column, saved: SavedCursor | None, now: CursorMark, lookback: float | None) -> CursorRange:
    last = _last(column, saved, now, lookback)
    if lookback == 0:
        return CursorRange(column.name, last, now.highest or last, append_only=True, continued=saved is not None)
    if saved is None or last is None:
        return CursorRange(column.name, None)
    value, open_seconds = _value(last, column), saved.mark.open_seconds
    if isinstance(value, Decimal):
        units = lookback or (0 if open_seconds is None else DEFAULT_UNITS)
        lowest = column.type.integer_range[0] if column.type.kind is Kind.INTEGER else -math.inf
        return CursorRange(column.name, str(max(math.floor(value) - math.ceil(units), lowest)))
    try:
        after = value - timedelta(seconds=(lookback or DEFAULT_SECONDS) + (open_seconds or 0))
    except OverflowError:
        return CursorRange(column.name, None)
    text = after.date().isoformat() if column.type.kind is Kind.DATE else after.isoformat(" ", "microseconds")
    return CursorRange(column.name, text)


def _last(column: Column, saved: SavedCursor | None, now: CursorMark, lookback: float | None) -> str | None:
    """A saved time that lies in the future is forgotten, unless reading again would double rows."""
    last = saved.mark.highest if saved else None
    if last and now.limit and lookback != 0 and datetime.fromisoformat(last) > datetime.fromisoformat(now.limit):
        return None
    return last


def _value(text: str, column: Column) -> Decimal | datetime:
    if column.type.kind in _TIMES:
        return datetime.fromisoformat(text)
    if not Decimal(text).is_finite():
        raise ValueError(text)
    return Decimal(text)
