"""One connection to a SQLite file."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from tailrace.connectors.sql.options import ConnectionOptions
from tailrace.connectors.sql.session import Session
from tailrace.connectors.sqlite import catalog, errors, syntax
from tailrace.connectors.sqlite.urls import database_path, url_of
from tailrace.model.errors import Problem, TailraceError, TransientError, UsageError
from tailrace.model.tables import Table, TableId

_WRITER_WAIT_SECONDS = 600
_WRITER_CACHE_KIB = 32_768
_TIMEOUT_OPTIONS = {"connect_timeout_ms", "connection_check_timeout_sec"}


class SqliteSession(Session):
    dialect = catalog.DIALECT
    driver_errors = (sqlite3.Error,)
    # A deferred transaction fails without waiting if another writer gets in between its first read and its write.
    begin = "BEGIN IMMEDIATE"
    parameter = "?"

    def __init__(self, options: ConnectionOptions, *, writable: bool) -> None:
        if options.properties:
            what = f"SQLite takes no connection property {next(iter(options.properties))}."
            raise UsageError(Problem("sqlite.properties", what, "Remove the option properties."))
        self.path = database_path(options.url.get_secret_value())
        self.location = url_of(self.path)
        self._writable = writable
        patient = writable and not _TIMEOUT_OPTIONS & options.model_fields_set
        self._wait_seconds = _WRITER_WAIT_SECONDS if patient else options.connect_seconds

    def _connect(self) -> sqlite3.Connection:
        if not self.file_exists():
            fix = "Check the path: sqlite:///file.db is relative, and sqlite:////folder/file.db is absolute."
            raise TailraceError(Problem("sqlite.missing-file", f"There is no file {self.path}.", fix))
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode={'rw' if self._writable else 'ro'}",
            uri=True,
            timeout=self._wait_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        syntax.add_functions(connection)
        if self._writable:
            try:
                # EXTRA also syncs the removal of the journal, which is the commit.
                for setting in ("synchronous = EXTRA", "foreign_keys = OFF", f"cache_size = -{_WRITER_CACHE_KIB}"):
                    connection.execute(f"PRAGMA {setting}")
            except sqlite3.Error:
                connection.close()
                raise
        return connection

    def file_exists(self) -> bool:
        try:
            return self.path.is_file()
        except OSError as error:
            raise self._inaccessible("reach", error) from None

    def create_file(self) -> None:
        """An empty file is an empty database."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Closing a file drops this process's locks on it, so one that exists is not opened.
            if not self.path.is_file():
                self.path.open("ab").close()
        except OSError as error:
            raise self._inaccessible("create", error) from None

    def _inaccessible(self, doing: str, error: OSError) -> TailraceError:
        fix = "Check the path, the folder's permissions and the free space."
        return TailraceError(Problem("sqlite.access", f"Could not {doing} {self.path}: {error.strerror}.", fix))

    def is_in_use(self) -> bool:
        """Whether another connection holds a lock that a commit would have to wait for."""
        self.execute("PRAGMA busy_timeout = 0")
        try:
            self.execute("BEGIN EXCLUSIVE")
            self.execute("ROLLBACK")
        except TransientError:
            return True
        finally:
            self.execute(f"PRAGMA busy_timeout = {self._wait_seconds * 1000}")
        return False

    def change_rows(self, sql: str, rows: Iterable[Sequence[Any]], doing: str) -> int:
        """Like `execute_many`, but returns the number of rows changed."""
        with self.explaining(doing), closing(self.connection.executemany(sql, rows)) as cursor:
            return cursor.rowcount

    def explain(self, error: Exception, doing: str) -> TailraceError:
        return errors.explain(error, doing, self.path)

    def literal(self, text: str) -> str:
        return syntax.literal(text)

    def name(self, table: TableId) -> str:
        return self.quote(table.name)

    def list_tables(self) -> list[TableId]:
        return [TableId(entry.name) for entry in catalog.read_entries(self) if entry.kind == "table"]

    def read_tables(self, ids: Sequence[TableId]) -> dict[TableId, Table]:
        return catalog.read_tables(self, ids)
