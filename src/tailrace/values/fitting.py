"""Fits a source's batches to a target's columns, exactly or by a policy that is counted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.errors import Problem, TailraceError
from tailrace.model.options import SinkOptions, UnfitValues
from tailrace.model.tables import Column, Table
from tailrace.model.types import DataType, Extra, Kind
from tailrace.model.work import Destination
from tailrace.values.arrow import holds_byte, is_text, rows_holding, with_items
from tailrace.values.converting import convert
from tailrace.values.limits import Misfit, misfits
from tailrace.values.parsing import parse
from tailrace.values.printing import to_text

_KEY_CHARACTERS_SHOWN = 60


class Fitter:
    """Fits the batches of one table to its destination. Counts, by column, the values that a policy changed."""

    def __init__(self, source: Table, destination: Destination, options: SinkOptions) -> None:
        self._source = source
        self._destination = destination
        self._options = options
        self._pairs = [
            (source.column(name), target)
            for name, target in zip(destination.source_columns, destination.table.columns, strict=True)
        ]
        self.changed: Counter[str] = Counter()

    def fit(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [self._fit_column(batch, source, target) for source, target in self._pairs]
        return pa.RecordBatch.from_arrays(arrays, names=list(self._destination.table.column_names))

    def _fit_column(self, batch: pa.RecordBatch, source: Column, target: Column) -> pa.Array:
        converted = convert(batch[source.name], source.type, target.type)
        array = self._replace_nul(converted, source, target.type)
        # A replacement may make a value longer than its source's type allows.
        known = source.type if array is converted else replace(source.type, length=None, element=None)
        for mask, reason in self._misfits(array, known, target):
            if not mask.true_count:
                continue
            if self._options.unfit_values is UnfitValues.REFUSE or not target.nullable:
                raise TailraceError(self._refusal(batch, pc.index(mask, True).as_py(), source, target, reason))
            mask = pc.and_(pc.fill_null(mask, False), array.is_valid())
            self.changed[source.name] += mask.true_count
            array = pc.if_else(mask, None, array)
        if is_text(array):
            typed, rest = parse(array, target.type)
            return typed if rest is None else array
        return array

    def _misfits(self, array: pa.Array, source: DataType, target: Column) -> Iterator[Misfit]:
        if array.null_count and not target.nullable:
            yield array.is_null(), "NULL"
        yield from misfits(array, target.type, source)

    def _replace_nul(self, array: pa.Array, source: Column, target: DataType) -> pa.Array:
        replacement, held = self._options.nul_replacement, target.element or target
        if replacement is None or held.kind not in (Kind.STRING, Kind.JSON) or Extra.NUL in held.extras:
            return array
        text = array if is_text(array) else array.flatten()
        if not holds_byte(text, 0):
            return array
        found, replaced = pc.match_substring(text, "\0"), pc.replace_substring(text, "\0", replacement)
        if not is_text(array):
            found, replaced = rows_holding(array, found), with_items(array, replaced)
        self.changed.update({source.name: found.true_count} if found.true_count else {})
        return replaced

    def _refusal(self, batch: pa.RecordBatch, row: int, source: Column, target: Column, reason: str) -> Problem:
        key = [
            f"{name} = {to_text(batch[name].slice(row, 1), self._source.column(name).type)[0].as_py()!r}"
            for name in self._source.row_key
            if name in batch.schema.names
        ]
        which = f"The row with {', '.join(part[:_KEY_CHARACTERS_SHOWN] for part in key)}" if key else "A row"
        name = f"{self._source.id}.{source.name}"
        if reason == Extra.NUL:
            remedy = "set the sink option nul_replacement"
        elif reason == "NULL":
            remedy = "make the target column nullable"
        else:
            remedy = f"copy the column as text, into a new target table, with the sink option text_columns={name}"
        fallback = " The sink option unfit_values=null writes NULL instead." if target.nullable else ""
        return Problem(
            "value.unfit",
            f"{which} has {reason} in {name}, which the target column ({target.native or target.type}) cannot hold.",
            f"Correct the value, or {remedy}.{fallback}",
        )
