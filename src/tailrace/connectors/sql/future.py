"""Tells a time in the future, which must not move a cursor, from the time of a real change."""

from datetime import datetime, timedelta

from tailrace.model.types import Kind

_EARLIEST_ZONE = timedelta(hours=14)
TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)


def latest_time(now: datetime, kind: Kind) -> str:
    """`now`, which is in UTC, as a column's text. One without a zone may be written in any."""
    if kind is Kind.INSTANT:
        return now.isoformat(" ", "microseconds")
    local = now.replace(tzinfo=None) + _EARLIEST_ZONE
    return local.date().isoformat() if kind is Kind.DATE else local.isoformat(" ", "microseconds")


def is_later(text: str, limit: str) -> bool:
    try:
        return datetime.fromisoformat(text) > datetime.fromisoformat(limit)
    except ValueError:
        return False  # The planner refuses such a value by name.
