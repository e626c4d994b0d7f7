"""Arrow arrays to their text form."""

import binascii
import json
from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.types import DataType, Kind
from tailrace.values.arrow import holds_letter, is_text, matches, offsets_and_bytes, with_bytes, with_items

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)"


def to_text(array: pa.Array, type: DataType) -> pa.Array:
    if is_text(array):
        return array
    match type.kind:
        case Kind.BINARY:
            return pc.binary_join_element_wise("\\x", to_hex(array), "")
        case Kind.FLOAT:
            return _float_text(array)
        case Kind.DECIMAL:
            return without_exponent(array.cast(pa.string()))
        case Kind.INSTANT:
            return pc.binary_join_element_wise(array.cast(pa.timestamp("us")).cast(pa.string()), "+00:00", "")
        case Kind.ARRAY if type.element:
            return _json_arrays(array, type.element)
    return array.cast(pa.string())


def to_hex(array: pa.Array) -> pa.Array:
    offsets, data = offsets_and_bytes(array)
    return with_bytes(array, pa.string(), offsets * 2, binascii.hexlify(data))


def without_exponent(text: pa.Array) -> pa.Array:
    """Arrow prints a decimal below a millionth with an exponent."""
    if not holds_letter(text, "e"):
        return text
    exponents = matches(text, rf"{NUMBER}[eE][+-]?\d{{1,4}}")
    return rewrite(text, exponents, lambda value: format(Decimal(value), "f"))


def rewrite(text: pa.Array, mask: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """The slow path: changes the masked values in Python, each distinct one once."""
    mask = pc.fill_null(mask, False)
    if not mask.true_count:
        return text
    chosen = text.filter(mask).dictionary_encode()
    changed = pa.array([change(value) for value in chosen.dictionary.to_pylist()], pa.string())
    return pc.replace_with_mask(text, mask, changed.take(chosen.indices))


def _float_text(array: pa.Array) -> pa.Array:
    special = pc.invert(pc.is_finite(array))
    return rewrite(array.cast(pa.string()), special, lambda value: json.dumps(float(value)))


def _json_arrays(lists: pa.Array, element: DataType) -> pa.Array:
    items = lists.flatten()
    text = to_text(items, element)
    if is_text(items):
        escaped = pc.match_substring_regex(text, r'["\\\x00-\x1f]')
        text = rewrite(text, escaped, lambda value: json.dumps(value, ensure_ascii=False)[1:-1])
        text = pc.binary_join_element_wise('"', text, '"', "")
    elif element.kind is Kind.FLOAT:
        # JSON has no NaN or Infinity, so they are quoted.
        text = rewrite(text, pc.invert(pc.is_finite(items)), json.dumps)
    joined = pc.binary_join(with_items(lists, pc.fill_null(text, "null")), ",")
    return pc.binary_join_element_wise("[", joined, "]", "")
