"""A table with every PostgreSQL type, and the awkward values of each."""

PRELUDE = """
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE SCHEMA kinds;
    CREATE TYPE kinds.mood AS ENUM ('sad', 'it''s ok', 'happy');
    CREATE DOMAIN kinds.price AS numeric(8,2) DEFAULT 1 CHECK (VALUE >= 0);
    CREATE DOMAIN "Dear Price" AS kinds.price CHECK (VALUE > 5);
    CREATE TYPE pair AS (feeling kinds.mood, "x y" text);
    CREATE TYPE span AS RANGE (SUBTYPE = float8);
"""
_TEXTS = ["", " a ", "\\N", "\\.", "\\\\n", "a\tb\nc\r\b\f\v", '"', "\ufeffmark", "🌊", "NULL"]
_FLOATS = ["NaN", "Infinity", "-Infinity", "-0", "0.1"]
_DATES = ["infinity", "-infinity", "0044-03-15 BC", "12000-01-01", "0042-01-01", "1582-10-10", "1899-01-01"]
_MOMENTS = [*_DATES, "2030-03-10 02:30:00", "2030-11-03 05:30:00.000001", "294276-12-31 23:59:59.999999"]
VALUES = {
    "text": _TEXTS,
    "varchar(20)": _TEXTS,
    "char(12)": _TEXTS,
    "bpchar": ["a  ", ""],
    '"char"': ["a", "\\303"],
    "name": ["x"],
    "boolean": ["true", "false"],
    "smallint": ["-32768", "32767"],
    "integer": ["-2147483648", "2147483647"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "oid": ["4294967295"],
    "real": [*_FLOATS, "1234567.5", "7.038531e-26", "1e-45", "3.4028235e38"],
    "double precision": [*_FLOATS, "5e-324", "1.7976931348623157e308"],
    "numeric": ["NaN", "Infinity", "-Infinity", "1e-30", "1" * 50, "1.10", "-0.000"],
    "numeric(12,2)": ["0", "-0.01", "9999999999.99", "-10000", "NaN"],
    "numeric(18,0)": ["999999999999999999", "-999999999999999999", "0"],
    "numeric(17,1)": ["9999999999999999.9", "-0.1"],
    "numeric(9,9)": ["0.000000001", "-0.999999999"],
    "numeric(38,20)": ["1e-20", "-999999999999999999.99999999999999999999"],
    "numeric(65,30)": ["1e-30", "9" * 35],
    "numeric(3,-2)": ["12300"],
    "numeric(2,5)": ["0.00012"],
    "money": ["-92233720368547758.08", "0.01"],
    "bytea": ["", "\\x00ff5c0a09"],
    "date": _DATES,
    "timestamp": _MOMENTS,
    "timestamp(0)": ["2030-01-01 00:00:01", "infinity"],
    "timestamptz": [*_MOMENTS[:-1], "2030-11-03 06:30:00+00", "1800-01-01 00:00 America/New_York"],
    "time": ["24:00:00", "00:00:00", "23:59:59.999999"],
    "timetz": ["12:00:00.5-09:30"],
    "interval": ["-1 year 2 mons -3 days 04:05:06.000007", "-1 day +1 second", "infinity"],
    "interval day to second(2)": ["3 days 0.25 seconds"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"b": 1,  "a":\n1.00, "a": "\\u0000\\n"}', "null"],
    "jsonb": ['{"n": 1234567890123456789012345.678900}', '"\\\\"'],
    "jsonpath": ["$.a[*] ? (@ > 2)"],
    "xml": ["<a>1</a>text"],
    "bit(3)": ["101"],
    "varbit": ["", "0110"],
    "inet": ["127.0.0.1/8", "::1"],
    "cidr": ["127.0.0.0/8"],
    "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "point": ["(0.1,NaN)"],
    "line": ["{1,2,3}"],
    "lseg": ["[(0,0),(1,1)]"],
    "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]"],
    "polygon": ["((0,0),(1,1),(1,0))"],
    "circle": ["<(0,0),0.1>"],
    "tsvector": ["'it''s':1A b:2"],
    "tsquery": ["a & !b"],
    "int4range": ["empty", "[1,5)"],
    "tstzrange": ["[2030-01-01,infinity]"],
    "nummultirange": ["{[1,2.50),(3,)}"],
    "pg_lsn": ["FF/1"],
    "pg_snapshot": ["10:20:10,14"],
    "tid": ["(1,2)"],
    "xid": ["7"],
    "xid8": ["18446744073709551615"],
    "int2vector": ["1 2"],
    "regclass": ["pg_class"],
    "regtype": ["kinds.mood"],
    "integer[]": ["{}", "{1,NULL}", "{{1,2},{3,4}}", "[0:1]={1,2}"],
    "boolean[]": ["{t,f,NULL}"],
    "real[]": ["{NaN,-Infinity,-0,0.1,7.038531e-26}"],
    "double precision[]": ["{5e-324,1e300,-0}"],
    "text[]": ['{"",NULL,"NULL","a,b","q\\"\\\\","{","\n"}', "{{a},{b}}", "[2:2]={x}"],
    "varchar(3)[]": ["{abc}"],
    "char(3)[]": ["{a}"],
    "numeric[]": ["{1.10,NaN}"],
    "bytea[]": ['{"\\\\x00"}'],
    "timestamptz[]": ["{infinity,2030-01-01}"],
    "citext": ["MiXed"],
    "hstore": ['"a"=>NULL'],
    "kinds.mood": ["it's ok"],
    "kinds.mood[]": ["{sad,happy}"],
    '"Dear Price"': ["6.50"],
    "pair": ['(sad,"a,b")', "(,)"],
    "span": ["[0.1,2)"],
    "span_multirange": ["{[0.1,2)}"],
}


def create_type_tables(database):
    """One table for each type, so that each can take its own route. Returns their names."""
    database.execute(PRELUDE)
    names = []
    for number, (type, values) in enumerate(VALUES.items()):
        names.append(f"t{number:02}_" + "".join(filter(str.isalnum, type.lower())))
        rows = ", ".join(f"(%s::{type}, {id})" for id in range(len(values) + 1))
        database.execute(
            f"CREATE TABLE {names[-1]} (v {type}, id int PRIMARY KEY); INSERT INTO {names[-1]} VALUES {rows}",
            [*values[::-1], None],
        )
    return names
