"""The Arrow type of each logical type."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from tailrace.model.tables import Column
from tailrace.model.types import DataType, Kind

MAX_DECIMAL_DIGITS = 38

_FIXED = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.BINARY: pa.binary(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.INSTANT: pa.timestamp("us", "UTC"),
}
_SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}


def arrow_type(type: DataType) -> pa.DataType:
    match type:
        case DataType(kind=Kind.INTEGER):
            bits = (type.bits or 64) + type.unsigned
            return next((arrow for width, arrow in _SIGNED.items() if bits <= width), pa.decimal128(20, 0))
        case DataType(kind=Kind.FLOAT):
            return pa.float32() if type.bits == 32 else pa.float64()
        case DataType(kind=Kind.DECIMAL, precision=int(precision)) if (
            0 <= (type.scale or 0) <= precision <= MAX_DECIMAL_DIGITS
        ):
            return pa.decimal128(precision, type.scale or 0)
        case DataType(kind=Kind.ARRAY, element=DataType() as element):
            return pa.list_(arrow_type(element))
    return _FIXED.get(type.kind, pa.string())


def arrow_schema(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema([(column.name, arrow_type(column.type)) for column in columns])


def is_text(array: pa.Array) -> bool:
    return pa.types.is_string(array.type)


def offsets_and_bytes(array: pa.Array) -> tuple[npt.NDArray[np.int32], memoryview]:
    """A string or binary array's offsets, counted from zero, and the bytes that they point into."""
    _, offset_buffer, data = array.buffers()
    if not len(array):
        return np.zeros(1, np.int32), memoryview(b"")
    offsets = np.frombuffer(offset_buffer, np.int32, len(array) + 1, array.offset * 4)
    return offsets - offsets[0], memoryview(data or b"").cast("B")[offsets[0] : offsets[-1]]


def with_bytes(like: pa.Array, type: pa.DataType, offsets: npt.NDArray[np.int32], data: bytes) -> pa.Array:
    """A string or binary array with the NULLs of another."""
    validity = like.is_valid().buffers()[1] if like.null_count else None
    return pa.Array.from_buffers(type, len(like), [validity, pa.py_buffer(offsets), pa.py_buffer(data)])


def holds_byte(array: pa.Array, byte: int) -> bool:
    """A quick look at a string array's bytes. It may count bytes that lie under a NULL."""
    return bool((np.frombuffer(offsets_and_bytes(array)[1], np.uint8) == byte).any())
