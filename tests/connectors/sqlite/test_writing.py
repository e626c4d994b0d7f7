"""Upserts, repairs, the user's own SQL, and a file that is both source and target."""

from contextlib import closing

import pyarrow as pa
import pytest

from tailrace.model.errors import TailraceError
from tailrace.model.tables import Column, Table, TableId
from tailrace.model.types import TEXT, DataType, Extra, Kind
from tailrace.testing import copy_directly, load_rows

PAIRS = Table(TableId("t"), (Column("k", TEXT), Column("v", TEXT)))


@pytest.mark.parametrize("key", ["", "NOT NULL PRIMARY KEY ON CONFLICT REPLACE"])
def test_upserts_keep_other_columns_and_the_last_row_wins(target, key):
    target.execute(
        f"CREATE TABLE t (k TEXT COLLATE NOCASE {key}, v TEXT, own); INSERT INTO t VALUES ('a', '0', 'kept')"
    )
    before = target.query("SELECT name FROM sqlite_master WHERE tbl_name = 't'")
    load_rows(target.sink(primary_keys="k"), PAIRS, [("a", "1"), ("b", "2"), ("B", "3"), ("a", "4"), ("c", "5")])
    assert target.query("SELECT * FROM t") == [("a", "4", "kept"), ("B", "3", None), ("c", "5", None)]
    assert target.query("SELECT name FROM sqlite_master WHERE tbl_name = 't'") == before


def test_repairs_match_null_keys_and_the_stored_spelling(target):
    target.execute("CREATE TABLE t (k DATETIME, v TEXT)")
    target.insert("t", [("2030-01-31T10:00:00", "old"), (None, "x"), (None, "y")])
    with closing(target.sink()) as sink:
        (written,) = sink.read_back([PAIRS])
        written.reader.close()
        moments = pa.array(["2030-01-31 10:00:00", "2030-01-31 10:00:00.5", None]).cast(pa.timestamp("us"))
        sink.delete_rows(written.table, ["k"], [pa.record_batch({"k": moments[2:]})])
        sink.upsert_rows(written.table, ["k"], [pa.record_batch({"k": moments[:2], "v": ["new", "added"]})])
    assert target.query("SELECT * FROM t") == [("2030-01-31T10:00:00", "new"), ("2030-01-31T10:00:00.500000", "added")]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("CREATE TABLE t (k TEXT UNIQUE ON CONFLICT IGNORE, v TEXT)", "UNIQUE constraint failed: t.k"),
        ("CREATE TABLE t (k, v); CREATE TRIGGER no BEFORE INSERT ON t BEGIN SELECT RAISE(IGNORE); END", "discarded 2"),
        ("CREATE TABLE t (k, v INTEGER PRIMARY KEY)", "NULL in t.v"),
        ("CREATE VIEW t AS SELECT 1 AS k, 2 AS v", "existing view"),
    ],
)
def test_a_target_that_would_drop_or_change_rows_fails(target, definition, message):
    with pytest.raises(TailraceError, match=message):
        load_rows(target.execute(definition).sink(), PAIRS, [("a", "1"), ("a", None)])


def test_custom_sql_and_the_sinks_query(target):
    target.execute("CREATE TABLE t (k TEXT, v TEXT); INSERT INTO t VALUES ('old', '')")
    script = "DELETE FROM t; INSERT INTO t VALUES ('a;b', '') -- done"
    load_rows(target.sink(data_save_mode="CUSTOM_PROCESSING", custom_sql=script), PAIRS, [])
    load_rows(target.sink(query="INSERT INTO t VALUES (:v, :k)"), PAIRS, [("1", "2")])
    floats = Table(TableId("f"), (Column("v", DataType(Kind.FLOAT, bits=64, extras=frozenset(Extra))),))
    with pytest.raises(TailraceError, match="NaN"):
        load_rows(target.sink(query="INSERT INTO t (v) VALUES (?)"), floats, [("NaN",)])
    assert target.query("SELECT * FROM t") == [("a;b", ""), ("2", "1")]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_one_file_can_be_source_and_target(origin, monkeypatch, journal):
    # With a small cache the writer needs the file to itself while the reader is still streaming.
    monkeypatch.setattr("tailrace.connectors.sqlite.session._WRITER_CACHE_KIB", 64)
    origin.execute(f"PRAGMA journal_mode = {journal}; CREATE TABLE t (v BLOB)").insert("t", [(bytes(10**6),)] * 12)
    copy_directly(origin.source(), origin.sink(table="copy", connect_timeout_ms=1000))
    assert origin.query("SELECT count(*), sum(length(v)) FROM copy") == [(12, 12 * 10**6)]
