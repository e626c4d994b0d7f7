"""The tables that a sink creates."""

from collections import Counter

import pytest

from devtools.servers import start_mariadb
from tailrace.model.errors import TailraceError
from tailrace.model.tables import Column, Table, TableId
from tailrace.model.types import TEXT
from tailrace.testing import load_rows
from tests.connectors.mysql.support import copy, definition, discover, holding, native_types, rows, sink

SCHEMA = r"""
CREATE TABLE parent (id int PRIMARY KEY, code char(2) NOT NULL, UNIQUE KEY code (code)) DEFAULT CHARSET latin1;
CREATE TABLE t (
    id int AUTO_INCREMENT PRIMARY KEY,
    quoted varchar(20) DEFAULT 'it''s, (a) \\ \n' COMMENT 'DEFAULT ''x''',
    bytes varbinary(4) DEFAULT X'00FF27',
    bits bit(3) DEFAULT b'101',
    touched timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
    computed varchar(20) DEFAULT (concat('é''', 1)),
    body text DEFAULT ('x'),
    n int NOT NULL DEFAULT -1,
    hidden int INVISIBLE,
    twice int AS (n * 2) STORED,
    label varchar(30) AS (concat(quoted, 'é')) VIRTUAL,
    code char(2) CHARACTER SET latin1,
    above int,
    place point NOT NULL,
    KEY prefix (quoted(3), n DESC) COMMENT 'why', KEY twice (twice), KEY code (code), KEY above (above),
    FULLTEXT KEY words (body), SPATIAL KEY place (place),
    CONSTRAINT to_parent FOREIGN KEY (code) REFERENCES parent (code) ON DELETE CASCADE,
    CONSTRAINT to_self FOREIGN KEY (above) REFERENCES t (id) ON DELETE SET NULL,
    CONSTRAINT small CHECK (n < 100)
) COMMENT 'the table';
INSERT INTO parent VALUES (1, 'é');
INSERT INTO t (id, hidden, code, place) VALUES (0, 5, 'é', point(1, 2)), (9, 6, NULL, point(3, 4));
UPDATE t SET above = 9, touched = '2001-01-01';
"""
ALL = "t.*, hidden"


def lines(database, table="t"):
    return sorted(line.rstrip(",") for line in definition(database, table).splitlines())


def test_one_flavor_gets_the_same_definition(either):
    origin, target = holding(either, SCHEMA), either()
    assert copy(origin, target) == ""
    assert lines(target) == lines(origin)
    assert lines(target, "parent") == lines(origin, "parent")
    assert rows(target, columns=ALL) == rows(origin, columns=ALL)


@pytest.mark.parametrize("flavors", [("mysql", "mariadb"), ("mariadb", "mysql")])
def test_the_other_flavor_behaves_the_same(flavors, request):
    origin, target = holding(request.getfixturevalue(flavors[0]), SCHEMA), request.getfixturevalue(flavors[1])()
    notes = copy(origin, target)
    assert ("utf8mb4_0900_ai_ci, which became utf8mb4_uca1400_nopad_ai_ci" in notes) == (flavors[0] == "mysql")
    for database in (origin, target):
        database.execute("INSERT INTO t (touched, place) VALUES ('2002-02-02', point(0, 0)); DELETE FROM parent")
    assert rows(target, columns=ALL) == rows(origin, columns=ALL)
    assert len(lines(target)) == len(lines(origin))


def test_what_only_mysql_has(mysql, mariadb):
    script = """CREATE TABLE t (a int, u binary(16) DEFAULT (uuid_to_bin(uuid())), g point SRID 4326,
        KEY functional ((a + 1)), CONSTRAINT lax CHECK (a < 0) NOT ENFORCED); INSERT INTO t (a) VALUES (1)"""
    origin, same, other = holding(mysql, script), mysql(), mariadb()
    assert copy(origin, same) == ""
    assert lines(same) == lines(origin)
    notes = copy(origin, other)
    assert all(part in notes for part in ("default of u", "SRID constraint on g", "index functional", "check lax"))
    assert rows(other) == rows(origin)


