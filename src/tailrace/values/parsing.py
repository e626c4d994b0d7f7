"""Text to Arrow arrays. A value that the Arrow type cannot hold exactly is never rounded: it stays text."""

import binascii
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.types import DataType, Kind
from tailrace.values.arrow import arrow_type, offsets_and_bytes, with_bytes
from tailrace.values.printing import rewrite, to_text

_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_ORDINARY = {
    Kind.BOOLEAN: r"(?i)true|false|0|1",
    Kind.INTEGER: r"-?\d+",
    Kind.FLOAT: rf"(?i){_NUMBER}|nan|[+-]?inf(inity)?",
    Kind.DECIMAL: _NUMBER,
    Kind.BINARY: r"\\x([0-9a-fA-F]{2})*",
    Kind.DATE: _DATE,
    Kind.TIME: _CLOCK,
    Kind.TIMESTAMP: rf"{_DATE}([ T]{_CLOCK})?",
    Kind.INSTANT: rf"{_DATE}[ T]{_CLOCK}{_ZONE}",
    Kind.ARRAY: r"(?s)\[.*\]",
}
_CLOCK_PARTS = re.compile(r"(\d:\d\d:\d\d)(?:\.(\d+))?(\+00(?::00)?)?")
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_DAY_MICROS = 86_400_000_000


def from_text(text: pa.Array, type: DataType) -> pa.Array:
    """What a reader emits: the typed array if it holds every value, else the text form of them all."""
    typed, rest = parse(text, type)
    return typed if rest is None else pc.coalesce(to_text(typed, type), rest)


def parse(text: pa.Array, type: DataType) -> tuple[pa.Array, pa.Array | None]:
    """The values that the Arrow type holds, with NULL for the rest; and the rest as text, if there is any."""
    if pa.types.is_string(arrow_type(type)):
        return text, None
    try:
        return _parse_all(text, type), None
    except (ValueError, OverflowError):
        pass
    plausible = pc.match_substring_regex(text, f"^(?:{_ORDINARY[type.kind]})$")
    candidates = pc.if_else(plausible, text, None).dictionary_encode()
    typed = _parse_what_fits(candidates.dictionary, type).take(candidates.indices)
    rest = pc.if_else(typed.is_null(), text, None)
    if type.kind in (Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT):
        rest = rewrite(rest, rest.is_valid(), lambda value: _CLOCK_PARTS.sub(_full_clock, value))
    return typed, rest


def _full_clock(match: re.Match[str]) -> str:
    return f"{match[1]}.{(match[2] or '').rstrip('0').ljust(6, '0')}{'+00:00' if match[3] else ''}"


def _parse_what_fits(text: pa.Array, type: DataType) -> pa.Array:
    try:
        return _parse_all(text, type)
    except (ValueError, OverflowError):
        if len(text) == 1:
            return pa.nulls(1, arrow_type(type))
    half = len(text) // 2
    return pa.concat_arrays([_parse_what_fits(text[:half], type), _parse_what_fits(text[half:], type)])


def _parse_all(text: pa.Array, type: DataType) -> pa.Array:
    """Raises ValueError, as Arrow does, unless every value fits."""
    target = arrow_type(type)
    match type.kind:
        case Kind.BINARY:
            _require(pc.starts_with(text, "\\x"))
            return from_hex(pc.binary_slice(text.cast(pa.binary()), 2, 2**31 - 1))
        case Kind.TIME:
            moment = pc.binary_join_element_wise("1970-01-01 ", text, "").cast(pa.timestamp("us"))
            _require(pc.match_substring(text, ":"))
            return moment.cast(pa.int64()).cast(target)
        case Kind.ARRAY:
            return pa.array([_items(value, type) for value in text.to_pylist()], target)
        case Kind.DATE | Kind.TIMESTAMP | Kind.INSTANT:
            typed = text.cast(target)
            require_ordinary_years(typed)
            return typed
        case Kind.DECIMAL | Kind.INTEGER if pa.types.is_decimal(target):
            # Arrow's parser wraps around on more digits than its 128 bits hold.
            if (pc.max(pc.binary_length(text)).as_py() or 0) > 38:
                _require(pc.less_equal(pc.count_substring_regex(pc.utf8_ltrim(text, "+-0."), r"\d"), 76))
                return text.cast(pa.decimal256(target.precision, target.scale)).cast(target)
    return text.cast(target)


def from_hex(digits: pa.Array) -> pa.Array:
    offsets, data = offsets_and_bytes(digits)
    if (offsets % 2).any():
        raise ValueError("an odd number of hex digits")
    return with_bytes(digits, pa.binary(), offsets // 2, binascii.unhexlify(data))


def require_ordinary_years(array: pa.Array) -> None:
    """Raises ValueError if a date or microsecond timestamp lies outside the years 1 to 9999."""
    per_day, integer = (1, pa.int32()) if pa.types.is_date32(array.type) else (_DAY_MICROS, pa.int64())
    ends = pc.min_max(array.view(integer)).as_py()
    if ends["min"] is not None and not _FIRST_DAY <= ends["min"] // per_day <= ends["max"] // per_day <= _LAST_DAY:
        raise ValueError("a year outside 1 to 9999")


def _require(condition: pa.Array) -> None:
    if condition.false_count:
        raise ValueError("not in the text form")


def _items(value: str | None, array: DataType) -> list[Any] | None:
    if value is None or array.element is None:
        return None
    items = json.loads(value)
    expected = {Kind.BOOLEAN: (bool,), Kind.INTEGER: (int,), Kind.FLOAT: (int, float, str)}.get(
        array.element.kind, (str,)
    )
    if not isinstance(items, list) or any(item is not None and type(item) not in expected for item in items):
        raise ValueError("not a flat JSON array of the element type")
    if array.element.kind is Kind.FLOAT:
        return [None if item is None else float(item) for item in json.loads(value, parse_int=float)]
    return items
