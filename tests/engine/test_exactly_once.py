"""A keyless table with duplicate rows shows any lost or doubled write."""

import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

import tailrace
from tailrace.spark import tasks
from tests.support import KEYLESS, at_point, contents, crashing_at, parquet_contents

pytestmark = pytest.mark.usefixtures("spark")

SPLIT = {"chunk_rows": 100}
STAGED = ("postgres-prepared", "mysql-prepared", "parquet")


@pytest.fixture
def source(postgres):
    database = postgres()
    database.execute(KEYLESS)
    return database


@pytest.fixture
def target(request, tmp_path):
    """A URL, and a function that gives the rows there."""
    kind, _, prepared = request.param.partition("-")
    if kind == "parquet":
        return f"{tmp_path}/lake?format=parquet", lambda: parquet_contents(tmp_path / "lake")
    if kind == "sqlite":

        def rows():
            with closing(sqlite3.connect(tmp_path / "copy.db")) as connection:
                return Counter(connection.execute("SELECT * FROM log"))

        return f"sqlite:///{tmp_path}/copy.db", rows
    database = request.getfixturevalue(kind)()
    return database.url + "?is_exactly_once=true" * bool(prepared), lambda: contents(database, "log")


def targets(*kinds):
    return pytest.mark.parametrize("target", kinds, indirect=True)


EVERY_TARGET = targets("postgres", "mysql", "sqlite", *STAGED)


@EVERY_TARGET
@pytest.mark.parametrize("point", ["after_write", "after_checkpoint"])
def test_a_crash_neither_loses_nor_doubles(source, target, point):
    url, rows = target
    with crashing_at(point, after=2):
        tailrace.sync(source.url, url, **SPLIT)

    resumed = tailrace.sync(source.url, url, **SPLIT)

    assert rows() == contents(source, "log")
    assert 0 < resumed.rows_written <= 400


@targets("parquet")
def test_a_crash_between_two_commits_of_one_checkpoint(source, target):
    source.execute("CREATE TABLE a AS TABLE log; CREATE TABLE b AS TABLE log")
    url, rows = target
    with crashing_at("mid_commit"):
        tailrace.sync(source.url, url, parallelism=1)

    resumed = tailrace.sync(source.url, url)

    assert resumed.rows_written == 0
    assert tailrace.verify(source.url, url)
    assert set(rows().values()) <= {count * copies for count in contents(source, "log").values() for copies in (1, 3)}
    assert rows().keys() == contents(source, "log").keys()


@targets("postgres", "parquet")
@pytest.mark.parametrize("point", ["after_prepare", "after_commit", "before_release"])
def test_a_crash_at_the_edges_of_a_run(source, target, point):
    url, rows = target
    with crashing_at(point):
        tailrace.sync(source.url, url, **SPLIT)

    assert tailrace.sync(source.url, url, **SPLIT).status == "finished"
    assert rows() == contents(source, "log")


@targets(*STAGED)
def test_staged_rows_appear_only_after_their_checkpoint(source, target):
    url, rows = target
    seen = []
    with at_point("after_checkpoint", lambda: seen.append(rows())):
        tailrace.sync(source.url, url)

    assert seen == [Counter()]
    assert rows() == contents(source, "log")


@EVERY_TARGET
def test_out_1_a_task_that_dies_after_writing_runs_again_and_lands_once(source, target, monkeypatch, tmp_path):
    url, rows = target
    deaths = tmp_path / "deaths"

    def die_after_writing(task):
        from pyspark import TaskContext

        from tailrace.spark.tasks import run_task

        outcomes = run_task(task)
        if TaskContext.get().attemptNumber() == 0:
            with deaths.open("a") as file:
                file.write("x")
            os._exit(1)
        return outcomes

    monkeypatch.setattr(tasks, "run_task", die_after_writing)
    result = tailrace.sync(source.url, url, chunk_rows=300)

    assert deaths.read_text() == "xx"
    assert rows() == contents(source, "log")
    assert result.rows_written == 600
    assert not list(tmp_path.glob("lake/**/_tailrace*"))


@targets("postgres", "parquet")
@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM log WHERE ctid = '(0,1)'; UPDATE log SET b = 'moved' WHERE ctid = '(0,2)'",
        "DELETE FROM log WHERE a < 10; CREATE INDEX by_a ON log (a); CLUSTER log USING by_a",
    ],
    ids=["updated", "rewritten"],
)
def test_read_4_a_keyless_table_that_changes_between_tries_starts_again(source, target, change):
    url, rows = target
    with crashing_at("after_commit", after=2):
        tailrace.sync(source.url, url, **SPLIT)
    source.execute(change)

    resumed = tailrace.sync(source.url, url, **SPLIT)

    assert rows() == contents(source, "log")
    assert any("starts again" in note for note in resumed.notes)


def test_read_4_a_keyless_mysql_table_that_changes_during_the_copy(source, mysql, postgres):
    origin, target = mysql(), postgres()
    tailrace.sync(source.url, origin.url)

    with at_point("after_commit", lambda: origin.execute("UPDATE log SET b = 'moved' WHERE a < 25")):
        tailrace.sync(origin.url, target.url, parallelism=1, **SPLIT)

    assert contents(target, "log") == contents(origin, "log")


def test_replace_empties_once_and_never_on_resume(source, postgres):
    target = postgres()
    target.execute("CREATE TABLE log (a int, b text); INSERT INTO log VALUES (-1, 'old')")
    with crashing_at("after_commit", after=2):
        tailrace.sync(source.url, target.url, replace=True, **SPLIT)

    resumed = tailrace.sync(source.url, target.url, replace=True, **SPLIT)

    assert resumed.rows_written <= 300
    assert contents(target, "log") == contents(source, "log")
    assert target.query("SELECT FROM _tailrace_ledger UNION ALL SELECT FROM _tailrace_runs") == []


@pytest.mark.parametrize("kind", ["postgres", "parquet"])
def test_a_target_that_was_wiped_between_tries_is_never_called_finished(source, postgres, tmp_path, kind):
    database = postgres()
    url = database.url if kind == "postgres" else f"{tmp_path}/lake?format=parquet"
    with crashing_at("after_commit", after=2):
        tailrace.sync(source.url, url, **SPLIT)
    database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE log (a int, b text)")
    shutil.rmtree(tmp_path / "lake", ignore_errors=True)

    with pytest.raises(tailrace.UsageError, match="lost rows"):
        tailrace.sync(source.url, url, **SPLIT)
    tailrace.sync(source.url, url, replace=True, **SPLIT)

    rows = contents(database, "log") if kind == "postgres" else parquet_contents(tmp_path / "lake")
    assert rows == contents(source, "log")


def test_a_changed_definition_is_refused_by_name(source, postgres):
    target = postgres()
    with crashing_at("after_commit"):
        tailrace.sync(source.url, target.url, **SPLIT)
    source.execute("ALTER TABLE log ADD c int DEFAULT 3")

    with pytest.raises(tailrace.UsageError, match="log has other columns"):
        tailrace.sync(source.url, target.url, **SPLIT)


def test_a_table_created_between_tries_is_copied_too(source, postgres):
    target = postgres()
    with crashing_at("after_commit"):
        tailrace.sync(source.url, target.url, **SPLIT)
    source.execute("CREATE TABLE late AS SELECT 7 AS n")

    tailrace.sync(source.url, target.url, **SPLIT)

    assert contents(target, "late") == Counter([(7,)])
    assert contents(target, "log") == contents(source, "log")
