"""Logical types follow the stored values, and no value changes on its way in or out."""

import math
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace.connectors.sqlite.mixed import from_mixed_text, to_mixed_text
from tailrace.model.errors import TailraceError
from tailrace.model.tables import Column, Table, TableId
from tailrace.model.types import TEXT, DataType, Extra, Kind
from tailrace.testing import load_rows, rows_of, rows_written

FITTING = [
    ("INTEGER", [-(2**63), 2**63 - 1], "integer64"),
    ("SMALLINT", [-32768], "integer16"),
    ("BOOLEAN", [0, 1], "boolean"),
    ("REAL", [0.1, 7, 5e-324, -math.inf], "float64"),
    ("NUMERIC(10,2)", [0.99, 7, -99999999.99], "decimal(10,2)"),
    ("DECIMAL(38,10)", [1234567.89, 2**63 - 1], "decimal(38,10)"),
    ("NUMERIC", [1e-30, 1e300, 2**63 - 1], "decimal"),
    ("NUMERIC", [1e-30, 1e23, 0.1 + 0.2], "decimal"),
    ("DECIMAL_TEXT(20,2)", ["-0.10", "123456789012345678.90"], "decimal(20,2)"),
    ("NVARCHAR(3)", ["ééé", "a\0", ""], "string(3)"),
    ("TEXT", ["a\0b", "007"], "string"),
    ("BLOB", [b"", b"\0\xff"], "binary"),
    ("DATE", ["0001-01-01", "9999-12-31"], "date"),
    ("TIME", ["10:00:00", "23:59:59.250"], "time"),
    ("DATETIME", ["2030-01-31 10:00:00"], "timestamp"),
    ("DATETIME", ["2030-01-31T10:00:00", "2030-01-31T23:59:59.999900"], "timestamp"),
    ("DATETIME", ["2030-01-31 10:00:00.000", "2030-01-31 10:00:00.120"], "timestamp"),
    ("DATETIME", ["2030-01-31 10:00:00", "2030-01-31 10:00:00.5", "2030-01-31 10:00:00.25"], "timestamp"),
    ("DATETIME", ["2030-01-31 10:00:00.1234560"], "timestamp"),
    ("TIMESTAMPTZ", ["2030-01-31T10:00:00.000Z"], "instant"),
    ("UUID", ["123e4567-e89b-12d3-a456-426614174000"], "uuid"),
    ("JSON", ['{"a":  1}'], "json"),
]
WIDENED = [
    ("SMALLINT", [32768], "integer64"),
    ("BOOLEAN", [1, 7], "integer64"),
    ("INTEGER", [1, 1.5], "decimal"),
    ("INTEGER", ["n/a"], "string"),
    ("INTEGER", [1, "", math.inf], "string"),
    ("NUMERIC(4,2)", [100], "decimal"),
    ("NUMERIC(10,2)", [0.1 + 0.2], "decimal"),
    ("DECIMAL_TEXT(5,2)", ["1.5"], "string"),
    ("VARCHAR(3)", ["abcd"], "string"),
    ("VARCHAR(3)", ["a\0bcd"], "string"),
    ("TEXT", [b"\xff"], "binary"),
    ("DATETIME", [1_900_000_000], "integer64"),
    ("DATETIME", ["2030-01-31"], "date"),
    ("DATETIME", ["2030-01-31 10:00:00+00:00"], "instant"),
    ("DATETIME", ["2030-01-31 10:00:00", "2030-01-31T10:00:00"], "string"),
    ("DATETIME", ["2030-01-31 10:00:00", "2030-01-31"], "string"),
    ("DATETIME", ["2030-01-31 10:00:00+02:00"], "string"),
    ("DATETIME", ["2030-01-31 10:00:00.1234567"], "string"),
    ("DATETIME", ["2030-01-31 24:00:00"], "string"),
    ("DATE", ["2031-02-31"], "string"),
    ("DATE", ["0000-01-01"], "string"),
    ("TIME", ["24:00:00"], "string"),
    ("JSON", ["{oops"], "string"),
    ("", [1], "integer64"),
    ("", [-0.0, 1.0], "float64"),
    ("", [1, 1.0, "1", "1.0", b"1", "x'31'", "'1'", "a\0", -0.0], "string"),
]


@pytest.mark.parametrize(("declared", "values", "logical"), FITTING + WIDENED, ids=str)
def test_types_fit_the_values_and_a_copy_stores_the_same(origin, target, declared, values, logical):
    origin.execute(f"CREATE TABLE t (v {declared})").insert("t", [(value,) for value in [*values, None]])
    table = origin.table()
    assert str(table.columns[0].type) == logical
    assert bool(table.notes) == ((declared, values, logical) in WIDENED)
    for _creating_then_reusing in range(2):
        origin.copy_to(target, data_save_mode="DROP_DATA")
        assert target.stored("t") == origin.stored("t")
    assert target.declared("t") == {"v": declared}


def test_mixed_values_read_as_documented(origin):
    origin.execute("CREATE TABLE t (v); INSERT INTO t VALUES (7), (7.0), ('7'), (x'07'), ('seven')")
    assert rows_of(origin.source(), origin.table()) == Counter([("7",), ("7.0",), ("'7'",), ("x'07'",), ("seven",)])


@given(st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False) | st.binary() | st.text("x'01.e+-inf\n"))
def test_the_mixed_text_form_is_exact(value):
    assert repr(from_mixed_text(to_mixed_text(value))) == repr(value)


