"""The servers, the loaded sources, and a fresh target for each run."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import checksum
from bench.process import ROOT, BenchError
from devtools.servers import Database, Server, start_mysql, start_postgres

POSTGRES_SCRIPT = ROOT.parent / "shared/bench/orders.postgres.sql"
MYSQL_SCRIPT = ROOT / "bench/orders.mysql.sql"

Target = Database | Path
"""A PostgreSQL database, or a folder for Parquet."""


@dataclass(frozen=True)
class Source:
    database: Database
    rows: int
    checksum: checksum.Checksum


class Workload(ExitStack):
    """Starts each server when it is first needed and stops them all on exit."""

    def __init__(self, keep_data: Path | None) -> None:
        super().__init__()
        if not POSTGRES_SCRIPT.exists():
            raise BenchError(f"The benchmark's table is defined in {POSTGRES_SCRIPT}, which does not exist.")
        self._keep_data = keep_data
        self._servers: dict[str, Server] = {}

    def source(self, kind: str, rows: int) -> Source:
        if kind not in self._servers:
            start = start_postgres if kind == "postgres" else start_mysql
            folder = self._keep_data / kind if self._keep_data else None
            self._servers[kind] = self.enter_context(start(durable=True, folder=folder))
        database = self._servers[kind].database(f"orders_{rows}")
        self._load(database, rows)
        content = checksum.of_table(database)
        if content.rows != rows:
            raise BenchError(
                f"{database.name} has {content.rows:,} rows. Remove {database.server.folder} to reload it."
            )
        return Source(database, rows, content)

    @contextmanager
    def target(self, kind: str) -> Iterator[Target]:
        if kind == "parquet":
            with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder:
                self._checkpoint()
                yield Path(folder)
            return
        if "target" not in self._servers:
            self._servers["target"] = self.enter_context(start_postgres(durable=True))
        database = self._servers["target"].create_database()
        try:
            self._checkpoint()
            yield database
        finally:
            database.drop()

    def _checkpoint(self) -> None:
        """No run pays for the writes of the one before."""
        for server in self._servers.values():
            if server.kind == "postgres":
                server.admin.execute("CHECKPOINT")

    @staticmethod
    def _load(database: Database, rows: int) -> None:
        server = database.server
        loaded = server.folder / f"{database.name}.loaded"
        if loaded.exists():
            return
        print(f"Loading {rows:,} rows into {server.kind}", file=sys.stderr)
        database.drop()
        server.create_database(database.name)
        if server.kind == "postgres":
            database.load(POSTGRES_SCRIPT, f"--set=rows={rows}")
        else:
            database.load(MYSQL_SCRIPT, f"--init-command=SET @rows = {rows}")
        loaded.touch()
