"""Text forms, judged by Python's own decimal, datetime, float and json."""

import json
import struct
from datetime import UTC
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.model.types import DataType, Kind
from tailrace.values import arrow_type, from_text, is_text, parse, to_text
from tailrace.values.parsing import from_hex

INT8, INT64 = DataType(Kind.INTEGER, bits=8), DataType(Kind.INTEGER, bits=64)
UINT64 = DataType(Kind.INTEGER, bits=64, unsigned=True)
FLOAT32, FLOAT64 = DataType(Kind.FLOAT, bits=32), DataType(Kind.FLOAT, bits=64)
BOOLEAN, BINARY, STRING = DataType(Kind.BOOLEAN), DataType(Kind.BINARY), DataType(Kind.STRING)
DATE, TIME, TIMESTAMP, INSTANT = map(DataType, (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT))


def decimal(precision, scale):
    return DataType(Kind.DECIMAL, precision=precision, scale=scale)


def array_of(element):
    return DataType(Kind.ARRAY, element=element)


def texts(*values):
    return pa.array(values, pa.string())


NOT_HELD = [
    (BOOLEAN, ["7", "t", ""]),
    (INT8, ["0x1F", "0XFF", "128", "1.5", " 1", ""]),
    (UINT64, ["0x1F", "1.5", "1e2", "1" + "0" * 20, str(2**128 + 1)]),
    (FLOAT64, ["1e400", "-1e400", "1e-400", "nan(1)", "1,5"]),
    (FLOAT32, ["1e39", "1e-50"]),
    (decimal(5, 2), ["1.234", "1000", "1e3", "1e0x1", "0." + "0" * 50 + "1", "NaN", "Infinity", ".", ""]),
    (decimal(38, 10), ["4" + "0" * 28, "35e27", str(2**128), str(2**256), "1e99999"]),
    (BINARY, ["00ff", "\\x0", "\\xzz", "\\x00 f"]),
    (DATE, ["0000-01-01", "0000-00-00", "2031-02-31", "0044-03-15 BC", "12000-01-01", "infinity"]),
    (TIME, ["24:00:00.000000", "-838:59:59.000000", "10:00:00.1234567", "23:59:60.000000", "10", "10:00:00+01"]),
    (TIMESTAMP, ["2030-01-01 24:00:00.000000", "2030-01-01 10:00:00.1234567", "2030-01-01 10:00:00+01"]),
    (INSTANT, ["0001-01-01 00:00:00+01", "1800-01-01 10:00:00+00:19:32", "2030-01-01 10:00:00.000000"]),
    (array_of(INT8), ["[128]", "[1.5]", '["1"]', "[true]", "[[1]]", "{{1},{2}}", "[0:0]={1}", "1"]),
    (array_of(FLOAT32), ["[1e39]", '["1.5"]']),
    (array_of(STRING), ["[1]", '["\\ud800"]']),
]


@pytest.mark.parametrize(("type", "text"), [(type, text) for type, values in NOT_HELD for text in values], ids=str)
def test_what_arrow_cannot_hold_stays_text(type, text):
    assert from_text(texts(text, None), type).to_pylist() == [text, None]


@pytest.mark.parametrize(
    ("type", "spelled", "form"),
    [
        (BOOLEAN, "TRUE", "true"),
        (INT8, "-007", "-7"),
        (UINT64, "18446744073709551615", "18446744073709551615"),
        (FLOAT64, "-inf", "-Infinity"),
        (FLOAT64, "-nan", "NaN"),
        (FLOAT64, "-0.0000e5", "-0"),
        (decimal(5, 2), "1.5e1", "15.00"),
        (decimal(5, 2), "1." + "0" * 90, "1.00"),
        (decimal(38, 38), "-." + "9" * 38, "-0." + "9" * 38),
        (decimal(30, 20), "0", "0." + "0" * 20),
        (BINARY, "\\x00FF", "\\x00ff"),
        (TIME, "10:00", "10:00:00.000000"),
        (TIME, "24:00:00", "24:00:00.000000"),
        (TIME, "-01:02:03.5", "-01:02:03.500000"),
        (TIMESTAMP, "2030-01-01T10", "2030-01-01 10:00:00.000000"),
        (TIMESTAMP, "2030-01-01 10:00:00.123456000", "2030-01-01 10:00:00.123456"),
        (TIMESTAMP, "0000-00-00 00:00:00", "0000-00-00 00:00:00.000000"),
        (INSTANT, "2030-01-01 10:00:00.1234560-00:30", "2030-01-01 10:30:00.123456+00:00"),
        (INSTANT, "0044-03-15 10:00:00+00 BC", "0044-03-15 10:00:00.000000+00:00 BC"),
        (array_of(FLOAT32), '[0.1, -0.0, null, "NaN"]', '[0.1,-0,null,"NaN"]'),
        (array_of(UINT64), "[18446744073709551615]", "[18446744073709551615]"),
    ],
    ids=str,
)
@pytest.mark.parametrize("neighbour", [None, "odd"])
def test_other_spellings_give_the_text_form(type, spelled, form, neighbour):
    assert to_text(from_text(texts(spelled, neighbour), type), type).to_pylist() == [form, neighbour]


