"""Writes to tables that exist already."""

from collections import Counter
from contextlib import closing

import pyarrow as pa
import pytest

from tailrace.model.errors import TailraceError
from tests.connectors.mysql.support import copy, definition, discover, holding, rows, sink

FAMILY = """CREATE TABLE parent (id int PRIMARY KEY, v int);
    CREATE TABLE t (id int PRIMARY KEY, up int, peer int,
        FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE, FOREIGN KEY (peer) REFERENCES t (id));
    INSERT INTO parent VALUES (1, 1); INSERT INTO t VALUES (2, 1, NULL), (1, 1, 2);"""


@pytest.mark.parametrize("local_infile", [1, 0])
@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("varchar(20) UNIQUE", "private-a"),
        ("varchar(20) CHARACTER SET latin1", "private-🌊"),
        ("tinytext", "private" + " " * 300),
        ("varchar(20) CHECK (v <> 'private-b')", "private-b"),
        ("json", "private"),
        ("enum('private-a','private-b')", "PRIVATE-B"),
        ("set('private-a','b')", "b,private-a"),
    ],
)
def test_a_value_is_never_changed_or_dropped(either, set_global, local_infile, type, value):
    origin, target = holding(either, "CREATE TABLE t (v text)"), holding(either, f"CREATE TABLE t (v {type})")
    origin.execute("INSERT INTO t VALUES ('private-a'), (%s)", [value])
    set_global(target, "local_infile", local_infile)
    with pytest.raises(TailraceError) as caught:
        copy(origin, target)
    assert caught.value.problems[0].code in ("mysql.row", "value.unfit")
    assert "private" not in str(caught.value).replace(type, "").lower()
    assert not rows(target)


def test_a_small_year_is_not_moved_to_this_century(mysql):
    origin = holding(mysql, "CREATE TABLE t (v int); INSERT INTO t VALUES (42)")
    with pytest.raises(TailraceError, match=r"t\.v is not exactly one that year holds"):
        copy(origin, holding(mysql, "CREATE TABLE t (v year)"))


def test_inserts_are_cut_to_the_packet_size(either, set_global):
    script = "CREATE TABLE t (v longtext); INSERT INTO t VALUES " + ", ".join(["(REPEAT('é', 9000))"] * 20)
    origin, target = holding(either, script), either()
    set_global(target, "local_infile", 0)
    set_global(target, "max_allowed_packet", 65536)
    copy(origin, target)
    assert rows(target) == rows(origin)
    origin.execute("INSERT INTO t VALUES (REPEAT('\\\\', 40000))")
    with pytest.raises(TailraceError, match="more than the target's max_allowed_packet"):
        copy(origin, target)


@pytest.mark.parametrize("is_exactly_once", [False, True])
@pytest.mark.parametrize("key", ["varchar(9) PRIMARY KEY", "text"])
def test_an_upsert_keeps_the_last_row_and_its_timestamp(either, key, is_exactly_once):
    script = """CREATE TABLE t (k varchar(9), v int, at datetime);
        INSERT INTO t VALUES ('ab', 1, 20010101), ('new', 1, 20010101), ('AB', 2, 20010101), ('new', 3, 20010101)"""
    existing = f"""CREATE TABLE t (k {key}, v int, at datetime ON UPDATE CURRENT_TIMESTAMP);
        INSERT INTO t VALUES ('ab', 0, 20010101), ('other', 0, 20010101)"""
    origin, target = holding(either, script), holding(either, existing)
    copy(origin, target, primary_keys="k", is_exactly_once=is_exactly_once)
    assert rows(target, columns="k, v, year(at)") == Counter([("AB", 2, 2001), ("new", 3, 2001), ("other", 0, 2001)])


def test_parallel_upserts_do_not_wait_for_each_other(either):
    database = holding(either, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (3, 0)")
    (table,) = discover(database).tables
    with closing(sink(database)) as first, closing(sink(database)) as second:
        second.session.execute("SET innodb_lock_wait_timeout = 1")
        with first.session.transaction(), second.session.transaction():
            first.upsert(table, ["id"], [pa.record_batch({"id": [1, 2], "v": [1, 1]})])
            second.upsert(table, ["id"], [pa.record_batch({"id": [3, 4], "v": [2, 2]})])
    assert rows(database) == Counter([(1, 1), (2, 1), (3, 2), (4, 2)])


def test_an_upsert_never_takes_a_row_by_another_unique_key(either):
    table = "CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE); INSERT INTO t VALUES "
    origin, target = holding(either, table + "(2, 10)"), holding(either, table + "(1, 10)")
    with pytest.raises(TailraceError, match="two rows have the same key"):
        copy(origin, target)
    assert rows(target) == Counter([(1, 10)])


def test_an_upsert_of_a_parent_keeps_its_children(either):
    origin, target = holding(either, FAMILY + "UPDATE parent SET v = 2"), holding(either, FAMILY)
    copy(origin, target, reading={"tables": "parent"})
    assert rows(target, "parent") == Counter([(1, 2)])
    assert rows(target) == rows(origin)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_repair_deletes_by_key(either, key):
    target = holding(either, f"CREATE TABLE t (id int {key}, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    with closing(sink(target.url.rpartition("/")[0], database=target.name)) as writer:
        writer.delete_rows(discover(target).tables[0], ["id"], [pa.record_batch({"id": [1, 3, 4]})])
    assert rows(target) == Counter([(2, 2)])


@pytest.mark.parametrize("mode", [{"data_save_mode": "DROP_DATA"}, {"schema_save_mode": "RECREATE_SCHEMA"}])
def test_related_tables_are_emptied_together_or_not_at_all(either, mode):
    origin, target = holding(either, FAMILY), holding(either, FAMILY + "INSERT INTO parent VALUES (9, 9)")
    with pytest.raises(TailraceError, match=r"parent cannot be emptied, because .*\.t refers to it"):
        copy(origin, target, reading={"tables": "parent"}, **mode)
    assert len(rows(target, "parent")) == 2
    copy(origin, target, **mode)
    assert (rows(target, "parent"), rows(target)) == (rows(origin, "parent"), rows(origin))
    assert definition(target).count("FOREIGN KEY") == 2


def test_myisam_is_read_but_not_written(either):
    origin = holding(either, "CREATE TABLE t (v int) ENGINE=MyISAM; INSERT INTO t VALUES (1)")
    target = either()
    assert "the engine MyISAM" in copy(origin, target)
    with pytest.raises(TailraceError, match="MyISAM, which cannot roll back"):
        copy(target, origin)


def test_custom_sql_and_a_query_for_each_row(either):
    script = "CREATE TABLE t (v text, at timestamp NULL); INSERT INTO t VALUES ('5%', '2030-01-01')"
    origin, target = holding(either, script), holding(either, script)
    custom = "DELETE FROM t; SET time_zone = '+05:00'; SELECT 1;"
    copy(origin, target, data_save_mode="CUSTOM_PROCESSING", custom_sql=custom)
    assert rows(target) == rows(origin)
    copy(origin, target, query="INSERT INTO t (at, v) VALUES (:at, :v)")
    assert rows(target) == rows(origin) + rows(origin)
