"""What a created target keeps of its source's definition, and what the notes say about the rest."""

from collections import Counter
from contextlib import closing

import pytest

from tailrace.connectors.registry import connector_for_url
from tailrace.connectors.sql.options import SqlSinkOptions, SqlSourceOptions
from tailrace.model.errors import TailraceError
from tailrace.model.tables import Column, Index, Table, TableId
from tailrace.model.types import TEXT
from tailrace.testing import copy_directly, load_rows
from tests.connectors.sqlite.support import File

SHOP = """
CREATE TABLE [the (parent)] (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT COLLATE NOCASE UNIQUE DEFAULT 'a, b');
CREATE TABLE child ( -- REFERENCES nothing (
    code TEXT PRIMARY KEY,
    parent INT CONSTRAINT up REFERENCES "THE (PARENT)" ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED NOT NULL,
    price INT DEFAULT (1 + 1) CHECK (price > 0),
    twice INT AS (max(price, 0) * 2) STORED,
    anything ANY,
    CONSTRAINT again FOREIGN KEY (price) REFERENCES [the (parent)] (id) ON UPDATE NO ACTION
) WITHOUT ROWID, STRICT;
CREATE INDEX cheap ON child (price DESC) WHERE price < 10;
CREATE UNIQUE INDEX lowered ON child (lower(code));
INSERT INTO [the (parent)] VALUES (1, 'one'), (50, 'gone');
DELETE FROM [the (parent)] WHERE id = 50;
INSERT INTO child (code, parent, price, anything) VALUES ('a', 1, 1, '007'), ('b', 1, 1, 7);
"""


def schema(file):
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '_tailrace%'"
    bodies = file.query(f"SELECT name, sql FROM sqlite_master WHERE tbl_name IN ({tables})")
    return {name: sql and sql.partition(name)[2].partition("(")[2] for name, sql in bodies}


def test_a_copy_has_the_same_definitions(origin, target):
    assert origin.execute(SHOP).copy_to(target) == ""
    assert schema(target) == schema(origin)
    for table in ("child", "the (parent)", "sqlite_sequence"):
        assert target.stored(table) == origin.stored(table)


def test_the_catalog_describes_keys_for_other_stores(origin):
    child = origin.execute(SHOP).table(tables="child")
    assert child.column("twice").generated == "max(price, 0) * 2"
    assert {(key.parent.name, key.parent_columns) for key in child.foreign_keys} == {("the (parent)", ("id",))}
    assert [index.columns for index in child.indexes] == [(), ()]


def test_foreign_keys_follow_renamed_parents(origin, target):
    origin.execute(SHOP).copy_to(target, table_prefix="new_")
    assert target.query("SELECT \"table\" FROM pragma_foreign_key_list('new_child')") == [("new_the (parent)",)] * 2
    assert target.query("PRAGMA foreign_key_check") == []


def test_a_foreign_key_without_its_parent_is_left_out(origin, target):
    assert "the foreign key on parent" in origin.execute(SHOP).copy_to(target, tables="child")
    assert target.query("PRAGMA foreign_key_list(child)") == []
    assert "NOT NULL" in schema(target)["child"] and "CHECK" in schema(target)["child"]


def test_a_rebuilt_table_names_what_it_lacks(origin, target):
    notes = origin.execute(SHOP).copy_to(target, text_columns="child.code,*.name")
    assert all(loss in notes for loss in ("checks", "collations", "computes twice", "STRICT", "WITHOUT ROWID"))
    assert target.query("SELECT dflt_value FROM pragma_table_info('child') WHERE name = 'price'") == [("1 + 1",)]
    assert len(target.query("PRAGMA foreign_key_list(child)")) == 2
    assert {"cheap", "lowered", "the (parent)_name_key"} <= set(schema(target))
    for table in ("child", "the (parent)", "sqlite_sequence"):
        assert target.stored(table) == origin.stored(table)


def test_what_stays_behind_is_named(origin):
    origin.execute(
        "CREATE TABLE t (a TEXT); CREATE VIEW broken AS SELECT * FROM missing; CREATE VIRTUAL TABLE docs USING fts5(a);"
        "CREATE TRIGGER audit AFTER INSERT ON t BEGIN SELECT 1; END"
    )
    with closing(origin.source()) as source:
        catalog = source.discover()
    (table,) = catalog.tables
    assert all(name in " ".join(catalog.notes + table.notes) for name in ("broken", "docs.", "docs_data", "audit"))


def test_schemas_flatten_and_index_names_stay_apart(target):
    for schema_name in ("public", "sales"):
        table = Table(TableId("t", schema_name), (Column("a", TEXT, default="now()"),), indexes=(Index("t", ("a",)),))
        assert "the default of a" in load_rows(target.sink(), table, [("x",)]).notes[0]
    assert set(schema(target)) == {"t", "t_t", "sales_t", "sales_t_t"}


def test_names_that_differ_only_in_case_are_refused_before_any_write(target):
    with pytest.raises(TailraceError, match="Id and id would share a name"):
        load_rows(target.sink(), Table(TableId("t"), (Column("Id", TEXT), Column("id", TEXT))), [])
    assert not target.path.exists()


@pytest.fixture
def chinook(shared):
    return File(shared / "samples/chinook/chinook.sqlite")


def table_names(file):
    return [name for (name,) in file.query("SELECT name FROM sqlite_master WHERE type = 'table'")]


def test_chinook(chinook, target):
    invoice = chinook.table(tables="Invoice")
    assert [str(invoice.column(name).type) for name in ("InvoiceDate", "Total")] == ["timestamp", "decimal(10,2)"]
    assert chinook.copy_to(target) == ""
    assert schema(target) == schema(chinook)
    for table in table_names(chinook):
        assert target.stored(table) == chinook.stored(table)


def test_chinook_through_postgres_and_back(chinook, target, postgres):
    database = postgres()
    connector = connector_for_url(database.url)
    copy_directly(chinook.source(), connector.open_sink(SqlSinkOptions(url=database.url)))
    copy_directly(connector.open_source(SqlSourceOptions(url=database.url)), target.sink())
    for table in table_names(chinook):
        select = f'SELECT * FROM "{table}"'
        as_text = [Counter(tuple(map(str, row)) for row in each.query(select)) for each in (database, chinook)]
        assert as_text[0] == as_text[1]
        assert target.stored(table) == chinook.stored(table)
