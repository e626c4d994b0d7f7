"""The exact text form of a column that mixes storage classes.

Integers are ``7``, reals ``7.0``, blobs ``x'00ff'``. Text is itself, but goes between single quotes if it would read
as one of those or is between single quotes already.
"""

import re

from tailrace.connectors.sqlite.syntax import Stored, literal

_FORMS = re.compile(
    r"(?P<integer>0|-?[1-9]\d{0,18})|(?P<real>-?(?:\d+(?:\.\d+)?(?:e[+-]\d+)?|inf))"
    r"|x'(?P<blob>(?:[0-9a-f]{2})*)'|'(?P<text>.*)'",
    re.DOTALL | re.ASCII,
)


def to_mixed_text(value: Stored) -> str | None:
    if isinstance(value, str):
        return value if from_mixed_text(value) == value else f"'{value}'"
    if isinstance(value, bytes):
        return literal(value)
    return None if value is None else repr(value)


def from_mixed_text(text: str | None) -> Stored:
    match = _FORMS.fullmatch(text or "")
    if match is None:
        return text
    if match["integer"] and -(2**63) <= int(match[0]) < 2**63:
        return int(match[0])
    if match["real"] and repr(float(match[0])) == text:
        return float(match[0])
    if match["blob"] is not None:
        return bytes.fromhex(match["blob"])
    return text if match["text"] is None else match["text"]
