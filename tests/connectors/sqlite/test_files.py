"""URLs, and what goes wrong with files."""

import os
import pickle
import subprocess
import sys
from contextlib import closing

import pytest

from tailrace.connectors.sql.options import SqlSourceOptions
from tailrace.connectors.sqlite import CONNECTOR
from tailrace.model.connectors import SinkRequest
from tailrace.model.errors import TailraceError, TransientError, UsageError
from tailrace.model.work import Unit
from tailrace.testing import load_rows, sample_rows, sample_table
from tailrace.testing.rows import fitted, new_run
from tests.connectors.sqlite.support import File

TABLE, ROWS = sample_table(), sample_rows(range(500))


def test_every_spelling_of_a_url_gives_one_location(tmp_path, monkeypatch):
    folder = tmp_path / "50% odd?#"
    folder.mkdir()
    File(folder / "a.db").execute("CREATE TABLE t (v)")
    monkeypatch.chdir(folder)
    absolute = CONNECTOR.options_from_url("sqlite:///a.db", "source")["url"]
    urls = [absolute, "sqlite:///a.db", "jdbc:sqlite:a.db", "jdbc:sqlite:file:./x/../a.db"]
    sources = [pickle.dumps(CONNECTOR.open_source(SqlSourceOptions(url=url))) for url in urls]
    monkeypatch.chdir(tmp_path)
    for source in map(pickle.loads, sources):
        with closing(source):
            assert source.location == absolute and len(source.discover().tables) == 1


@pytest.mark.parametrize(
    "url", ["sqlite:///:memory:", "jdbc:sqlite::memory:", "sqlite://", "sqlite://a.db", "sqlite:///a.db?cache=shared"]
)
def test_urls_that_are_refused(url):
    with pytest.raises(UsageError):
        CONNECTOR.options_from_url(url, "sink")


def test_the_connector_loads_without_arrow():
    check = "import sys, tailrace.connectors.sqlite; sys.exit('pyarrow' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_missing_source_is_not_created(origin):
    with pytest.raises(TailraceError, match="There is no file"):
        origin.table()
    assert not origin.path.exists()


def test_folders_and_the_file_appear_at_the_claim(tmp_path):
    with closing(File(tmp_path / "new/deep/a.db").sink()) as sink:
        sink.plan(SinkRequest((TABLE,)))
        assert not (tmp_path / "new").exists()
        sink.claim(new_run())
    assert (tmp_path / "new/deep/a.db").is_file()


def test_a_file_that_is_no_database_is_left_alone(target):
    target.path.write_text("id,name\n" * 100)
    for use in (target.table, lambda: load_rows(target.sink(), TABLE, ROWS)):
        with pytest.raises(TailraceError, match="is not a SQLite database"):
            use()
    assert target.path.read_text() == "id,name\n" * 100


def test_a_lock_is_transient(origin):
    with origin.execute("CREATE TABLE t (v)").connect() as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(TransientError, match="locked"):
            origin.table(connect_timeout_ms=1)


def test_an_unwritable_place_is_found_while_planning(tmp_path, target, monkeypatch):
    (tmp_path / "file").touch()
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "file/a.db", "is not a folder")]:
        with pytest.raises(TailraceError, match=message):
            File(path).sink().plan(SinkRequest((TABLE,)))
    # Permissions do not stop root, which may be running the tests.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(TailraceError, match="is not writable"):
        target.sink().plan(SinkRequest((TABLE,)))


@pytest.mark.parametrize(("pragma", "message"), [("max_page_count = 8", "is full"), ("query_only = ON", "or written")])
def test_a_write_that_the_disk_refuses_loses_nothing(target, pragma, message):
    run = new_run()
    with closing(target.sink()) as sink:
        (destination,) = sink.plan(SinkRequest((TABLE,)))
        sink.claim(run)
        sink.prepare(run, [destination])
        sink.session.execute(f"PRAGMA {pragma}")
        with pytest.raises(TailraceError, match=message):
            sink.write(Unit(run, "a", 1), destination, fitted(TABLE, destination, ROWS))
        assert target.query("SELECT count(*) FROM sample") == [(0,)]
        sink.close()
        sink.write(Unit(run, "a", 1), destination, fitted(TABLE, destination, ROWS))
    assert target.query("SELECT count(*) FROM sample") == [(len(ROWS),)]
