"""Every type, with awkward values, compared by direct SQL."""

from collections import Counter
from decimal import Decimal

import pytest

from tailrace.model.errors import TailraceError
from tests.connectors.mysql.support import copy, definition, holding, native_types, rows

# For each type: two values, of which PostgreSQL holds both, and perhaps a third that only MySQL holds.
EVERY_TYPE = {
    "tinyint": ("-128", "127"),
    "tinyint(1)": ("-1", "7"),
    "tinyint unsigned": ("0", "255"),
    "smallint": ("-32768", "32767"),
    "smallint unsigned": ("0", "65535"),
    "mediumint": ("-8388608", "8388607"),
    "mediumint unsigned": ("0", "16777215"),
    "int": ("-2147483648", "2147483647"),
    "int(7) unsigned zerofill": ("8", "4294967295"),
    "bigint": ("-9223372036854775808", "9223372036854775807"),
    "bigint unsigned": ("0", "18446744073709551615"),
    "bit(1)": ("0", "1"),
    "bit(9)": ("48", "511"),
    "bit(64)": ("0", "18446744073709551615"),
    "year": ("0", "2155"),
    "decimal(65,30)": ("-" + "9" * 35 + "." + "9" * 30, "0." + "0" * 29 + "1"),
    "decimal(50,2) unsigned zerofill": ("1.5", "0"),
    "decimal(10,0)": ("-9999999999", "0"),
    "float": ("1234567.5", "3.4028234e38", "1e-45"),
    "float(7,2)": ("1.1", "-99999.99"),
    "double": ("0.1e0 + 0.2e0", "1.7976931348623157e308", "5e-324"),
    "date": ("'0042-01-01'", "'9999-12-31'", "'2031-02-31'"),
    "datetime": ("'1582-10-10 00:00:00'", "'2030-03-10 02:30:00'", "'0000-00-00'"),
    "datetime(6)": ("'1899-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'", "'2031-00-15 01:02:03.5'"),
    "timestamp(3) NULL": ("'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'", "0"),
    "time": ("'00:00:00'", "'24:00:00'", "'-838:59:59'"),
    "time(6)": ("'00:00:00.000001'", "'23:59:59.999999'", "'-00:00:00.5'"),
    "char(4)": ("''", "' é🌊'"),
    "varchar(20)": (r"'\\N'", r"'a\t\r\n\\ ''\" '", r"'a\0b\Z'"),
    "varchar(9) CHARACTER SET latin1": ("'é€'", "X'81'"),
    "varchar(9) CHARACTER SET sjis": ("'表ソ?'", "'NULL'"),
    "varchar(9) CHARACTER SET utf16": ("'🌊'", r"'\n'"),
    "tinytext CHARACTER SET cp1251": ("'Жук'", "''"),
    "longtext": ("REPEAT('é', 70000)", "'NULL'"),
    "binary(3)": ("X'00'", "X'FF5C20'"),
    "varbinary(9)": ("''", "X'5C4E090A27E0'"),
    "blob": ("X'5C4E'", "REPEAT(X'FF00', 300)"),
    r"enum('2','1','it''s','a\\b,','é')": ("'1'", r"'a\\b,'", "'é'"),
    "set('x','y','1')": ("''", "'x,1'"),
    "json": ("'null'", r"""'{"a": [9007199254740993, 0.1, "é🌊\\n"]}'"""),
    "geometry": ("ST_GeomFromText('POINT(1 2)', 4326)", "ST_GeomFromText('LINESTRING(0 0,1 1.5)')"),
    "geometrycollection": ("ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 2))')", "NULL"),
}


def every_type(make_database, count=3):
    columns = ", ".join(f"c{n} {type}" for n, type in enumerate(EVERY_TYPE))
    tuples = [[(*values, "NULL", "NULL")[row] for values in EVERY_TYPE.values()] for row in (*range(count), 3)]
    inserts = "".join(f"INSERT INTO t VALUES ({id}, {', '.join(row)});" for id, row in enumerate(tuples))
    return holding(make_database, f"CREATE TABLE t (id int PRIMARY KEY, {columns}); {inserts}")


