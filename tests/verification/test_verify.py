"""`verify` is the oracle of other tests, so here direct SQL is the judge."""

import sqlite3
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tailrace
from tailrace.verification import comparing
from tests.support import KEYLESS, contents, crashing_at, parquet_contents

pytestmark = pytest.mark.usefixtures("spark")

COLUMNS = "id int NOT NULL, a varchar(20), b varchar(20), n double precision"
ROWS = ", ".join(f"({i}, 'a{i}', 'b{i}', {i}.1)" for i in range(1, 1001))
DAMAGE = """
    DELETE FROM t WHERE id = 10;
    INSERT INTO t VALUES (20, 'a20', 'b20', 20.1);
    INSERT INTO t VALUES (5000, 'x', 'y', 0);
    UPDATE t SET a = '' WHERE id = 30;
    UPDATE t SET a = 'b40', b = 'a40' WHERE id = 40;
    UPDATE t SET a = 'a51' WHERE id = 50;
    UPDATE t SET a = 'a50' WHERE id = 51;
    UPDATE t SET a = 'a60b', b = '60' WHERE id = 60;
    UPDATE t SET a = 'A70' WHERE id = 70;
    UPDATE t SET b = 'b80 ' WHERE id = 80;
    UPDATE t SET n = 90.10000000000001 WHERE id = 90
"""
FOUND = [
    ("missing", "10", ()),
    ("doubled", "20", ()),
    ("changed", "30", ("a",)),
    ("changed", "40", ("a", "b")),
    ("changed", "50", ("a",)),
    ("changed", "51", ("a",)),
    ("changed", "60", ("a", "b")),
    ("changed", "70", ("a",)),
    ("changed", "80", ("b",)),
    ("changed", "90", ("n",)),
    ("extra", "5000", ()),
]


class SqliteFile:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(script)

    def query(self, sql):
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def new_database(request, tmp_path):
    return lambda kind: SqliteFile(tmp_path / "file.db") if kind == "sqlite" else request.getfixturevalue(kind)()


def filled(database, key=""):
    database.execute(
        f"CREATE TABLE t ({COLUMNS}{key}); INSERT INTO t VALUES {ROWS}; UPDATE t SET a = NULL WHERE id = 30"
    )
    return database


@pytest.mark.parametrize(
    ("source_kind", "target_kind", "method"),
    [
        ("postgres", "postgres", "database"),
        ("mysql", "mysql", "database"),
        ("postgres", "mysql", "spark"),
        ("mariadb", "postgres", "spark"),
        ("postgres", "sqlite", "spark"),
    ],
)
def test_each_kind_of_damage_is_named_and_repaired(new_database, source_kind, target_kind, method):
    source, target = filled(new_database(source_kind), ", PRIMARY KEY (id)"), filled(new_database(target_kind))
    assert tailrace.verify(source.url, target.url)
    target.execute(DAMAGE)
    ours, theirs = contents(source, "t"), contents(target, "t")

    result = tailrace.verify(source.url, target.url, chunk_rows=300)

    (table,) = result.tables
    assert not result
    assert [(each.kind, each.key["id"], each.columns) for each in table.differences] == FOUND
    assert {int(id) for _, id, _ in FOUND} == {row[0] for row in (ours - theirs) + (theirs - ours)}
    assert (table.method, table.source_rows, table.target_rows) == (method, 1000, 1001)
    assert contents(target, "t") == theirs

    repaired = tailrace.verify(source.url, target.url, repair=True)

    assert repaired
    assert repaired.rows_written == 10
    assert contents(target, "t") == ours


@pytest.mark.parametrize("target_kind", ["postgres", "mysql"])
def test_a_keyless_table_is_compared_as_a_multiset(postgres, new_database, target_kind):
    source, target = postgres(), new_database(target_kind)
    source.execute(KEYLESS)
    tailrace.sync(source.url, target.url)
    # The count stays the same, and two equal rows would cancel out in a checksum by XOR.
    source.execute("INSERT INTO log VALUES (3, NULL), (3, NULL)")
    target.execute("INSERT INTO log VALUES (6, NULL), (6, NULL)")

    (table,) = tailrace.verify(source.url, target.url).tables

    assert [(each.kind, each.key, each.count) for each in table.differences] == [
        ("missing", {"a": "3", "b": None}, 2),
        ("doubled", {"a": "6", "b": None}, 2),
    ]
    assert tailrace.verify(source.url, target.url, repair=True)
    assert contents(target, "log") == contents(source, "log")


