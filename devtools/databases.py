"""One database on a throwaway server, reached without any of Tailrace's own code."""

from __future__ import annotations

import gzip
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote

import psycopg2
import pymysql
from pymysql.constants import CLIENT

if TYPE_CHECKING:
    from devtools.servers import Server

HOST = "127.0.0.1"

Params = Sequence[Any] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Database(ABC):
    server: Server
    name: str

    scheme: ClassVar[str]
    quote_mark: ClassVar[str]

    @property
    def user(self) -> str:
        return self.server.user

    @property
    def password(self) -> str:
        return self.server.password

    @property
    def url(self) -> str:
        return self.url_as(self.user, self.password)

    def url_as(self, user: str, password: str | None) -> str:
        """The URL for another account; with no password, one that is safe on a command line."""
        secret = "" if password is None else f":{quote(password, safe='')}"
        return f"{self.scheme}://{quote(user, safe='')}{secret}@{self._address}"

    @property
    def jdbc_url(self) -> str:
        return f"jdbc:{self.scheme}://{self._address}"

    def query(self, sql: str, params: Params = None) -> list[tuple[Any, ...]]:
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql, params)
            return list(cursor.fetchall())

    def load(self, path: Path | str, *options: str) -> None:
        """Runs a .sql or .sql.gz file through the database's own client, which also gets `options`."""
        path = Path(path)
        script = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        environment = {**os.environ, **self.client_environment}
        result = subprocess.run([*self.client_command, *options], input=script, capture_output=True, env=environment)
        if result.returncode:
            raise RuntimeError(f"Loading {path} failed: {result.stderr.decode(errors='replace')[-2000:]}")

    @property
    @abstractmethod
    def client_command(self) -> list[str]:
        """The command that connects the database's own client, given `client_environment`."""

    @property
    @abstractmethod
    def client_environment(self) -> dict[str, str]:
        """The variables that carry the password."""

    @abstractmethod
    def connect(self) -> Any:
        """Opens a plain DB-API connection in autocommit mode."""

    @abstractmethod
    def execute(self, script: str, params: Params = None) -> None:
        """Runs one or more statements on a new connection."""

    @abstractmethod
    def drop(self) -> None:
        """Drops the database, whatever a crashed client left open in it."""

    @property
    def quoted_name(self) -> str:
        mark = self.quote_mark
        return mark + self.name.replace(mark, mark * 2) + mark

    @property
    def _address(self) -> str:
        return f"{HOST}:{self.server.port}/{quote(self.name, safe='')}"


class PostgresDatabase(Database):
    scheme = "postgresql"
    quote_mark = '"'

    @property
    def client_command(self) -> list[str]:
        address = [f"--host={HOST}", f"--port={self.server.port}", f"--username={self.user}", f"--dbname={self.name}"]
        return [str(self.server.bin / "psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", *address]

    @property
    def client_environment(self) -> dict[str, str]:
        return {"PGPASSWORD": self.password, "PGCLIENTENCODING": "UTF8"}

    def connect(self) -> Any:
        connection = psycopg2.connect(
            host=HOST, port=self.server.port, user=self.user, password=self.password, dbname=self.name
        )
        connection.autocommit = True
        return connection

    def execute(self, script: str, params: Params = None) -> None:
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(script, params)

    def drop(self) -> None:
        admin = self.server.admin
        for (gid,) in admin.query("SELECT gid FROM pg_prepared_xacts WHERE database = %s", [self.name]):
            self.execute("ROLLBACK PREPARED %s", [gid])
        admin.execute(
            "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE database = %s", [self.name]
        )
        admin.execute(f"DROP DATABASE IF EXISTS {self.quoted_name} WITH (FORCE)")


class MySQLDatabase(Database):
    scheme = "mysql"
    quote_mark = "`"

    @property
    def client_command(self) -> list[str]:
        address = [f"--host={HOST}", f"--port={self.server.port}", f"--user={self.user}", f"--database={self.name}"]
        return [str(self.server.bin / self.server.kind), "--no-defaults", "--default-character-set=utf8mb4", *address]

    @property
    def client_environment(self) -> dict[str, str]:
        return {"MYSQL_PWD": self.password}

    def connect(self, client_flag: int = 0) -> Any:
        return pymysql.connect(
            host=HOST,
            port=self.server.port,
            user=self.user,
            password=self.password,
            database=self.name,
            charset="utf8mb4",
            autocommit=True,
            client_flag=client_flag,
            ssl_disabled=True,  # On loopback, TLS would only add the time to load certificates.
        )

    def execute(self, script: str, params: Params = None) -> None:
        with closing(self.connect(CLIENT.MULTI_STATEMENTS)) as connection, connection.cursor() as cursor:
            cursor.execute(script.strip(), params)
            # A later statement's error shows only when its result is read.
            while cursor.nextset():
                pass

    def drop(self) -> None:
        with closing(self.server.admin.connect()) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT id FROM information_schema.processlist WHERE db = %s", [self.name])
            for (thread,) in cursor.fetchall():
                with suppress(pymysql.MySQLError):  # It may have ended meanwhile.
                    cursor.execute("KILL %s", [thread])
            # Prepared transactions keep their locks, and the server does not say which database they touched.
            cursor.execute("XA RECOVER")
            for format_id, length, _, data in cursor.fetchall():
                xid = data.encode() if isinstance(data, str) else data
                with suppress(pymysql.MySQLError):
                    cursor.execute(f"XA ROLLBACK X'{xid[:length].hex()}', X'{xid[length:].hex()}', {format_id}")
            cursor.execute("SET lock_wait_timeout = 30")
            cursor.execute(f"DROP DATABASE IF EXISTS {self.quoted_name}")
