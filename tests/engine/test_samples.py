"""Real databases. Each copy is judged by `verify` and by direct SQL."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import tailrace
from tests.support import parquet_rows, postgres_definitions, texts

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture
def pagila(shared, postgres):
    database = postgres()
    for name in ("schema.sql", "data.sql.gz"):
        database.load(shared / "samples/pagila" / name)
    return database


def pagila_tables(database):
    query = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')"
    names = [name for (name,) in database.query(f"{query} AND NOT relispartition")]
    assert len(names) == 15
    return names


def comparable(rows):
    """Evens out how the drivers present one value."""

    def plain(value):
        match value:
            case datetime():
                return str(value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value)
            case float():
                return Decimal(repr(value))
            case memoryview():
                return bytes(value)
            case list():
                return tuple(value)
            case str() if value.startswith('["'):
                return tuple(json.loads(value))
        return value

    return Counter(tuple(map(plain, row)) for row in rows)


def test_pagila_to_postgres(pagila, postgres):
    target = postgres()

    result = tailrace.sync(pagila.url, target.url)

    assert postgres_definitions(target) == postgres_definitions(pagila)
    assert all(texts(target, table) == texts(pagila, table) for table in pagila_tables(pagila))
    assert {table.method for table in tailrace.verify(pagila.url, target.url).tables if table.equal} == {"database"}
    assert all(part in " ".join(result.notes) for part in ("actor_info", "film_in_stock", "the trigger last_updated"))

    tailrace.sync(pagila.url, target.url, replace=True, chunk_rows=5000)

    assert postgres_definitions(target) == postgres_definitions(pagila)
    assert tailrace.verify(pagila.url, target.url)


def test_pagila_to_mysql(pagila, mysql):
    target = mysql()

    tailrace.sync(pagila.url, target.url)

    for table in pagila_tables(pagila):
        assert comparable(target.query(f"SELECT * FROM `{table}`")) == comparable(pagila.query(f"TABLE {table}"))
    assert tailrace.verify(pagila.url, target.url)


def test_pagila_to_parquet_that_spark_reads(pagila, tmp_path, spark):
    url = f"{tmp_path}/lake?format=parquet"

    tailrace.sync(pagila.url, url)

    for table in pagila_tables(pagila):
        assert comparable(parquet_rows(tmp_path / "lake" / table)) == comparable(pagila.query(f"TABLE {table}"))
    assert tailrace.verify(pagila.url, url)
    films = spark.read.parquet(str(tmp_path / "lake/film")).select("title", "rental_rate", "special_features").collect()
    assert comparable(films) == comparable(pagila.query("SELECT title, rental_rate, special_features FROM film"))


def test_chinook_from_mysql(shared, mysql, postgres):
    source, target = mysql("Chinook"), postgres()
    source.load(shared / "samples/chinook/mysql.sql.gz")

    tailrace.sync(source.url, target.url)

    tables = source.query("SHOW TABLES")
    assert len(tables) == 11
    for (table,) in tables:
        assert Counter(target.query(f'TABLE "{table}"')) == Counter(source.query(f"TABLE `{table}`"))
    assert tailrace.verify(source.url, target.url)


def test_chinook_from_sqlite(shared, postgres):
    path, target = shared / "samples/chinook/chinook.sqlite", postgres()

    tailrace.sync(f"sqlite:///{path}", target.url)

    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as source:
        tables = source.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        assert len(tables) == 11
        for (table,) in tables:
            assert comparable(target.query(f'TABLE "{table}"')) == comparable(source.execute(f"SELECT * FROM {table}"))
    assert tailrace.verify(f"sqlite:///{path}", target.url)
