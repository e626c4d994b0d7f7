"""Splits hold each row once, and a cursor skips none."""

import math
from collections import Counter
from contextlib import closing

import pytest

from tailrace.model.errors import TailraceError
from tailrace.model.work import BATCH_BYTES, CursorRange, SplitRequest
from tailrace.testing import rows_in, rows_of


def split_up(file, rows, cursor=None, **options):
    """The last column's values in each split."""
    with closing(file.source(**options)) as source:
        (table,) = source.discover().tables
        splits = source.split(table, SplitRequest(rows, cursor=cursor)).splits
        return [[int(row[-1]) for row in rows_in(source.read(table, split), table).elements()] for split in splits]


def numbered(file, definition, keys):
    rows = [(*key, number) if isinstance(key, tuple) else (key, number) for number, key in enumerate(keys)]
    return file.execute(definition).insert("t", rows)


NEIGHBOURING_FLOATS = [1e-300 + step * math.ulp(1e-300) for step in range(8)]
WORDS = ["ant", "Bee", "cow", "Éel", "Yak", "it's", "10", "9", "", "Z"]


@pytest.mark.parametrize(
    ("definition", "keys"),
    [
        ("CREATE TABLE t (k INTEGER PRIMARY KEY, n)", [-(2**63), *range(20), 2**63 - 1]),
        ("CREATE TABLE t (a, b, n, PRIMARY KEY (a, b)) WITHOUT ROWID", [(1, b) for b in range(20)] + [(2, 0)]),
        ("CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, n)", WORDS),
        ("CREATE TABLE t (k TEXT, n, PRIMARY KEY (k COLLATE NOCASE DESC))", WORDS),
        ("PRAGMA encoding = 'UTF-16be'; CREATE TABLE t (k VARCHAR(4) PRIMARY KEY, n)", WORDS),
        ("CREATE TABLE t (a TEXT, b, n, PRIMARY KEY (a, b))", [(f"a\0{b}", -b) for b in range(9)]),
        ("CREATE TABLE t (a REAL, b, n, PRIMARY KEY (a, b))", [(a, -b) for b, a in enumerate(NEIGHBOURING_FLOATS)]),
        ("CREATE TABLE t (k PRIMARY KEY, n)", [1, 1.5, 20, math.inf, -math.inf, b"", b"\0", b"1", *WORDS]),
        ("CREATE TABLE t (k TEXT PRIMARY KEY, n)", [None] * 5 + WORDS),
        ("CREATE TABLE t (a, b, n, PRIMARY KEY (a, b))", [(1, None), (1, None), (None, 1), (1, 1), (2, None)]),
        ("CREATE TABLE t (rowid, n)", [1] * 9),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_key_gives_even_splits(origin, target, definition, keys):
    splits = split_up(numbered(origin, definition, keys), 2)
    assert sorted(n for split in splits for n in split) == list(range(len(keys)))
    assert set(map(len, splits)) <= {1, 2}
    origin.copy_to(target)
    assert target.stored("t") == origin.stored("t")


@pytest.mark.parametrize("values", [[None, 5, 9, 7], [None] * 3])
def test_a_nullable_partition_column_loses_no_row(origin, values):
    numbered(origin, "CREATE TABLE t (v INTEGER, n)", values)
    bounds = {"partition_lower_bound": 6, "partition_upper_bound": 8}
    splits = split_up(origin, 1, table_path="main.T", partition_column="v", **bounds)
    assert sorted(n for split in splits for n in split) == list(range(len(values)))


def test_views_queries_and_filters(origin):
    numbered(origin, "CREATE TABLE t (v TEXT, n); CREATE VIEW odd AS SELECT * FROM t WHERE n % 2", "abcd")
    assert split_up(origin, 1, table_path="odd") == [[1, 3]]
    assert split_up(origin, 1, where_condition="where v > 'b'") == [[2, 3]]
    assert split_up(origin, 1, query="SELECT v, n * 2 AS twice FROM t WHERE v < 'c' -- note") == [[0, 2]]
    with pytest.raises(TailraceError, match="repeats a column name"):
        origin.table(query="SELECT n, n FROM t")


def test_a_key_with_the_applications_own_collation(origin, target):
    with origin.connect() as connection:
        connection.create_collation("backwards", lambda a, b: (a < b) - (a > b))
        connection.execute("CREATE TABLE t (k TEXT COLLATE backwards PRIMARY KEY, n)")
        connection.execute("INSERT INTO t VALUES ('a', 0), ('b', 1), ('c', 2)")
    assert "collations" in origin.copy_to(target, split_rows=1)
    assert target.stored("t") == origin.stored("t")


@pytest.mark.parametrize(
    ("before", "after", "options", "unchanged"),
    [
        ("", "INSERT INTO t VALUES ('new', 99); CREATE TABLE other (a)", {}, True),
        ("DELETE FROM t WHERE n = 1", "VACUUM", {}, False),
        ("", "DELETE FROM t WHERE n = 1; VACUUM; INSERT INTO t VALUES ('new', 99)", {}, False),
        ("", "", {"table_path": "t", "partition_column": "n"}, True),
        ("", "UPDATE t SET n = 5 - n", {"table_path": "t", "partition_column": "n"}, False),
    ],
)
def test_the_stamp_notices_rows_that_move(origin, before, after, options, unchanged):
    numbered(origin, "CREATE TABLE t (v TEXT, n)", "abcdef").execute(before)
    with closing(origin.source(**options)) as source:
        (table,) = source.discover().tables
        stamp = source.split(table, SplitRequest(2)).stamp
        origin.execute(after)
        assert source.unchanged(table, stamp) == unchanged


def test_batches_are_cut_by_bytes(origin):
    numbered(origin, "CREATE TABLE t (v BLOB, n)", [b""] * 100 + [bytes(BATCH_BYTES // 2)] * 24)
    with closing(origin.source()) as source:
        (table,) = source.discover().tables
        (split,) = source.split(table, SplitRequest(1000)).splits
        sizes = [batch.nbytes for batch in source.read(table, split)]
    assert len(sizes) > 5 and max(sizes[1:]) < 2 * BATCH_BYTES


def test_an_empty_table_is_created(origin, target):
    origin.execute("CREATE TABLE t (v)").copy_to(target)
    assert rows_of(target.source(), target.table()) == Counter()


@pytest.mark.parametrize("appending", [False, True])
@pytest.mark.parametrize(
    ("declared", "old", "new"),
    [
        ("DATETIME", ["2020-01-31 09:00:00", "2020-01-31 10:00:00"], ["2020-01-31 10:00:00.000001"]),
        ("DATETIME", ["2020-01-31T09:00:00", "2020-01-31T10:00:00"], ["2020-01-31 11:00:00", "2020-01-31T10:00:00.5"]),
        ("DATETIME", ["2020-01-31T10:00:00Z", "2020-01-31T10:00:00.5Z"], ["2020-01-31 09:30:00-01:00"]),
        ("TEXT", ["2020-01-31T09:00:00", "2020-01-31 10:00:00"], ["2020-01-31 10:00:01"]),
        ("TIME", ["09:00:00", "10:00:00"], ["10:00:00.5"]),
        ("REAL", NEIGHBOURING_FLOATS[:2], NEIGHBOURING_FLOATS[2:]),
        ("NUMERIC(10,2)", [0.28, 0.29], [0.3, 1]),
        ("DECIMAL_TEXT(20,0)", ["9", "80"], ["100", "81"]),
        ("INTEGER", [2**62, 2**62 + 1], [2**62 + 2]),
    ],
    ids=str,
)
def test_a_cursor_skips_no_row(origin, declared, old, new, appending):
    def highest():
        with closing(origin.source()) as source:
            return source.cursor_mark(origin.table(), "v").highest

    numbered(origin, f"CREATE TABLE t (v {declared}, n)", old)
    after = highest()
    origin.insert("t", [(value, 2 + number) for number, value in enumerate(new)])
    (read,) = split_up(origin, 100, CursorRange("v", after, highest() if appending else None))
    assert read == list(range(2 if appending else 1, 2 + len(new)))


def test_a_cursor_over_mixed_values_is_refused(origin):
    numbered(origin, "CREATE TABLE t (v DATETIME, n)", [1_900_000_000, "2030-01-31 10:00:00"])
    with closing(origin.source()) as source, pytest.raises(TailraceError, match=r"t\.v mixes"):
        source.cursor_mark(origin.table(), "v")