def test_what_only_mariadb_has(mariadb, either):
    script = """CREATE SEQUENCE s;
        CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval(s), v text, j json, UNIQUE KEY long_one (v), CHECK (id > 0))
            WITH SYSTEM VERSIONING;
        CREATE TABLE u (id int, CHECK (id > 0)); INSERT INTO t (v, j) VALUES ('a', '{"b":1.10,"a":2}')"""
    origin, target = holding(mariadb, script), either()
    assert "the history of its rows" in discover(origin).tables[0].notes[0]
    assert "the default of id" in copy(origin, target)
    assert rows(target) == rows(origin)


def test_auto_increment_goes_on_where_the_source_would(either, postgres):
    script = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (0), (5), (50);"
    origin, target = holding(either, script + "DELETE FROM t WHERE id = 50"), either()
    for mode in ("APPEND_DATA", "DROP_DATA"):
        copy(origin, target, data_save_mode=mode)
        target.execute("INSERT INTO t VALUES (NULL)")
        assert rows(target) == Counter([(0,), (5,), (51,)])
    copy(holding(postgres, "CREATE TABLE s (id serial PRIMARY KEY); INSERT INTO s VALUES (0), (7)"), target)
    target.execute("INSERT INTO s VALUES (NULL)")
    assert rows(target, "s") == Counter([(0,), (7,), (8,)])


def test_an_auto_increment_column_outside_the_primary_key(either):
    script = "CREATE TABLE t (k int PRIMARY KEY, n int AUTO_INCREMENT, KEY n (n)); INSERT INTO t VALUES (1, 4)"
    origin, target = holding(either, script), either()
    copy(origin, target)
    assert lines(target) == lines(origin)


def test_a_copy_beside_its_source_gets_constraints_of_its_own(either):
    database = holding(either, SCHEMA)
    copy(database, database, tablePrefix="new_")
    assert "REFERENCES `new_parent`" in definition(database, "new_t")


def test_a_foreign_key_whose_name_is_taken_is_not_passed_over(either):
    tables = "CREATE TABLE {0} (id int PRIMARY KEY, up int, CONSTRAINT fk FOREIGN KEY (up) REFERENCES {0} (id))"
    with pytest.raises(TailraceError, match="add a foreign key to t"):
        copy(holding(either, tables.format("t")), holding(either, tables.format("other")))


def test_text_keys_stay_different(postgres, either):
    script = """CREATE TABLE t (k text, b bytea, long text UNIQUE, short varchar(9) UNIQUE, PRIMARY KEY (k, b));
        INSERT INTO t VALUES ('a', '', repeat('x', 900) || 1, 'a'), ('A', '', repeat('x', 900) || 2, 'A'),
            ('a ', '', NULL, 'a ')"""
    origin, target = holding(postgres, script), either()
    assert "the uniqueness of the index t_long_key" in copy(origin, target)
    assert rows(target, columns="k, `long`, short") == rows(origin, columns="k, long, short")
    assert "UNIQUE KEY `t_short_key`" in definition(target)
    origin.execute("INSERT INTO t VALUES (repeat('k', 500), '')")
    with pytest.raises(TailraceError, match=r"a longer value in t\.k.*varchar\(384\)"):
        copy(origin, either())


@pytest.mark.parametrize(("length", "count"), [(5000, 6), (60, 100)])
def test_wide_rows_move_strings_out_of_the_row(postgres, either, length, count):
    columns = ", ".join(f"c{n} varchar({length}) DEFAULT repeat('🌊', {length})" for n in range(count))
    origin, target = holding(postgres, f"CREATE TABLE t ({columns}); INSERT INTO t DEFAULT VALUES"), either()
    copy(origin, target)
    assert rows(target) == rows(origin)
    assert set(native_types(target).values()) == {"longtext", f"varchar({length})"}


def test_text_columns_and_another_key(mysql):
    script = "CREATE TABLE t (d date, k text, n int, KEY d (d), CHECK (d > 0)); INSERT INTO t VALUES (20300101, 'k', 1)"
    origin, target = holding(mysql, script), mysql()
    assert "the check" in copy(origin, target, text_columns="t.d", primary_keys="k", field_ide="ORIGINAL")
    assert native_types(target) == {"d": "longtext", "k": "varchar(768)", "n": "int"}
    assert rows(target) == Counter([("2030-01-01", "k", 1)])


