"""A repair leaves alone the rows that are not its own."""

import pytest

import tailrace
from tests.support import contents, jdbc, job_file

pytestmark = pytest.mark.usefixtures("spark")

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2)"


@pytest.fixture
def shards(postgres):
    database = postgres()
    for n in (1, 2):
        database.execute(f"CREATE TABLE orders_{n} (id int PRIMARY KEY); INSERT INTO orders_{n} VALUES ({n})")
    return database


@pytest.mark.parametrize("tables", [(), ("orders_1",)])
@pytest.mark.parametrize("separate", [False, True])
def test_a_target_is_compared_with_all_its_writers_and_not_repaired(shards, postgres, tmp_path, separate, tables):
    target = postgres()
    target.execute(ORDERS)
    globs = {"a": "orders_1", "b": "orders_2"} if separate else {"a": "orders_*"}
    sources = [jdbc(shards, tables=[glob], plugin_output=name) for name, glob in globs.items()]
    job = job_file(tmp_path, sources, [jdbc(target, table="orders", plugin_input=name) for name in globs])
    assert tailrace.verify(job, tables=tables)
    target.execute("INSERT INTO orders VALUES (3)")

    result = tailrace.verify(job, tables=tables, repair=True)

    assert not result
    assert any("several tables fill it" in note for note in result.notes)
    assert sorted(target.query("SELECT id FROM orders")) == [(1,), (2,), (3,)]


def test_a_column_that_only_a_later_table_of_a_union_has_is_missed(shards, postgres, tmp_path):
    target = postgres()
    target.execute(ORDERS)
    shards.execute("ALTER TABLE orders_2 ADD note text")

    (table,) = tailrace.verify(job_file(tmp_path, jdbc(shards), jdbc(target, table="orders"))).tables

    assert table.problem == "the target has no column note"


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_delete_that_would_cascade_outside_the_repair_is_refused(request, kind):
    source, target = request.getfixturevalue(kind)(), request.getfixturevalue(kind)()
    child = "CREATE TABLE child (id int PRIMARY KEY, parent int{}); INSERT INTO child VALUES (1, 1)"
    source.execute(f"{ORDERS}; {child.format('')}; DELETE FROM orders WHERE id = 1")
    target.execute(f"{ORDERS}; {child.format(', FOREIGN KEY (parent) REFERENCES orders (id) ON DELETE CASCADE')}")

    result = tailrace.verify(source.url, target.url, tables="orders", repair=True)

    assert not result
    assert any("would carry that into child" in note for note in result.notes)
    assert target.query("SELECT count(*) FROM child") == [(1,)]


def test_rows_that_a_cascade_took_from_an_equal_table_are_restored(mysql):
    source, target = mysql(), mysql()
    for database, key in ((source, "ab"), (target, "AB")):
        database.execute(
            "CREATE TABLE parent (k varchar(2) PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, k varchar(2),"
            "FOREIGN KEY (k) REFERENCES parent (k) ON DELETE CASCADE);"
            f"INSERT INTO parent VALUES ('{key}'); INSERT INTO child VALUES (1, 'ab')"
        )

    assert tailrace.verify(source.url, target.url, repair=True)
    assert all(contents(target, table) == contents(source, table) for table in ("parent", "child"))


def test_a_parent_is_refused_without_its_heirs_and_repaired_with_them(postgres):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE log (a int); CREATE TABLE log_1 () INHERITS (log); INSERT INTO log_1 VALUES (1)")
    for command in (tailrace.sync, tailrace.verify):
        with pytest.raises(tailrace.TailraceError, match="not selected: log_1"):
            command(source.url, target.url, tables="log")
    tailrace.sync(source.url, target.url)
    source.execute("INSERT INTO log VALUES (2)")

    assert tailrace.verify(source.url, target.url, repair=True)
    assert (target.query("TABLE log"), target.query("TABLE log_1")) == ([(2,)], [(1,)])
