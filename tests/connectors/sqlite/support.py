"""A database file, reached by direct SQL and through the connector."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tailrace.connectors.sql.options import SqlSinkOptions, SqlSourceOptions
from tailrace.connectors.sqlite import CONNECTOR
from tailrace.testing import copy_directly


@dataclass(frozen=True)
class File:
    path: Path

    @property
    def url(self):
        return f"sqlite:///{self.path}"

    def connect(self):
        return closing(sqlite3.connect(self.path, isolation_level=None))

    def execute(self, script):
        with self.connect() as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {script}")
        return self

    def insert(self, table, rows):
        with self.connect() as connection:
            connection.execute("BEGIN")
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
            connection.execute("COMMIT")
        return self

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def stored(self, table):
        """The rows by repr, which tells 1 from 1.0 and 0.0 from -0.0."""
        return Counter(map(repr, self.query(f'SELECT * FROM "{table}"')))

    def declared(self, table):
        return dict(self.query(f"SELECT name, type FROM pragma_table_xinfo('{table}')"))

    def source(self, **options):
        return CONNECTOR.open_source(SqlSourceOptions(url=self.url, **options))

    def sink(self, **options):
        return CONNECTOR.open_sink(SqlSinkOptions(url=self.url, **options))

    def table(self, **options):
        with closing(self.source(**options)) as source:
            (table,) = source.discover().tables
        return table

    def copy_to(self, target, *, tables=(), split_rows=1000, **sink_options):
        """Returns the notes on what was not carried over."""
        destinations = copy_directly(self.source(tables=tables), target.sink(**sink_options), split_rows=split_rows)
        return " ".join(note for destination in destinations for note in destination.notes)