@pytest.mark.parametrize(
    ("declared", "late"),
    [
        ("INTEGER", 1.5),
        ("SMALLINT", 40_000),
        ("BOOLEAN", 7),
        ("REAL", "x"),
        ("NUMERIC(4,2)", 0.125),
        ("NUMERIC", math.inf),
        ("VARCHAR(2)", "abc"),
        ("TEXT", b"x"),
        ("DATETIME", "2030-01-31T10:00:00"),
    ],
)
def test_a_value_that_no_longer_fits_stops_the_read(origin, declared, late):
    table = origin.execute(f"CREATE TABLE t (v {declared})").table()
    origin.insert("t", [(late,)])
    with pytest.raises(TailraceError, match=r"t\.v has changed"):
        rows_of(origin.source(), table)


def test_a_dropped_column_is_not_read_as_its_own_name(origin):
    table = origin.execute("CREATE TABLE t (a TEXT, b TEXT); INSERT INTO t VALUES ('x', 'y')").table()
    origin.execute("ALTER TABLE t DROP COLUMN b")
    with pytest.raises(TailraceError, match="no such column"):
        rows_of(origin.source(), table)


def test_invalid_utf8_names_the_column_and_hides_the_value(origin):
    origin.execute("CREATE TABLE t (note TEXT); INSERT INTO t VALUES ('private' || CAST(x'ff' AS TEXT))")
    with pytest.raises(TailraceError, match="read t: the column note holds text that is not valid UTF-8") as error:
        rows_of(origin.source(), origin.table())
    assert "private" not in str(error.value)


def foreign(type):
    return Table(TableId("t"), (Column("v", replace(type, extras=frozenset(Extra))),), dialect="other")


def decimal(precision=None, scale=None):
    return DataType(Kind.DECIMAL, precision=precision, scale=scale)


FLOAT = DataType(Kind.FLOAT, bits=64)
INTEGERS = DataType(Kind.ARRAY, element=DataType(Kind.INTEGER, bits=32))


@pytest.mark.parametrize(
    ("type", "text", "declared", "stored"),
    [
        (DataType(Kind.INTEGER, bits=8, unsigned=True), "255", "SMALLINT", 255),
        (DataType(Kind.INTEGER, bits=32, unsigned=True), "4294967295", "INTEGER", 4294967295),
        (DataType(Kind.INTEGER, bits=64, unsigned=True), str(2**64 - 1), "DECIMAL_TEXT(20,0)", str(2**64 - 1)),
        (decimal(15, 2), "9999999999999.99", "NUMERIC(15,2)", 9999999999999.99),
        (decimal(65, 30), "1." + "0" * 29 + "1", "DECIMAL_TEXT(65,30)", "1." + "0" * 29 + "1"),
        (decimal(), "1" * 50, "DECIMAL_TEXT", "1" * 50),
        (DataType(Kind.FLOAT, bits=32), "1234567.5", "REAL", 1234567.5),
        (FLOAT, "-Infinity", "REAL", -math.inf),
        (DataType(Kind.STRING, length=3), "007", "VARCHAR(3)", "007"),
        (DataType(Kind.JSON), "1.10", "JSON_TEXT", "1.10"),
        (INTEGERS, "[1,null]", "JSON_TEXT", "[1,null]"),
        (DataType(Kind.INSTANT), "2030-01-31 10:00:00.000000+00:00", "TIMESTAMPTZ", "2030-01-31 10:00:00+00:00"),
    ],
    ids=str,
)
def test_other_stores_get_the_nearest_exact_type(target, type, text, declared, stored):
    load_rows(target.sink(), foreign(type), [(text,)])
    assert (target.declared("t"), target.stored("t")) == ({"v": declared}, Counter([repr((stored,))]))
    assert not target.table().notes
    assert rows_written(target.sink(), foreign(type)) == Counter([(text,)])


@pytest.mark.parametrize(
    ("type", "text"),
    [
        (FLOAT, "NaN"),
        (FLOAT, "-0"),
        (decimal(), "NaN"),
        (decimal(5, 2), "NaN"),
        (DataType(Kind.DATE), "0044-03-15 BC"),
        (DataType(Kind.TIMESTAMP), "infinity"),
        (DataType(Kind.TIME), "24:00:00.000000"),
        (INTEGERS, "{{1},{2}}"),
    ],
    ids=str,
)
def test_what_sqlite_would_change_is_refused_or_kept_as_text(target, type, text):
    with pytest.raises(TailraceError, match=r"in t\.v, which the target column"):
        load_rows(target.sink(), foreign(type), [(text,)])
    load_rows(target.sink(text_columns="t.v", schema_save_mode="RECREATE_SCHEMA"), foreign(type), [(text,)])
    assert target.query("SELECT v FROM t") == [(text,)]


@pytest.mark.parametrize(
    ("declared", "type", "text", "stored"),
    [
        ("DECIMAL(30,10)", decimal(), "12345678901234567", 12345678901234567),
        ("DECIMAL(30,10)", decimal(), "1234567.89", 1234567.89),
        ("DECIMAL(30,10)", decimal(), "12345678901234567.5", None),
        ("REAL", DataType(Kind.INTEGER, bits=64), str(2**53 + 1), None),
        ("STRING", TEXT, "abc", "abc"),
        ("STRING", TEXT, " 007", None),
        ("JSON", DataType(Kind.JSON), "1.10", None),
        ("", DataType(Kind.BINARY), "\\x00", b"\0"),
        ("", decimal(), "0.10", "0.10"),
    ],
    ids=str,
)
def test_an_existing_column_stores_a_value_exactly_or_not_at_all(target, declared, type, text, stored):
    target.execute(f"CREATE TABLE t (v {declared})")
    if stored is None:
        with pytest.raises(TailraceError, match=r"t\.v"):
            load_rows(target.sink(), foreign(type), [(text,)])
    else:
        load_rows(target.sink(), foreign(type), [(text,)])
    assert target.query("SELECT v FROM t") == ([] if stored is None else [(stored,)])
