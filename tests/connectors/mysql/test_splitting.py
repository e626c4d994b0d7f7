"""Splits, cursors and checksums."""

from collections import Counter
from contextlib import closing

import pytest

from tailrace.model.abilities import Bucketing
from tailrace.model.work import CursorRange, SplitRequest
from tailrace.testing import rows_in
from tests.connectors.mysql.support import copy, holding, source
from tests.connectors.mysql.test_values import every_type

NUMBERS = """CREATE TABLE digits (d int); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE VIEW numbers AS SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d AS i
    FROM digits a, digits b, digits c, digits e;"""


def split_sizes(database, rows, **options):
    """Also checks that the splits hold each row once."""
    with closing(source(database, table_path="t", **options)) as reader:
        (table,) = reader.discover().tables
        splits = reader.split(table, SplitRequest(rows)).splits
        parts = [rows_in(reader.read(table, split), table) for split in splits]
        assert sum(parts, Counter()) == rows_in(reader.select(table, "true"), table)
    return [part.total() for part in parts]


def keyed(make_database, type, values):
    inserted = ", ".join(f"({value})" for value in values)
    return holding(make_database, f"CREATE TABLE t (k {type} NOT NULL PRIMARY KEY); INSERT INTO t VALUES {inserted}")


@pytest.mark.parametrize("collation", ["utf8mb4_general_ci", "latin1_swedish_ci", "utf16_unicode_ci"])
def test_read_1_collated_keys(either, collation):
    database = keyed(either, f"varchar(9) COLLATE {collation}", ["'ant'", "'Bee'", "'c''\\\\'", "'Éel'", "'Yak'"])
    assert split_sizes(database, 2) == [2, 2, 1]


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("bigint unsigned", ["0", "18446744073709551613", "18446744073709551614", "18446744073709551615"]),
        ("int zerofill", ["1", "9", "10"]),
        ("varbinary(4)", ["''", "X'00'", "X'0000'", "X'27'", "X'FF'"]),
        ("enum('z','10','a','2')", ["1", "2", "3", "4"]),
        ("set('z','a')", ["0", "1", "2", "3"]),
        ("float", ["-1e30", "0.1", "1234567.5", "1234567.625"]),
        ("double", ["5e-324", "0.3", "0.1e0 + 0.2e0", "1e300"]),
        ("double", ["-1.2345678901234569e-100", "-1.2345678901234567e-100", "-1.2345678901234565e-100"]),
        ("decimal(65,30)", ["1", "1." + "0" * 29 + "1", "1." + "0" * 29 + "2"]),
        ("bit(64)", ["0", "49", "18446744073709551614", "18446744073709551615"]),
        ("year", ["0", "1901", "2000"]),
        ("date", ["0", "'2031-00-15'", "'2031-02-31'", "'2031-03-01'"]),
        ("timestamp(6)", ["0", "'2030-01-01'", "'2030-01-01 00:00:00.000001'"]),
        ("time(1)", ["'-100:00:00'", "'-00:00:00.5'", "'9:00:00'", "'100:00:00'"]),
    ],
)
def test_any_key_splits_as_it_sorts(either, type, values):
    assert split_sizes(keyed(either, type, values), 1) == [1] * len(values)


def test_uuid_keys(mariadb):
    values = [f"'0000000{n}-0000-1000-8000-00000000000{9 - n}'" for n in range(4)]
    assert split_sizes(keyed(mariadb, "uuid", values), 1) == [1] * 4


def test_read_2_extremes_and_stale_statistics(either):
    script = """CREATE TABLE t (k bigint PRIMARY KEY) STATS_AUTO_RECALC = 0; ANALYZE TABLE t;
        INSERT INTO t SELECT i FROM numbers WHERE i < 998;
        INSERT INTO t VALUES (-9223372036854775808), (9223372036854775807)"""
    assert split_sizes(holding(either, NUMBERS + script), 250) == [250] * 4


def test_read_2_a_skewed_composite_key_is_read_by_its_index(either):
    script = """CREATE TABLE t (tenant int, id int, v int, PRIMARY KEY (tenant, id));
        INSERT INTO t SELECT IF(i < 100, i, 50), i, 0 FROM numbers"""
    database = holding(either, NUMBERS + script)
    assert split_sizes(database, 1000) == [1000] * 10
    with closing(source(database, table_path="t")) as reader:
        split = reader.split(reader.discover().tables[0], SplitRequest(1000)).splits[4]
    assert "range" in database.query(f"EXPLAIN SELECT * FROM t WHERE {split.bounds['where']}")[0]


