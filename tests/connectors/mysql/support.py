from collections import Counter
from contextlib import closing

from tailrace.connectors.registry import connector_for_url
from tailrace.connectors.sql.options import SqlSinkOptions, SqlSourceOptions
from tailrace.testing import copy_directly

LENIENT = "SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00';"


def source(database, **options):
    url = getattr(database, "url", database)
    return connector_for_url(url).open_source(SqlSourceOptions(url=url, **options))


def sink(database, /, **options):
    url = getattr(database, "url", database)
    return connector_for_url(url).open_sink(SqlSinkOptions(url=url, **options))


def copy(origin, target, *, reading=None, split_rows=1_000_000, **options):
    """Returns the notes on what was not carried over."""
    writer = sink(target, **options)
    destinations = copy_directly(source(origin, **reading or {}), writer, writer.options, split_rows=split_rows)
    return " ".join(note for destination in destinations for note in destination.notes)


def discover(database, **options):
    with closing(source(database, **options)) as reader:
        return reader.discover()


def holding(make_database, script):
    database = make_database()
    database.execute(script if database.scheme == "postgresql" else LENIENT + script)
    return database


def rows(database, table="t", columns="*"):
    return Counter(database.query(f"SELECT {columns} FROM {table}"))


def definition(database, table="t"):
    with closing(database.connect()) as connection, connection.cursor() as cursor:
        connection.use_unicode = False
        cursor.execute(f"SHOW CREATE TABLE {table}")
        return cursor.fetchone()[1].decode(errors="replace").replace(" ROW_FORMAT=DYNAMIC", "")


def native_types(database, table="t"):
    return dict(
        database.query(
            "SELECT column_name, column_type FROM information_schema.columns "
            "WHERE table_schema = database() AND table_name = %s",
            [table],
        )
    )
