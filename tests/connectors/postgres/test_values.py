from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace import TailraceError
from tests.postgres_types import VALUES
from tests.support import contents, texts

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("\\\t\n\rN.\ufeff"))
ROWS = st.lists(
    st.tuples(
        *(
            st.none() | values
            for values in (
                TEXT,
                st.decimals("-99999999999.99999", "99999999999.99999", places=5),
                st.floats(),
                st.datetimes(),
                st.dates(),
                st.times(),
                st.binary(),
                st.booleans(),
            )
        )
    ),
    min_size=1,
    max_size=20,
)


@pytest.fixture
def pair(postgres):
    return postgres(), postgres()


@given(rows=ROWS)
def test_generated_values_survive_decoding_and_binary_encoding(pair, copy, rows):
    source, target = pair
    source.execute(
        "CREATE TABLE IF NOT EXISTS t "
        "(a text, b numeric(16,5), c float8, d timestamp, e date, f time, g bytea, h bool);"
        f"TRUNCATE t; INSERT INTO t VALUES {', '.join(['%s'] * len(rows))}",
        rows,
    )

    copy(source, target, data_save_mode="DROP_DATA")

    assert texts(target, "t") == texts(source, "t")


@pytest.mark.parametrize("value", VALUES["text"])
def test_a_single_text_value_keeps_even_a_leading_byte_order_mark(pair, copy, value):
    source, target = pair
    source.execute("CREATE TABLE t AS SELECT %s::text AS v", [value])

    copy(source, target)

    assert contents(target, "t") == Counter([(value,)])


@pytest.mark.parametrize(
    ("source_type", "value", "target_type"),
    [
        ("numeric(5,2)", "1.25", "numeric(5,1)"),
        ("numeric", "1e-30", "numeric(38,18)"),
        ("numeric", "1.5", "integer"),
        ("bigint", "2147483648", "integer"),
        ("bigint", "9007199254740993", "double precision"),
        ("double precision", "0.1", "real"),
        ("integer", "7", "boolean"),
        ("text", "abc   ", "varchar(3)"),
        ("text", "a ", "char(3)"),
        ("timestamp", "2030-01-01 00:00:00.5", "timestamp(0)"),
        ("timestamp", "2030-01-01 12:00:00", "date"),
        ("numeric", "0.001", "money"),
    ],
)
def test_val_6_an_existing_narrower_column_refuses_instead_of_rounding(pair, copy, source_type, value, target_type):
    source, target = pair
    source.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, v {source_type}); INSERT INTO t VALUES (1, NULL), (2, %s)", [value]
    )
    target.execute(f"CREATE TABLE t (id int PRIMARY KEY, v {target_type})")

    with pytest.raises(TailraceError, match=r"id = '2' .* in t\.v"):
        copy(source, target)

    assert not contents(target, "t")


def test_an_existing_wider_column_takes_the_values(pair, copy):
    source, target = pair
    source.execute("CREATE TABLE t AS SELECT 1::smallint AS a, 1.5::numeric(2,1) AS b, true AS c, 4 AS twice")
    target.execute(
        "CREATE TABLE t (c integer, \"B\" numeric(9,3), a bigint, extra text DEFAULT 'x', "
        "twice int GENERATED ALWAYS AS (a * 4) STORED)"
    )

    copy(source, target)

    assert contents(target, "t") == Counter([(1, Decimal("1.5"), 1, "x", 4)])


def test_all_mismatches_with_an_existing_table_are_refused_before_any_write(pair, copy):
    source, target = pair
    source.execute("CREATE TABLE fine AS SELECT 1 AS a; CREATE TABLE t (a date, b int)")
    target.execute("CREATE TABLE t (a integer, needed int NOT NULL)")

    with pytest.raises(TailraceError, match=r"(?s)has no column b.*t\.needed needs a value.*t\.a is date"):
        copy(source, target)

    assert target.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("t",)]


def test_a_trigger_that_skips_rows_fails_the_write(pair, copy):
    source, target = pair
    source.execute("CREATE TABLE t AS SELECT 1 AS a")
    target.execute(
        "CREATE TABLE t (a int); CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
        "CREATE TRIGGER skipping BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION skip()"
    )

    with pytest.raises(TailraceError, match="stored 0 of 1 rows"):
        copy(source, target)
