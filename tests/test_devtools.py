"""The test servers are what the other tests assume."""

import gzip
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg2
import pymysql
import pytest

from devtools import toolchain

DATABASE_ERRORS = (psycopg2.Error, pymysql.MySQLError)


@pytest.fixture(params=["postgres", "mysql", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)()


def test_scripts_keep_four_byte_characters(database, tmp_path):
    script = tmp_path / "rows.sql.gz"
    script.write_bytes(gzip.compress("INSERT INTO t VALUES ('🌊');".encode()))
    database.execute("CREATE TABLE t (v varchar(1)); INSERT INTO t VALUES (%s);", ["🌊"])
    database.load(script)
    assert database.query("SELECT v FROM t") == [("🌊",), ("🌊",)]


def test_an_error_late_in_a_script_is_raised(database, tmp_path):
    script = tmp_path / "bad.sql"
    script.write_text("SELECT 1; SELECT * FROM absent; SELECT 2;")
    with pytest.raises(DATABASE_ERRORS, match="absent"):
        database.execute(script.read_text())
    with pytest.raises(RuntimeError, match="absent"):
        database.load(script)


def test_the_password_is_checked(database, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(database.server, "password", "wrong")
        with pytest.raises(DATABASE_ERRORS, match=r"authentication failed|Access denied"):
            database.connect()


def test_a_prepared_transaction_does_not_block_the_drop(database):
    database.execute("CREATE TABLE t (v int)")
    if database.server.kind == "postgres":
        database.execute("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'left'")
    else:
        database.execute("XA START 'left'; INSERT INTO t VALUES (1); XA END 'left'; XA PREPARE 'left'")
    with closing(database.connect()):
        database.drop()
    with pytest.raises(DATABASE_ERRORS):
        database.connect()


def test_postgres_has_icu_collations(postgres):
    assert postgres().query("""SELECT 'a' < 'B', 'a' < 'B' COLLATE "en-US-x-icu" """) == [(False, True)]


def test_a_killed_owner_leaves_nothing_behind():
    program = "from devtools.servers import *; print(start_postgres().folder, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[1], **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        assert (folder / "data").is_dir()
        owner.kill()
    # The folder goes only after the server has ended.
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not folder.exists()


def test_a_tool_that_cannot_be_had_says_what_to_install(tmp_path, monkeypatch):
    absent = toolchain.Tool("Absent 1", "absent", r"(\d+)", (1,), advice="install absent", conda=("absent",))
    monkeypatch.setitem(toolchain.TOOLS, "absent", absent)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TAILRACE_DEV_TOOLS", str(tmp_path))
    with pytest.raises(toolchain.MissingToolError, match=r"(?s)micromamba is not on PATH.*install absent"):
        toolchain.require("absent")