def test_files_are_compared_and_repaired_by_copying_again(postgres, tmp_path):
    source, url = filled(postgres(), ", PRIMARY KEY (id)"), f"{tmp_path}/lake?format=parquet"
    tailrace.sync(source.url, url)
    (file,) = tmp_path.glob("lake/t/*.parquet")
    rows = pq.read_table(file)
    pq.write_table(pa.concat_tables([rows.slice(1), rows.slice(1, 1)]), file)
    first, second = rows["id"].to_pylist()[:2]

    (table,) = tailrace.verify(source.url, url).tables

    assert {(each.kind, int(each.key["id"])) for each in table.differences} == {("missing", first), ("doubled", second)}
    assert tailrace.verify(source.url, url, repair=True)
    assert parquet_contents(tmp_path / "lake") == contents(source, "t")


def test_a_missing_table_or_column_is_a_difference(postgres):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE gone AS SELECT 1 AS a; CREATE TABLE narrow AS SELECT 1 AS a, 2 AS b")
    target.execute("CREATE TABLE narrow AS SELECT 1 AS a")

    problems = [table.problem for table in tailrace.verify(source.url, target.url).tables]
    repaired = tailrace.verify(source.url, target.url, repair=True)

    assert problems == ["the target table is missing", "the target has no column b"]
    assert [table.equal for table in repaired.tables] == [True, False]
    assert contents(target, "gone") == Counter([(1,)])


def test_equal_values_in_other_types_are_equal_but_rounded_ones_differ(postgres):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE t (id int PRIMARY KEY, n numeric, j json, c varchar(5), f bool, at timestamp)")
    target.execute("CREATE TABLE t (id bigint, n numeric(9,3), j jsonb, c char(5), f int, at timestamptz(0))")
    values = """(1, 1.10, '{"b":1e2, "a":[]}', 'x', %s, '2030-01-01'),
        (2, 0.0004, '1', 'y', %s, '2030-01-01 0:0:0.4')"""
    source.execute(f"INSERT INTO t VALUES {values}", [True, True])
    target.execute(f"SET TimeZone = UTC; INSERT INTO t VALUES {values}", [1, 7])

    (table,) = tailrace.verify(source.url, target.url).tables

    assert [(each.key, each.columns) for each in table.differences] == [({"id": "2"}, ("n", "f", "at"))]


def test_a_repair_finds_an_order_that_foreign_keys_allow(postgres):
    source, target = postgres(), postgres()
    source.execute(
        "CREATE TABLE parent (id int PRIMARY KEY);"
        "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);"
        "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1)"
    )
    tailrace.sync(source.url, target.url)
    source.execute("INSERT INTO parent VALUES (2); UPDATE child SET parent = 2; DELETE FROM parent WHERE id = 1")

    assert tailrace.verify(source.url, target.url, repair=True)
    assert all(contents(target, table) == contents(source, table) for table in ("parent", "child"))


def test_more_differences_than_are_examined_at_once(postgres, monkeypatch):
    source, target = filled(postgres(), ", PRIMARY KEY (id)"), filled(postgres())
    target.execute("UPDATE t SET id = -id WHERE id % 2 = 0")
    monkeypatch.setattr(comparing, "EXAMINED_CELLS", 6000)

    (table,) = tailrace.verify(source.url, target.url).tables

    assert not table.equal
    assert not table.counts_complete
    assert tailrace.verify(source.url, target.url, repair=True)
    assert contents(target, "t") == contents(source, "t")


def test_a_repair_is_refused_while_the_copy_is_unfinished(postgres):
    source, target = postgres(), postgres()
    source.execute(KEYLESS)
    with crashing_at("after_commit"):
        tailrace.sync(source.url, target.url, chunk_rows=100)

    with pytest.raises(tailrace.UsageError, match="unfinished"):
        tailrace.verify(source.url, target.url, repair=True)
