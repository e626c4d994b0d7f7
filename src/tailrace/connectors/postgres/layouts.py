"""How COPY's binary format lays out the common types."""

import pyarrow as pa

from tailrace.model.tables import Column
from tailrace.values import arrow_type

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"
NEGATIVE = 0x4000
INT64_DIGITS = 18
DAY_MICROS = 86_400_000_000
DAYS_TO_2000 = 10_957

NUMBERS = {
    "int2": ("i2", 0),
    "int4": ("i4", 0),
    "int8": ("i8", 0),
    "float4": ("i4", 0),
    "float8": ("i8", 0),
    "date": ("i4", DAYS_TO_2000),
    "time": ("i8", 0),
    "timestamp": ("i8", DAYS_TO_2000 * DAY_MICROS),
    "timestamptz": ("i8", DAYS_TO_2000 * DAY_MICROS),
}
"""The integer that has each type's bits, and PostgreSQL's zero in Arrow's count."""

AS_THEY_ARE = frozenset({"text", "varchar", "bpchar", "json", "enum", "bytea"})


def is_fixed(column: Column) -> bool:
    """Whether the column's values fit in machine words, so that NumPy can convert them."""
    base, type = column.details["base"], arrow_type(column.type)
    if base == "numeric":
        return pa.types.is_decimal(type) and type.precision + -type.scale % 4 <= INT64_DIGITS
    return base in NUMBERS or base == "bool"
