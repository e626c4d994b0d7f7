"""Arrow arrays to JSON text, a column at a time."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.types import DataType, Kind
from tailrace.values import is_text, to_text
from tailrace.values.arrow import holds_byte
from tailrace.values.printing import rewrite

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_CONTROLS = {code: f"\\u{code:04x}" for code in range(0x20)}


def json_values(array: pa.Array, type: DataType) -> pa.Array:
    """NULL stays NULL. What a JSON number or array cannot say exactly, or a reader would round, is a string."""
    text = to_text(array, type)
    if type.kind in (Kind.BOOLEAN, Kind.INTEGER):
        return text
    if type.kind is Kind.FLOAT:
        return _quoted_where(text, "^(NaN|-?Infinity)$")
    if type.kind is Kind.ARRAY:
        return _quoted_where(text, r"^\{|^\[-?\d+:") if is_text(array) else text
    return json_strings(text)


def json_strings(text: pa.Array) -> pa.Array:
    for character, escaped in _ESCAPES.items():
        if holds_byte(text, ord(character)):
            text = pc.replace_substring(text, character, escaped)
    controls = pc.match_substring_regex(text, r"[\x00-\x1f]")
    text = rewrite(text, controls, lambda value: value.translate(_CONTROLS))
    return pc.binary_join_element_wise('"', text, '"', "")


def json_objects(names: Sequence[str], values: Sequence[pa.Array], end: str = "") -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, value in zip(names, values, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", value]
    return pc.binary_join_element_wise(*parts, "}" + end, "", null_handling="replace", null_replacement="null")


def _quoted_where(text: pa.Array, pattern: str) -> pa.Array:
    return rewrite(text, pc.match_substring_regex(text, pattern), json.dumps)
