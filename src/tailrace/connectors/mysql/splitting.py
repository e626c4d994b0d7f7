"""Finds the keys at which to split a table. Numbering every row, as other databases do, is slow in MySQL."""

from collections.abc import Callable, Sequence

from tailrace.connectors.mysql.expressions import as_literal
from tailrace.connectors.mysql.session import MySqlSession
from tailrace.connectors.mysql.syntax import quote
from tailrace.connectors.sql.source import Boundary, all_of
from tailrace.model.tables import Table

_PROBES = 16
_PROBE_WIDTH = 500
# Multiples of an irrational number never fall in step with a pattern in the keys.
_GOLDEN_RATIO = 0.6180339887498949


def compare(key: Sequence[str], sign: str, boundary: Boundary) -> str:
    """A row comparison, spelled out because the range optimizer cannot use ``(a, b) > (1, 2)``."""
    name, value = quote(key[0]), boundary[0]
    if len(key) == 1:
        return f"{name} {sign} {value}"
    return f"{name} {sign[0]} {value} OR {name} = {value} AND ({compare(key[1:], sign, boundary[1:])})"


def equal_widths(
    session: MySqlSession, table: Table, column: str, split_count: Callable[[int], int]
) -> tuple[int, list[Boundary]] | None:
    """For a unique integer column, without a scan. None unless probes find at least half of its range in use.

    The keys are unique, so even if the probes mislead, no split gets more than twice its share.
    """
    name, relation, doing = quote(column), session.name(table.id), f"split {table.id}"
    ((low, high),) = session.query(f"SELECT min({name}), max({name}) FROM {relation}", doing)
    if low is None or (span := high - low + 1) < _PROBES * _PROBE_WIDTH:
        return None
    starts = (low + int((span - _PROBE_WIDTH) * (probe * _GOLDEN_RATIO % 1)) for probe in range(1, _PROBES + 1))
    probes = (
        f"(SELECT count(*) FROM {relation} WHERE {name} BETWEEN {start} AND {start + _PROBE_WIDTH - 1})"
        for start in starts
    )
    (found,) = session.query(f"SELECT {', '.join(probes)}", doing)
    if min(found) < _PROBE_WIDTH / 2:
        return None
    rows = span * sum(found) // (_PROBES * _PROBE_WIDTH)
    count = min(split_count(rows), span)
    return rows, [(str(low + span * index // count),) for index in range(1, count)]


def walk(
    session: MySqlSession, table: Table, key: Sequence[str], relation: str, condition: str | None, step: int, most: int
) -> list[Boundary]:
    """Skips `step` rows at a time. Each boundary is found by comparing with the last, so they always ascend."""
    columns = session.quote_all(key)
    literals = ", ".join(as_literal(table.column(name)) for name in key)
    found: list[Boundary] = []
    while len(found) < most:
        onward = compare(key, ">", found[-1]) if found else f"{quote(key[0])} IS NOT NULL"
        rows = session.query(
            f"SELECT {literals} FROM (SELECT {columns} FROM {relation} WHERE {all_of(condition, onward)} "
            f"ORDER BY {columns} LIMIT 1 OFFSET {step - bool(found)}) AS _tailrace_key",
            f"split {table.id}",
        )
        if not rows:
            break
        found += rows
    return found