def stored(database):
    exact = [f"CAST(c{n} AS {'DOUBLE' if 'float' in type else 'BINARY'})" for n, type in enumerate(EVERY_TYPE)]
    return database.query(f"SELECT {', '.join(exact)} FROM t ORDER BY id")


@pytest.mark.parametrize("local_infile", [1, 0])
@pytest.mark.parametrize("flavor", ["mysql", "mariadb"])
def test_every_type_between_mysql_and_mariadb(either, flavor, local_infile, set_global, request):
    origin, target = every_type(either), request.getfixturevalue(flavor)()
    set_global(target, "local_infile", local_infile)
    copy(origin, target)
    assert stored(target) == stored(origin)
    if origin.server is target.server:
        assert definition(target) == definition(origin)
    copy(origin, target)
    assert stored(target) == stored(origin)


def test_every_type_into_postgres(either, postgres):
    origin, target = every_type(either, count=2), postgres()
    copy(origin, target)
    for n, type in enumerate(EVERY_TYPE):
        ours, theirs = f"c{n}", f"c{n}"
        if type.startswith(("bit", "year")):
            ours, theirs = f"c{n} + 0", f"c{n}::int" if type == "bit(1)" else theirs
        elif type.startswith("float"):
            ours, theirs = f"CAST(c{n} AS DOUBLE)", f"c{n}::float8"
        elif type.startswith("timestamp"):
            theirs = f"c{n} AT TIME ZONE 'UTC'"
        elif type.startswith("time"):
            theirs = f"c{n} - time '00:00'"
        elif type.startswith(("char", "json")):
            theirs = f"c{n}::text"
        found = target.query(f"SELECT {theirs} FROM t ORDER BY id")
        found = [(bytes(value) if isinstance(value, memoryview) else value,) for (value,) in found]
        assert found == origin.query(f"SELECT {ours} FROM t ORDER BY id"), type


