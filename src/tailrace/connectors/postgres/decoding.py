"""COPY's text format to Arrow, through Arrow's CSV parser."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tailrace.model.tables import Column
from tailrace.model.types import Kind
from tailrace.model.work import BATCH_BYTES
from tailrace.values import arrow_type, from_text, is_text
from tailrace.values.arrow import holds_byte

# PostgreSQL's text never holds NUL, so it can stand for a backslash while the other escapes are undone.
_ESCAPES = {"\\\\": "\0", "\\n": "\n", "\\r": "\r", "\\t": "\t", "\\b": "\b", "\\f": "\f", "\\v": "\v", "\0": "\\"}
_PARSED_WHILE_SPLITTING = {
    Kind.BOOLEAN,
    Kind.INTEGER,
    Kind.FLOAT,
    Kind.DECIMAL,
    Kind.DATE,
    Kind.TIMESTAMP,
    Kind.INSTANT,
}
_PARSE = csv.ParseOptions(delimiter="\t", quote_char=False, escape_char=False, ignore_empty_lines=False)
# A line to skip. At the very start, Arrow would take a value's U+FEFF for a byte order mark and drop it.
_FIRST_LINE = b"-\n"


def selected(column: Column, name: str) -> str:
    """The expression that gives a column in the text that `decode` reads."""
    if column.type.kind is Kind.ARRAY:
        # Printed as doubles, 32-bit floats come back without being rounded twice.
        flat = f"{name}::float8[]" if column.details["base"] == "_float4" else name
        shaped = f"array_ndims({name}) > 1 OR array_lower({name}, 1) <> 1"
        return f"CASE WHEN {shaped} THEN {name}::text ELSE array_to_json({flat})::text END"
    return f"{name}::numeric" if column.details["base"] == "money" else name


def decode(chunks: Iterable[bytes], columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    held, size = [_FIRST_LINE], 0
    for chunk in chunks:
        size += len(chunk)
        end = chunk.rfind(b"\n") + 1 if size >= BATCH_BYTES else 0
        if end:
            yield _batch(b"".join([*held, memoryview(chunk)[:end]]), columns)
            held, size = [_FIRST_LINE, chunk[end:]], len(chunk) - end
        else:
            held.append(chunk)
    if size:
        yield _batch(b"".join(held), columns)


def _batch(lines: bytes, columns: Sequence[Column]) -> pa.RecordBatch:
    direct = [
        arrow_type(column.type) if column.type.kind in _PARSED_WHILE_SPLITTING else pa.string() for column in columns
    ]
    try:
        arrays = _split(lines, direct)
    except pa.ArrowInvalid:
        # Some value, such as infinity, has no place in its Arrow type.
        pairs = zip(columns, direct, strict=True)
        arrays = _split(lines, [type if column.type.kind is Kind.BOOLEAN else pa.string() for column, type in pairs])
    values = [
        from_text(_unescaped(array), column.type) if is_text(array) else array
        for column, array in zip(columns, arrays, strict=True)
    ]
    return pa.RecordBatch.from_arrays(values, names=[column.name for column in columns])


def _split(lines: bytes, types: Sequence[pa.DataType]) -> list[pa.Array]:
    names = [str(place) for place in range(len(types))]
    table = csv.read_csv(
        pa.py_buffer(lines),
        csv.ReadOptions(column_names=names, skip_rows=1, use_threads=False, block_size=len(lines) + 1),
        _PARSE,
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=["\\N"],
            strings_can_be_null=True,
            true_values=["t"],
            false_values=["f"],
            check_utf8=False,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _unescaped(text: pa.Array) -> pa.Array:
    if holds_byte(text, ord("\\")):
        for escape, character in _ESCAPES.items():
            text = pc.replace_substring(text, escape, character)
    return text
