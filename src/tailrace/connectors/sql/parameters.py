"""Columns as Python values, for statements that take parameters."""

from typing import Any

import pyarrow as pa

from tailrace.model.tables import Column
from tailrace.model.types import Kind
from tailrace.values import to_text

_BOUND_AS_THEY_ARE = {Kind.BOOLEAN, Kind.INTEGER, Kind.FLOAT, Kind.BINARY}


def parameter_values(array: pa.Array, column: Column) -> list[Any]:
    """Decimals and times go as text, which every driver passes on unchanged."""
    as_is = column.type.kind in _BOUND_AS_THEY_ARE and not pa.types.is_decimal(array.type)
    return (array if as_is else to_text(array, column.type)).to_pylist()