FROM_POSTGRES = [
    ("boolean", "true", "tinyint(1)", "1"),
    ("smallint", "-32768", "smallint", "-32768"),
    ("bigint", "9223372036854775807", "bigint", "9223372036854775807"),
    ("real", "1.5", "float", "1.5"),
    ("float8", "0.1", "double", "0.1"),
    ("numeric(40,5)", "1e30", "decimal(40,5)", "1" + "0" * 30 + ".00000"),
    ("numeric(3,-2)", "12300", "decimal(5,0)", "12300"),
    ("numeric(2,4)", "0.0012", "decimal(4,4)", "0.0012"),
    ("numeric(70,0)", "1e69", "longtext", "1" + "0" * 69),
    ("numeric", "'NaN'", "longtext", "NaN"),
    ("text", "'a 🌊 '", "longtext", "a 🌊 "),
    ("varchar(7)", "'a '", "varchar(7)", "a "),
    ("char(3)", "'abc'", "varchar(3)", "abc"),
    ("bytea", "'a'", "longblob", "a"),
    ("date", "'0042-01-01'", "date", "0042-01-01"),
    ("time(2)", "'24:00'", "time(2)", "24:00:00.00"),
    ("timestamp", "'2030-03-10 02:30'", "datetime(6)", "2030-03-10 02:30:00.000000"),
    ("timestamptz", "'2999-01-01 00:00:00.000001+02'", "datetime(6)", "2998-12-31 22:00:00.000001"),
    ("uuid", f"'{'a' * 32}'", "char(36)", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    ("json", """'{"b":1.10,"a":1e400}'""", "longtext", '{"b":1.10,"a":1e400}'),
    ("int[]", "'{7}'", "json", "[7]"),
    ("text[]", "'{é}'", "json", '["é"]'),
    ("float8[]", "'{0.1,NaN}'", "longtext", '[0.1,"NaN"]'),
    ("inet", "'10.0.0.1/8'", "longtext", "10.0.0.1/8"),
]


def test_every_type_from_postgres(postgres, either):
    types, values, natives, texts = zip(*FROM_POSTGRES, strict=True)
    columns = ", ".join(f"c{n} {type}" for n, type in enumerate(types))
    script = f"CREATE TABLE t ({columns}); INSERT INTO t VALUES ({', '.join(values)}); INSERT INTO t DEFAULT VALUES"
    origin, target = holding(postgres, script), either()
    copy(origin, target)
    as_text = ", ".join(f"CAST(c{n} AS CHAR)" for n in range(len(types)))
    assert rows(target, columns=as_text) == Counter([texts, (None,) * len(types)])
    if target.server.kind == "mysql":
        assert native_types(target) == {f"c{n}": native for n, native in enumerate(natives)}


def test_types_that_only_mariadb_has(mariadb, either):
    values = ("123e4567-e89b-12d3-a456-426655440000", "10.0.0.1", "2001:db8::8a2e:1", "x")
    script = f"CREATE TABLE t (u uuid PRIMARY KEY, a inet4, b inet6, c text COMPRESSED); INSERT INTO t VALUES {values}"
    origin, target = holding(mariadb, script), either()
    copy(origin, target)
    assert rows(target) == Counter([values])


def test_an_enum_whose_labels_the_server_garbles_becomes_text(either):
    script = "CREATE TABLE t (e enum('🌊','a'), q enum('?','a')); INSERT INTO t VALUES ('🌊', '?')"
    origin, target = holding(either, script), either()
    assert "the type of e" in copy(origin, target)
    assert rows(target) == Counter([("🌊", "?")])
    assert native_types(target)["q"] == "enum('?','a')"


def test_a_character_that_unicode_lacks_is_refused(mysql):
    origin = holding(mysql, "CREATE TABLE t (v varchar(3) CHARACTER SET sjis); INSERT INTO t VALUES (_sjis X'8540')")
    with pytest.raises(TailraceError, match=r"t\.v holds a character"):
        copy(origin, mysql())


def test_negative_zero_is_kept_or_refused(mysql, mariadb):
    origin, target = holding(mysql, "CREATE TABLE t (v double); INSERT INTO t VALUES (-0e0)"), mysql()
    copy(origin, target)
    assert rows(target, columns="CONCAT(v)") == Counter([("-0",)])
    with pytest.raises(TailraceError, match="negative zero"):
        copy(origin, mariadb())


def test_val_1_zero_dates_are_kept_or_refused(either, postgres, set_global):
    script = """CREATE TABLE t (id int PRIMARY KEY, d date NOT NULL, w datetime(6) NOT NULL, s timestamp NULL);
        INSERT INTO t VALUES (1, 0, 0, 0), (2, '2031-00-15', '2031-00-15', NULL), (3, '0042-01-01', '0042-01-01', 0)"""
    origin, target, other = holding(either, script), either(), postgres()
    set_global(target, "sql_mode", "TRADITIONAL,ANSI,NO_BACKSLASH_ESCAPES")
    copy(origin, target)
    as_text = "CONCAT(d), CONCAT(w), CONCAT(s)"
    assert rows(target, columns=as_text) == rows(origin, columns=as_text)
    with pytest.raises(TailraceError, match=r"id = '1' has a zero or invalid date in t\.d"):
        copy(origin, other)
    copy(origin, other, schema_save_mode="RECREATE_SCHEMA", text_columns="t.d,t.w", unfit_values="null")
    assert rows(other, columns="d, s") == Counter([("0000-00-00", None), ("2031-00-15", None), ("0042-01-01", None)])


def test_val_2_unsigned_integers_are_exact(mysql, postgres):
    largest = (255, 16777215, 4294967295, 18446744073709551615)
    script = f"""CREATE TABLE t (a tinyint unsigned, b mediumint unsigned, c int unsigned,
        d bigint unsigned PRIMARY KEY); INSERT INTO t VALUES {largest}, (0, 0, 0, 18446744073709551614)"""
    origin = holding(mysql, script)
    for target in (mysql(), postgres()):
        copy(origin, target, split_rows=1)
        assert rows(target) == Counter([largest, (0, 0, 0, 18446744073709551614)])


def test_val_3_tinyint_1_keeps_its_numbers(either, postgres):
    origin = holding(either, "CREATE TABLE t (v tinyint(1)); INSERT INTO t VALUES (-1), (0), (1), (7)")
    copy(origin, numbers := postgres())
    assert rows(numbers) == Counter([(-1,), (0,), (1,), (7,)])
    with pytest.raises(TailraceError, match=r"t\.v holds a number other than 0 and 1"):
        copy(origin, postgres(), reading={"int_type_narrowing": True})
    copy(origin, flags := postgres(), reading={"int_type_narrowing": True, "where_condition": "where v in (0, 1)"})
    assert rows(flags, columns="v::text") == Counter([("false",), ("true",)])


def test_val_4_no_zone_changes_a_time(mysql, mariadb, postgres, set_global):
    script = """CREATE TABLE t (wall datetime(6), instant timestamp(6) NULL); INSERT INTO t VALUES
        ('2030-03-10 02:30:00', '2030-11-03 05:30:00.000001'), ('1582-10-10', '2030-11-03 06:30:00')"""
    origin, sibling, other = holding(mysql, script), mariadb(), postgres()
    set_global(origin, "time_zone", "-05:00")
    set_global(sibling, "time_zone", "+09:30")
    other.execute(f"ALTER DATABASE {other.name} SET timezone = 'America/New_York'")
    copy(origin, sibling)
    copy(origin, other)
    expected = rows(origin, columns="wall, UNIX_TIMESTAMP(instant)")
    assert rows(sibling, columns="wall, UNIX_TIMESTAMP(instant)") == expected
    assert rows(other, columns="wall, extract(epoch FROM instant)") == expected


def test_val_6_wide_decimals_and_floats_are_exact(either, postgres):
    wide = "1" * 35 + "." + "7" * 30
    origin = holding(either, f"CREATE TABLE t (d decimal(65,30), f float); INSERT INTO t VALUES ({wide}, 1234567.5)")
    copy(origin, target := postgres())
    assert rows(target, columns="d, f::float8") == Counter([(Decimal(wide), 1234567.5)])
    bare = holding(postgres, f"CREATE TABLE t (n numeric); INSERT INTO t VALUES (1e-30), ({'9' * 50})")
    copy(bare, texts := either())
    assert rows(texts) == Counter([("0." + "0" * 29 + "1",), ("9" * 50,)])


def test_val_7_nul_is_refused_by_key_or_replaced(mysql, postgres):
    script = r"CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'ok'), (2, 'a\0b')"
    origin, target = holding(mysql, script), postgres()
    with pytest.raises(TailraceError, match=r"id = '2' has a NUL character in t\.v"):
        copy(origin, target)
    copy(origin, target, nul_replacement="?")
    assert rows(target) == Counter([(1, "ok"), (2, "a?b")])


def test_the_columns_of_a_query(either):
    origin, target = every_type(either), either()
    copy(origin, target, reading={"table_path": "t", "query": "SELECT * FROM t -- all"})
    text = [f"CONVERT(c{n} USING utf8mb4)" for n, type in enumerate(EVERY_TYPE) if "CHARACTER" in type]
    same = [f"c{n}" for n, type in enumerate(EVERY_TYPE) if "CHARACTER" not in type and "float" not in type]
    assert rows(target, columns=", ".join(text + same)) == rows(origin, columns=", ".join(text + same))
    query = "SELECT count(*) AS n, sum(c15) AS total, avg(c0) AS mean, NULL AS nothing, max(c28) AS top FROM t"
    copy(origin, target, reading={"query": query}, table="totals")
    assert target.query("SELECT * FROM totals") == origin.query(query)
