"""A table's batches as rows of a DataFrame, and back, without loss.

Columns go by position (``c0``, ``c1``), so no name needs quoting. Where a value may have no place in its Spark type, it
travels in a second column (``t0``) as text.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.tables import Column
from tailrace.values import arrow_type, is_text, parse, to_text


def frame_schema(columns: Sequence[Column]) -> pa.Schema:
    fields = []
    for place, column in enumerate(columns):
        type = arrow_type(column.type)
        # Spark's own TIME type is recent and optional.
        fields.append((f"c{place}", pa.int64() if pa.types.is_time(type) else type))
        if _may_be_text(column):
            fields.append((f"t{place}", pa.string()))
    return pa.schema(fields)


def to_frame(batch: pa.RecordBatch, columns: Sequence[Column]) -> list[pa.Array]:
    arrays = []
    for column in columns:
        array = batch[column.name]
        typed, rest = parse(array, column.type) if is_text(array) else (array, None)
        arrays.append(typed.view(pa.int64()) if pa.types.is_time(typed.type) else typed)
        if _may_be_text(column):
            arrays.append(pa.nulls(len(array), pa.string()) if rest is None else rest)
    return arrays


def from_frame(batch: pa.RecordBatch, columns: Sequence[Column]) -> pa.RecordBatch:
    arrays = []
    for place, column in enumerate(columns):
        array = batch[f"c{place}"].cast(arrow_type(column.type))
        if _may_be_text(column) and batch[f"t{place}"].null_count < batch.num_rows:
            array = pc.coalesce(to_text(array, column.type), batch[f"t{place}"].cast(pa.string()))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, names=[column.name for column in columns])


def _may_be_text(column: Column) -> bool:
    return not pa.types.is_string(arrow_type(column.type))
