"""Arrow batches to the values to bind, such that the column's affinity changes none of them."""

from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.connectors.sqlite.mixed import from_mixed_text
from tailrace.connectors.sqlite.reading import decimal_of
from tailrace.connectors.sqlite.spelling import TEMPORAL, Spelling
from tailrace.connectors.sqlite.types import EXACT_REAL_DIGITS, Affinity, affinity_of
from tailrace.model.errors import Problem, TailraceError
from tailrace.model.tables import Column, Table
from tailrace.model.types import Kind
from tailrace.values import to_text
from tailrace.values.arrow import matches
from tailrace.values.printing import NUMBER

_NUMERIC_TEXT = rf"[\s\v]*{NUMBER}([eE][+-]?\d+)?[\s\v]*"
_SAME_AS_AN_INTEGER = r"0|-?[1-9]\d{0,17}"


class ChangedByAffinity(Exception):
    """The column would store a different value."""


def stored_columns(batch: pa.RecordBatch, table: Table) -> list[list[Any]]:
    columns = []
    for name in batch.schema.names:
        column = table.column(name)
        try:
            columns.append(stored_values(batch[name], column))
        except ChangedByAffinity:
            what = f"{table.id}.{name} is declared {column.native}, so SQLite would turn a value into another number."
            fix = "Declare the column TEXT, or drop the table so that it is created anew."
            raise TailraceError(Problem("sqlite.affinity", what, fix)) from None
    return columns


def stored_values(array: pa.Array, column: Column) -> list[Any]:
    if "mixed" in column.details:
        return list(map(from_mixed_text, array.to_pylist()))
    kind, affinity = column.type.kind, affinity_of(column)
    if kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT, Kind.BINARY):
        return _python_values(array)
    if kind in TEMPORAL:
        return _python_values(Spelling.of(column).spell(array, column.type))
    text = to_text(array, column.type)
    if affinity in (Affinity.TEXT, Affinity.NONE):
        return _python_values(text)
    if kind is Kind.DECIMAL:
        return _numbers(text, column.type.precision)
    if pc.and_not(matches(text, _NUMERIC_TEXT), matches(text, _SAME_AS_AN_INTEGER)).true_count:
        raise ChangedByAffinity
    return _python_values(text)


def _python_values(array: pa.Array) -> list[Any]:
    """Through NumPy, which is far faster than `to_pylist` but would turn numbers beside a NULL into floats."""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    if not (array.null_count and pa.types.is_primitive(array.type)):
        return array.to_numpy(zero_copy_only=False).tolist()
    values = pc.fill_null(array, 0).to_numpy().astype(object)
    values[array.is_null().to_numpy(zero_copy_only=False)] = None
    return values.tolist()


def _numbers(text: pa.Array, precision: int | None) -> list[Any]:
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    if min(longest, precision or longest) <= EXACT_REAL_DIGITS:
        return _python_values(text.cast(pa.float64()))
    return [None if value is None else _exact_number(Decimal(value)) for value in text.to_pylist()]


def _exact_number(number: Decimal) -> int | float:
    if -(2**63) <= number < 2**63 and number == int(number):
        return int(number)
    if decimal_of(float(number)) != number:
        raise ChangedByAffinity
    return float(number)
