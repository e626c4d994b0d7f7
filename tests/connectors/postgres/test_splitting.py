from collections import Counter
from contextlib import closing

import pytest

from tailrace import TailraceError
from tailrace.connectors.postgres import CONNECTOR
from tailrace.connectors.sql.options import SqlSourceOptions
from tailrace.model.work import SplitRequest
from tailrace.testing import rows_in

SERIES = "FROM generate_series(1, 1000) i"
KEYS = {
    "read_2_extremes": (
        "k bigint PRIMARY KEY",
        f"SELECT i {SERIES} UNION VALUES (-9223372036854775808), (9223372036854775807)",
    ),
    "read_2_skewed_composite": (
        "tenant int, k int, PRIMARY KEY (tenant, k)",
        f"SELECT CASE WHEN i > 990 THEN i ELSE 1 END, i {SERIES}",
    ),
    "sparse": ("k numeric PRIMARY KEY", f"SELECT 1.1 ^ i {SERIES}"),
    "uuid": ("k uuid PRIMARY KEY", f"SELECT md5(i::text)::uuid {SERIES}"),
    "text": (
        'k text COLLATE "en-US-x-icu" PRIMARY KEY',
        f"SELECT (ARRAY['a''', 'B\\', 'É%'])[i % 3 + 1] || i {SERIES}",
    ),
    "bytes": ("k bytea PRIMARY KEY", f"SELECT decode(md5(i::text), 'hex') {SERIES}"),
    "float": ("k real PRIMARY KEY", f"SELECT i / 7.0 {SERIES} UNION SELECT 'NaN'"),
    "instant": ("k timestamptz PRIMARY KEY", f"SELECT timestamptz '2030-01-01' + i * interval '1 us' {SERIES}"),
    "unique_only": ("k int NOT NULL UNIQUE", f"SELECT i {SERIES}"),
    "none": ("k int, filler char(200)", f"SELECT i % 5, 'x' {SERIES}"),
}


def split_contents(database, rows, **options):
    with closing(CONNECTOR.open_source(SqlSourceOptions(url=database.url, **options))) as source:
        (table,) = source.discover().tables
        return [rows_in(source.read(table, split), table) for split in source.split(table, SplitRequest(rows)).splits]


@pytest.mark.parametrize(("columns", "rows"), KEYS.values(), ids=KEYS)
def test_splits_are_even_and_hold_each_row_once_whatever_the_statistics(postgres, columns, rows):
    database = postgres()
    database.execute(f"CREATE TABLE t ({columns}) WITH (autovacuum_enabled = off); ANALYZE t; INSERT INTO t {rows}")

    parts = split_contents(database, 100)

    (whole,) = split_contents(database, 10_000)
    assert whole.total() == database.query("SELECT count(*) FROM t")[0][0]
    assert sum(parts, Counter()) == whole
    assert all(80 <= part.total() <= 100 for part in parts)


def test_read_1_only_the_database_orders_keys(postgres):
    database = postgres()
    database.execute("""CREATE TABLE t (k varchar(9) COLLATE "en-US-x-icu" PRIMARY KEY)""")
    database.execute("INSERT INTO t VALUES ('ant'), ('Bee'), ('cow'), ('Éel'), ('Yak')")

    parts = split_contents(database, 2)

    assert [{key for (key,) in part} for part in parts] == [{"ant", "Bee"}, {"cow", "Éel"}, {"Yak"}]


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_large_bloated_table_is_split_evenly_from_a_sample(postgres, key):
    database = postgres()
    database.execute(
        f"CREATE TABLE t (id int {key}, filler char(900)); INSERT INTO t SELECT i, '' FROM generate_series(1, 40000) i"
    )
    database.execute("DELETE FROM t WHERE id <= 20000 AND id % 10 > 0")

    parts = split_contents(database, 6000)

    assert sorted(int(id) for part in parts for id, _ in part.elements()) == [
        id for (id,) in database.query("SELECT id FROM t ORDER BY 1")
    ]
    assert all(3500 < part.total() < 7500 for part in parts)


@pytest.mark.parametrize("values", [[None, "5", "9"], [None, None, None], []], ids=["some", "all", "empty"])
def test_read_3_one_split_owns_null(postgres, values):
    database = postgres()
    database.execute("CREATE TABLE t AS SELECT unnest(%s::int[]) AS v", [values])

    parts = split_contents(database, 1, table_path="t", partition_column="v")

    assert sum(parts, Counter()) == Counter((value,) for value in values)


def test_row_security_and_missing_grants_are_refused_together(postgres):
    database = postgres()
    user = f"reader_{database.name}"
    database.execute(
        f"CREATE ROLE {user} LOGIN PASSWORD 'reading-only'; CREATE TABLE closed (a int); CREATE TABLE guarded (a int);"
        f"GRANT SELECT ON guarded TO {user}; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY"
    )

    with (
        closing(CONNECTOR.open_source(SqlSourceOptions(url=database.url_as(user, "reading-only")))) as source,
        pytest.raises(TailraceError) as raised,
    ):
        source.discover()

    assert {problem.code for problem in raised.value.problems} == {"postgres.privilege", "postgres.row-security"}
