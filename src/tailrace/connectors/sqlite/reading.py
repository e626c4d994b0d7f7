"""Rows to Arrow batches. Each value is checked again, since the table may have changed after its inspection."""

import sqlite3
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from operator import length_hint
from types import NoneType
from typing import Any

import pyarrow as pa

from tailrace.connectors.sqlite.mixed import to_mixed_text
from tailrace.connectors.sqlite.spelling import TEMPORAL, Spelling
from tailrace.connectors.sqlite.types import INTEGER, REAL, Affinity, affinity_of
from tailrace.model.errors import Problem, TailraceError
from tailrace.model.tables import Column, Table
from tailrace.model.types import TEXT, Kind
from tailrace.model.work import BATCH_BYTES
from tailrace.values import convert, from_text
from tailrace.values.limits import misfits

# Few, because the next rows may be huge whatever the last ones were.
_MOST_ROWS_PER_FETCH = 16
_CELL_BYTES = 16
_PYTHON_TYPES: dict[Kind, set[type]] = {
    Kind.BOOLEAN: {int},
    Kind.INTEGER: {int},
    Kind.FLOAT: {float},
    Kind.BINARY: {bytes},
    Kind.DECIMAL: {int, float},
}


def row_groups(cursor: sqlite3.Cursor) -> Iterator[list[Any]]:
    """Rows of about `BATCH_BYTES` at a time."""
    row_overhead = _CELL_BYTES * len(cursor.description)
    rows: list[Any] = []
    size, wanted = 0, 1
    while fetched := cursor.fetchmany(wanted):
        added = sum(map(length_hint, chain.from_iterable(fetched)), row_overhead * len(fetched))
        wanted = _MOST_ROWS_PER_FETCH if added * _MOST_ROWS_PER_FETCH < BATCH_BYTES else 1
        rows += fetched
        size += added
        if size >= BATCH_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def batch_from(rows: list[Any], table: Table) -> pa.RecordBatch:
    arrays = []
    for column, values in zip(table.columns, zip(*rows, strict=True), strict=True):
        array = _array(values, column)
        if array is None or not _fits(array, column):
            what = f"{table.id}.{column.name} has changed since the job began: a value no longer fits {column.type}."
            fix = "Run again with --replace, which fits the column's type anew."
            raise TailraceError(Problem("sqlite.type-changed", what, fix))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, names=list(table.column_names))


def _fits(array: pa.Array, column: Column) -> bool:
    if array.null_count and not column.nullable:
        return False
    return not any(mask.true_count for mask, _ in misfits(array, column.type, source=TEXT))


def _array(values: Sequence[Any], column: Column) -> pa.Array | None:
    if "mixed" in column.details:
        return pa.array(map(to_mixed_text, values), pa.string())
    kind = column.type.kind
    decimal_text = kind is Kind.DECIMAL and affinity_of(column) is Affinity.TEXT
    allowed = {str} if decimal_text else _PYTHON_TYPES.get(kind, {str})
    if not set(map(type, values)) <= {*allowed, NoneType}:
        return None
    match kind:
        case Kind.BOOLEAN | Kind.INTEGER:
            return convert(pa.array(values, pa.int64()), INTEGER, column.type)
        case Kind.FLOAT:
            return pa.array(values, pa.float64())
        case Kind.BINARY:
            return pa.array(values, pa.binary())
        case Kind.DECIMAL if not decimal_text:
            return _decimals(values, column)
    text = pa.array(values, pa.string())
    return Spelling.of(column).read(text, column.type) if kind in TEMPORAL else from_text(text, column.type)


def _decimals(numbers: Sequence[Any], column: Column) -> pa.Array:
    try:
        return convert(pa.array(numbers, pa.float64()), REAL, column.type)
    except pa.ArrowInvalid:  # An integer that no float equals.
        text = [None if number is None else format(decimal_of(number), "f") for number in numbers]
        return from_text(pa.array(text, pa.string()), column.type)


def decimal_of(number: int | float) -> Decimal:
    """As `convert` sees it: the shortest digits of a fraction, but every digit of a whole number."""
    return Decimal(repr(number) if number % 1 else number)