@pytest.mark.parametrize("key", ["18446744073709540000 + i", "i * 3 DIV 2", "i * 1000", "i + (i > 8999) * 50000"])
def test_read_2_dense_and_sparse_integers_split_evenly(mysql, key):
    script = f"CREATE TABLE t (k bigint unsigned PRIMARY KEY); INSERT INTO t SELECT {key} FROM numbers"
    sizes = split_sizes(holding(mysql, NUMBERS + script), 2100)
    assert len(sizes) == 5
    assert max(sizes) - min(sizes) <= 2


@pytest.mark.parametrize("values", ["(1, NULL), (2, 5), (3, 9), (4, 9)", "(1, NULL), (2, NULL)", ""])
def test_read_3_a_nullable_partition_column(either, values):
    database = holding(either, "CREATE TABLE t (id int PRIMARY KEY, v int);" + (values and f"INSERT t VALUES {values}"))
    bounds = {"partition_lower_bound": 6, "partition_upper_bound": 8}
    assert sum(split_sizes(database, 1, partition_column="v", **bounds)) == values.count("(")


def test_a_keyless_table_splits_by_hash_and_notices_a_write(either):
    database = holding(either, NUMBERS + "CREATE TABLE t SELECT i DIV 2 AS a, NULL AS b FROM numbers")
    sizes = split_sizes(database, 100)
    assert len(sizes) == 2
    assert min(sizes) > 4000
    with closing(source(database, table_path="t")) as reader:
        (table,) = reader.discover().tables
        stamp = reader.split(table, SplitRequest(100)).stamp
        assert reader.unchanged(table, stamp)
        database.execute("UPDATE t SET a = -1 LIMIT 1")
        assert not reader.unchanged(table, stamp)


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("timestamp(6)", ["'2020-01-01 00:00:00.000001'", "'2020-01-01 00:00:00.000002'"]),
        ("bigint unsigned", ["18446744073709551614", "18446744073709551615"]),
        ("float", ["0.1", "0.7"]),
        ("varbinary(2)", ["X'01'", "X'FF'"]),
    ],
)
def test_a_cursor_keeps_its_precision(either, type, values):
    database = keyed(either, type, values[:1])
    with closing(source(database)) as reader:
        (table,) = reader.discover().tables
        first = reader.cursor_mark(table, "k").highest
        database.execute(f"INSERT INTO t VALUES ({values[1]})")
        second = reader.cursor_mark(table, "k").highest
        (split,) = reader.split(table, SplitRequest(9, cursor=CursorRange("k", first, second))).splits
        assert rows_in(reader.read(table, split), table) == Counter([(second,)])


def test_an_open_transaction_is_seen(either, account):
    database = keyed(either, "int", ["1"])
    with closing(database.connect()) as writer, closing(source(database)) as reader:
        writer.begin()
        writer.cursor().execute("INSERT INTO t VALUES (2)")
        # The server refreshes its list of transactions at most ten times a second.
        writer.cursor().execute("DO sleep(0.15)")
        assert 0 < reader.open_seconds() < 30
    with closing(source(account(database, "SELECT ON t"))) as reader:
        assert reader.open_seconds() == 0


def checksum(database):
    with closing(source(database)) as reader:
        (table,) = reader.discover().tables
        (split,) = reader.split(table, SplitRequest(1000)).splits
        return reader.checksum_scheme(table), sorted(reader.checksums(table, split, Bucketing(("id",), 4)))


def test_checksums_agree_between_flavors(mysql, mariadb):
    origin, target = every_type(mysql), mariadb()
    copy(origin, target)
    assert checksum(target)[0] != checksum(origin)[0], "each prints floats in its own way"
    for database in (origin, target):
        database.execute("ALTER TABLE t DROP c18, DROP c19, DROP c20")
    assert checksum(target) == checksum(origin)


def test_checksums_see_every_difference(either):
    script = """CREATE TABLE t (id int, a varchar(9), b varchar(9), f float, d double, big longblob);
        INSERT INTO t VALUES (1, 'x', 'y', 1234567.5, -1.2345678901234567e-100, REPEAT('a', 100000))"""
    database = holding(either, script)
    changes = ["a = 'y', b = 'x'", "a = 'yx', b = ''", "b = NULL", "b = 'N'", "b = 'n'", "b = 'n '", "f = 1234567.625"]
    seen = [checksum(database)]
    for change in [*changes, "d = -1.2345678901234569e-100", "big = CONCAT(big, 'a')"]:
        database.execute(f"UPDATE t SET {change}")
        assert checksum(database) not in seen, change
        seen.append(checksum(database))
