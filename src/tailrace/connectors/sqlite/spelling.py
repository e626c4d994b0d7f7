"""SQLite keeps times as text. A column's one way of spelling them lets a copy write the very same text."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.tables import Column
from tailrace.model.types import DataType, Kind
from tailrace.values import parse, to_text

TEMPORAL = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT)

_ZONE = re.compile(r"(Z|\+[\d:]+)?$")
_DATE_LENGTH = len("2000-01-01")
_LIKELIEST_DIGITS_FIRST = (6, 3, 0, 1, 2, 4, 5, 7, 8, 9)


@dataclass(frozen=True)
class Spelling:
    """The defaults sort as text, and agree with SQLite's CURRENT_TIMESTAMP and with Python's isoformat."""

    separator: str = " "
    digits: int = 6
    """A fraction is padded to this many digits, and never cut."""
    pads_whole_seconds: bool = False
    zone: str = "+00:00"

    @classmethod
    def of(cls, column: Column) -> Self:
        return cls(**column.details.get("spelling", {}))

    def spell(self, array: pa.Array, type: DataType) -> pa.Array:
        text = to_text(array, type)
        if type.kind is Kind.DATE:
            return text
        point = len("00:00:00") if type.kind is Kind.TIME else len("2000-01-01 00:00:00")
        seconds = pc.utf8_slice_codeunits(text, 0, point)
        if self.separator != " ":
            seconds = pc.replace_substring(seconds, " ", self.separator)
        significant = pc.ascii_rtrim(pc.utf8_slice_codeunits(text, point + 1, point + 7), "0")
        fraction = pc.binary_join_element_wise(".", pc.ascii_rpad(significant, self.digits, "0"), "")
        if not self.pads_whole_seconds:
            fraction = pc.if_else(pc.equal(significant, ""), "", fraction)
        return pc.binary_join_element_wise(seconds, fraction, self.zone if type.kind is Kind.INSTANT else "", "")

    def read(self, text: pa.Array, type: DataType) -> pa.Array | None:
        """None unless spelling the values gives this text again."""
        typed, rest = parse(text, type)
        return typed if rest is None and self.spell(typed, type).equals(text) else None


def recognise(samples: list[str], declared: Kind) -> tuple[DataType, Spelling] | None:
    """The type and the spelling that all the samples share."""
    first, text = samples[0], pa.array(samples)
    zone = next(_ZONE.finditer(first))[0]
    separator = first[_DATE_LENGTH : _DATE_LENGTH + 1]
    if declared is Kind.TIME:
        type, separator = DataType(Kind.TIME), ""
    else:
        type = DataType(Kind.INSTANT if zone else Kind.TIMESTAMP if separator else Kind.DATE)
    for pads, digits in product((False, True), _LIKELIEST_DIGITS_FIRST):
        spelling = Spelling(separator or " ", digits, pads, zone)
        if spelling.read(text, type) is not None:
            return type, spelling
    return None
