"""Turns a source's batches into a target's types, exactly or not at all."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.errors import Problem, TailraceError
from tailrace.model.options import SinkOptions, UnfitValues
from tailrace.model.tables import Column, Table
from tailrace.model.types import DataType, Extra, Kind
from tailrace.model.work import Destination
from tailrace.values.arrow import arrow_type, holds_byte, is_text
from tailrace.values.limits import Misfit, misfits
from tailrace.values.parsing import from_text, parse
from tailrace.values.printing import to_text, without_exponent

_KEY_CHARACTERS_SHOWN = 60
_MIDNIGHT = r"[ T]00:00:00(\.0+)?(Z|\+00:00)?( BC)?$"


def convert(array: pa.Array, source: DataType, target: DataType) -> pa.Array:
    """The same values in a form of `target`. Those that have no exact equal there come back as text."""
    wanted = arrow_type(target)
    if source.kind is target.kind and array.type == wanted:
        return array
    if source.kind is target.kind is Kind.FLOAT:
        return _resize_float(array, source, target)
    if source.kind is target.kind is Kind.INTEGER and pa.types.is_integer(wanted) and not is_text(array):
        try:
            return array.cast(wanted)
        except pa.ArrowInvalid:
            pass
    if source.kind is Kind.BOOLEAN and target.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT) and not is_text(array):
        array = array.cast(pa.int8())
    text = to_text(array, source)
    converted = from_text(_respell(text, source.kind, target.kind), target)
    if target.kind is Kind.FLOAT and source.kind in (Kind.INTEGER, Kind.DECIMAL):
        # A float takes any number, so only reading it back shows a loss. The "~" keeps it from parsing.
        exact = pc.equal(plain_number(to_text(converted, target)), plain_number(text))
        if exact.false_count:
            return pc.if_else(exact, text, pc.binary_join_element_wise("~", text, ""))
    return converted


def plain_number(text: pa.Array) -> pa.Array:
    """Without an exponent or trailing zeros, so that equal numbers have equal text."""
    return pc.replace_substring_regex(without_exponent(text), r"^(-?\d+)(?:\.0*|(\.\d*?[1-9])0*)$", r"\1\2")


def _resize_float(array: pa.Array, source: DataType, target: DataType) -> pa.Array:
    if is_text(array):
        return array
    resized = array.cast(arrow_type(target), safe=False)
    exact = pc.or_(pc.equal(resized.cast(array.type), array), pc.is_nan(array))
    if not exact.false_count:
        return resized
    return pc.if_else(exact, to_text(resized, target), pc.binary_join_element_wise("~", to_text(array, source), ""))


def _respell(text: pa.Array, source: Kind, target: Kind) -> pa.Array:
    """Where no zone is stated, a wall-clock reading and an instant meet in UTC."""
    if target is Kind.DECIMAL:
        return without_exponent(text)
    if target is Kind.INTEGER and source in (Kind.DECIMAL, Kind.FLOAT):
        return plain_number(text)
    if target is Kind.DATE:
        return pc.replace_substring_regex(text, _MIDNIGHT, r"\3")
    if target in (Kind.TIMESTAMP, Kind.INSTANT) and source is not target:
        text = pc.replace_substring_regex(text, r"^(\d+-\d\d-\d\d)( BC)?$", r"\1 00:00:00\2")
        zone = "+00:00" if target is Kind.INSTANT else ""
        return pc.replace_substring_regex(text, r"([ T][\d:.]+)(?:Z|\+00:00)?( BC)?$", rf"\1{zone}\2")
    return text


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
        array = self._replace_nul(convert(batch[source.name], source.type, target.type), source, target)
        for mask, reason in self._misfits(array, source, target):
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

    def _misfits(self, array: pa.Array, source: Column, target: Column) -> Iterator[Misfit]:
        if array.null_count and not target.nullable:
            yield array.is_null(), "NULL"
        yield from misfits(array, target.type, source.type)

    def _replace_nul(self, array: pa.Array, source: Column, target: Column) -> pa.Array:
        replacement = self._options.nul_replacement
        if replacement is None or Extra.NUL in target.type.extras or not is_text(array) or not holds_byte(array, 0):
            return array
        self.changed[source.name] += pc.match_substring(array, "\0").true_count
        return pc.replace_substring(array, "\0", replacement)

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