def test_out_3_awkward_names(either):
    script = """CREATE TABLE `Or``der's` (`select` int, `a.b` int, `x y` text, `p%s` bit(2), `q``(,'` int DEFAULT 1,
        `{0}\\` json, PRIMARY KEY (`select`, `a.b`), KEY `k``)` (`q``(,'`));
        INSERT INTO `Or``der's` VALUES (1, 2, 'x', 3, 4, '1'), (1, 3, 'y', 3, 4, '2')"""
    origin, target = holding(either, script), either()
    for _ in range(2):
        copy(origin, target, split_rows=1)
    assert rows(target, "`Or``der's`") == rows(origin, "`Or``der's`")
    assert lines(target, "`Or``der's`") == lines(origin, "`Or``der's`")


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        ("t", ["Id", "id"], "Id and id would share a name"),
        ("t", ["c" * 65], "longer than 64"),
        ("t" * 65, ["c"], "longer than 64"),
        ("t", ["c "], "ends in a space"),
        ("🌊", ["c"], "beyond U"),
    ],
)
def test_out_3_impossible_names_are_refused_before_any_write(mysql, table, columns, message):
    target = mysql()
    with pytest.raises(TailraceError, match=message):
        load_rows(sink(target), Table(TableId(table), tuple(Column(name, TEXT) for name in columns)), [])
    assert target.query("SHOW TABLES") == []


def test_out_3_tables_that_differ_in_case(either):
    script = "CREATE TABLE t (a int); CREATE TABLE T (b text); INSERT INTO t VALUES (1); INSERT INTO T VALUES ('x')"
    origin, target = holding(either, script), either()
    copy(origin, target)
    assert (rows(target, "t"), rows(target, "T")) == (rows(origin, "t"), rows(origin, "T"))


def test_out_3_a_server_that_folds_table_names(mariadb):
    origin = holding(mariadb, "CREATE TABLE Mixed (id int PRIMARY KEY); INSERT INTO Mixed VALUES (1)")
    with start_mariadb(settings={"lower_case_table_names": 1}) as server:
        target = server.create_database("Target")
        for _ in range(2):
            copy(origin, target)
        assert rows(target, "mixed") == rows(origin, "Mixed")
        origin.execute("CREATE TABLE MIXED (id int)")
        with pytest.raises(TailraceError, match="MIXED and Mixed would share a name"):
            copy(origin, target)


def test_the_database_option_creates_databases(either):
    origin, home = holding(either, "CREATE TABLE t (v int); INSERT INTO t VALUES (1)"), either()
    filled, named = (origin.server.database(f"{origin.name}_{end}") for end in ("copy", "named"))
    try:
        copy(origin, home, database="${database_name}_copy")
        copy(origin, home.url.rpartition("/")[0], database=named.name)
        assert rows(filled) == rows(named) == rows(origin)
        assert len(home.query("SHOW TABLES LIKE '_tailrace%'")) == len(named.query("SHOW TABLES LIKE '_tail%'")) == 2
    finally:
        filled.drop()
        named.drop()


def test_what_stays_behind_is_named(either):
    script = """CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
        CREATE VIEW v AS SELECT 1 AS one; CREATE PROCEDURE p() SELECT 1;
        CREATE EVENT e ON SCHEDULE EVERY 1 YEAR DISABLE DO SELECT 1;
        CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET @x = 1"""
    catalog = discover(holding(either, script))
    assert catalog.notes == ("Events are not copied: e.", "Routines are not copied: p.", "Views are not copied: v.")
    assert [table.notes for table in catalog.tables] == [("t: not carried over: partitioning; the trigger stamp.",)]


def test_chinook(shared, mysql, mariadb, postgres):
    origin = mysql("Chinook")
    origin.load(shared / "samples/chinook/mysql.sql.gz")
    names = [name for (name,) in origin.query("SHOW TABLES")]
    assert len(names) == 11
    for target in (mysql(), mariadb(), postgres()):
        copy(origin, target, split_rows=2000)
        for name in names:
            assert rows(target, f"{target.quote_mark}{name}{target.quote_mark}") == rows(origin, name)
            assert target.server is not origin.server or lines(target, name) == lines(origin, name)
