import sqlite3
from contextlib import closing

import pytest

from tailrace.model.errors import TailraceError, UsageError
from tailrace.state.metadata import Metadata


def test_a_newer_format_is_refused_and_left_alone(tailrace_home):
    path = tailrace_home / "metadata.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(TailraceError, match="format 2, which is newer"):
        Metadata()
    assert path.read_bytes() == before


def test_a_damaged_database_is_named(tailrace_home):
    (tailrace_home / "metadata.db").write_text("not a database " * 100)
    with pytest.raises(TailraceError, match=r"metadata\.db is damaged"):
        Metadata()


def test_a_job_has_one_holder_at_a_time():
    with closing(Metadata()) as first, closing(Metadata()) as second:
        with first.exclusive("a"), second.exclusive("b"):
            assert second.is_running("a")
            with pytest.raises(UsageError, match="running in another process"), second.exclusive("a"):
                pass
        assert not second.is_running("a")