def test_needless_zeros_do_not_make_a_batch_text():
    assert not is_text(from_text(texts("2030-01-01 10:00:00.123456000"), TIMESTAMP))


def test_bytes_under_a_null_are_ignored():
    hidden = pc.if_else(pa.array([True, False]), texts("00", "0xz"), None)
    assert from_hex(hidden).to_pylist() == [b"\0", None]
    assert from_text(hidden, INT8).to_pylist() == [0, None]


def _bits(value):
    return struct.pack("d", value) if isinstance(value, float) and value == value else repr(value)


VALUES = [
    (BOOLEAN, st.booleans(), lambda text: text == "true"),
    (INT64, st.integers(-(2**63), 2**63 - 1), int),
    (UINT64, st.integers(0, 2**64 - 1).map(Decimal), Decimal),
    (FLOAT64, st.floats(), float),
    (FLOAT32, st.floats(width=32), lambda text: struct.unpack("f", struct.pack("f", float(text)))[0]),
    (decimal(38, 20), st.integers(1 - 10**38, 10**38 - 1).map(lambda n: Decimal(f"{n}e-20")), Decimal),
    (BINARY, st.binary(), lambda text: bytes.fromhex(text[2:])),
    (array_of(STRING), st.lists(st.none() | st.text(), max_size=3), json.loads),
    (array_of(INT8), st.lists(st.none() | st.integers(-128, 127), max_size=3), json.loads),
    (array_of(BOOLEAN), st.lists(st.none() | st.booleans(), max_size=3), json.loads),
]


@pytest.mark.parametrize(("type", "values", "read"), VALUES, ids=[str(case[0]) for case in VALUES])
@given(data=st.data(), skipped=st.integers(0, 9))
def test_values_survive_their_text_form(type, values, read, data, skipped):
    stored = data.draw(st.lists(st.none() | values, max_size=12))
    text = to_text(pa.array(stored, arrow_type(type))[skipped:], type)
    expected = list(map(_bits, stored[skipped:]))
    assert [_bits(value and read(value)) for value in text.to_pylist()] == expected
    sliced = pa.concat_arrays([texts(None, "odd", None), text])[3:]
    assert list(map(_bits, from_text(sliced, type).to_pylist())) == expected


@given(st.datetimes())
def test_moments_are_spelled_as_python_spells_them(moment):
    instant = moment.replace(tzinfo=UTC)
    for type, value, form in [
        (DATE, moment.date(), moment.date().isoformat()),
        (TIME, moment.time(), moment.time().isoformat("microseconds")),
        (TIMESTAMP, moment, moment.isoformat(" ", "microseconds")),
        (INSTANT, instant, instant.isoformat(" ", "microseconds")),
    ]:
        array = pa.array([value], arrow_type(type))
        assert to_text(array, type).to_pylist() == [form]
        assert from_text(texts(form), type) == array


@given(st.lists(st.tuples(st.integers(-(10**45), 10**45), st.integers(-45, 45)), max_size=8), st.integers(0, 38))
def test_a_decimal_parses_exactly_when_it_fits(pairs, scale):
    numbers = [Decimal(f"{digits}e{exponent}") for digits, exponent in pairs]
    typed, _ = parse(texts(*(format(number, "f") for number in numbers)), decimal(38, scale))
    for number, parsed in zip(numbers, typed.to_pylist(), strict=True):
        numerator, denominator = number.as_integer_ratio()
        units, remainder = divmod(numerator * 10**scale, denominator)
        assert parsed == (number if not remainder and abs(units) < 10**38 else None)
