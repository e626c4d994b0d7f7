import os
import time
from collections import Counter

import pytest

import tailrace
from tailrace.spark.jobs import SparkJobs
from tests.support import KEYLESS, at_point, contents, jdbc, job_file, parquet_contents, texts

pytestmark = pytest.mark.usefixtures("spark")

ACCOUNTS = """
    CREATE TABLE a (id int PRIMARY KEY, balance int); CREATE TABLE b (LIKE a);
    INSERT INTO a SELECT i, 100 FROM generate_series(1, 400) i; INSERT INTO b TABLE a
"""
OTHER_SESSIONS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tailrace'"


@pytest.mark.parametrize("route", ["raw", "fused", "dataframe"])
def test_every_split_of_every_table_reads_one_snapshot(postgres, route):
    source, target = postgres(), postgres()
    source.execute(ACCOUNTS)
    before = [contents(source, table) for table in "ab"]
    change = "UPDATE a SET balance = 0, id = -id; DELETE FROM b WHERE id % 2 = 0; UPDATE b SET balance = 200"

    with at_point("after_commit", lambda: source.execute(change)):
        tailrace.sync(source.url, target.url, chunk_rows=200, parallelism=1, route=route)

    assert [contents(target, table) for table in "ab"] == before


def test_hand_2_a_rewrite_cannot_make_later_splits_look_empty(postgres):
    source, target = postgres(), postgres()
    source.execute(ACCOUNTS)

    def rewrite():
        with pytest.raises(Exception, match="lock timeout"):
            source.execute("SET lock_timeout = '200ms'; ALTER TABLE b ALTER balance TYPE numeric")

    with at_point("after_prepare", rewrite):
        tailrace.sync(source.url, target.url)

    assert contents(target, "b") == contents(source, "b")


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
def test_lost_connections_are_retried(postgres, tmp_path, side):
    databases = source, target = postgres(), postgres()
    source.execute(KEYLESS)
    job = job_file(tmp_path, jdbc(source), jdbc(target), chunk_rows=100, **{"job.retry.interval.seconds": 0})

    with at_point(
        "after_commit", lambda: databases[side].query(f"SELECT pg_terminate_backend(pid, 5000) {OTHER_SESSIONS}")
    ):
        result = tailrace.run(job)

    assert any("Trying again" in note for note in result.notes)
    assert contents(target, "log") == contents(source, "log")


def test_a_failed_pipeline_leaves_the_other_to_finish_and_resumes_alone(postgres, tmp_path):
    source, good, bad = postgres(), postgres(), postgres()
    source.execute(KEYLESS)
    bad.execute("CREATE TABLE log (a int CONSTRAINT small CHECK (a < 49), b text)")
    sources = [jdbc(source, plugin_output=name) for name in ("one", "two")]
    job = job_file(tmp_path, sources, [jdbc(bad, plugin_input="one"), jdbc(good, plugin_input="two")])

    with pytest.raises(tailrace.TailraceError, match=r"write log.*small"):
        tailrace.run(job)
    assert contents(good, "log") == contents(source, "log")
    bad.execute("ALTER TABLE log DROP CONSTRAINT small")

    assert tailrace.run(job).rows_written == 600
    assert contents(good, "log") == contents(bad, "log") == contents(source, "log")


def test_a_refused_table_does_not_stop_the_others(postgres, tmp_path):
    source = postgres()
    source.execute(
        f"{KEYLESS}; CREATE TABLE odd (id int PRIMARY KEY, day date); INSERT INTO odd VALUES (4, 'infinity')"
    )
    url = f"{tmp_path}/lake?format=parquet"

    with pytest.raises(tailrace.TailraceError, match=r"id = '4'.*infinite.*odd\.day"):
        tailrace.sync(source.url, url)
    assert parquet_contents(tmp_path / "lake/log") == contents(source, "log")
    assert not parquet_contents(tmp_path / "lake/odd")

    result = tailrace.sync(source.url, f"{url}&unfit_values=null")
    assert parquet_contents(tmp_path / "lake/odd") == Counter([(4, None)])
    assert any("odd: 1 values were replaced" in note for note in result.notes)


def test_one_source_feeds_two_sinks_and_two_sources_one_table(postgres, tmp_path):
    east, west, merged = postgres(), postgres(), postgres()
    east.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'east')")
    west.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (2, 'west')")
    files = {"url": f"{tmp_path}/lake?format=parquet", "plugin_input": "east"}
    sources = [jdbc(east, plugin_output="east"), jdbc(west, plugin_output="west")]
    job = job_file(tmp_path, sources, [jdbc(merged, plugin_input=["east", "west"]), files])

    tailrace.run(job)

    assert contents(merged, "t") == Counter([(1, "east"), (2, "west")])
    assert parquet_contents(tmp_path / "lake") == Counter([(1, "east")])
    assert tailrace.verify(job)


def test_many_small_tables_share_tasks_and_stay_within_the_connection_limit(postgres, spark):
    source, target = postgres(), postgres()
    source.execute(";".join(f"CREATE TABLE t{n} AS SELECT {n} AS n, i FROM generate_series(1, 5) i" for n in range(60)))
    source.execute(
        "CREATE ROLE limited LOGIN PASSWORD 'few-links' CONNECTION LIMIT 3; GRANT pg_read_all_data TO limited"
    )
    tracker = spark.sparkContext.statusTracker()
    jobs_before = max(tracker.getJobIdsForGroup(), default=0)

    result = tailrace.sync(source.url_as("limited", "few-links"), target.url, parallelism=8, max_connections=3)

    assert not result.notes
    assert max(tracker.getJobIdsForGroup()) - jobs_before < 12
    assert all(texts(target, f"t{n}") == texts(source, f"t{n}") for n in range(60))


def test_the_rate_is_for_the_whole_job(postgres):
    source, target = postgres(), postgres()
    source.execute(ACCOUNTS)
    started = time.monotonic()

    tailrace.sync(source.url, target.url, rate=400, parallelism=2)

    assert time.monotonic() - started >= 800 / 400
    assert all(contents(target, table) == contents(source, table) for table in "ab")


@pytest.mark.parametrize("route", ["raw", "fused", "dataframe"])
def test_ten_megabyte_values(postgres, route):
    source, target = postgres(), postgres()
    source.execute(
        "CREATE TABLE big AS SELECT i AS id, repeat(md5(i::text) || E'\\n\\\\', 300000) AS note, "
        "decode(repeat(md5(i::text), 655360), 'hex') AS data FROM generate_series(1, 3) i"
    )

    tailrace.sync(source.url, target.url, route=route)

    digests = "id, md5(note), md5(data), length(data)"
    assert contents(target, "big", digests) == contents(source, "big", digests)


def test_a_read_that_fails_midway_on_the_dataframe_route_commits_nothing(postgres, tmp_path):
    source, target = postgres(), postgres()
    query = "SELECT repeat('x', 100) AS filler, 1 / (100000 - i) AS n FROM generate_series(1, 100000) i"
    job = job_file(tmp_path, jdbc(source, query=query), jdbc(target, table="t"), route="dataframe")

    with pytest.raises(tailrace.TailraceError, match="division by zero"):
        tailrace.run(job)

    assert not contents(target, "t")


def test_the_optimizer_says_why_a_table_cannot_go_raw(postgres):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE plain (id int); CREATE TABLE named (relation regclass)")

    with pytest.raises(tailrace.UsageError, match="named cannot take the raw route"):
        tailrace.sync(source.url, target.url, route="raw")
    result = tailrace.sync(source.url, target.url)

    assert {table.table: table.route for table in result.tables} == {"plain": "raw", "named": "fused"}


def test_two_sinks_that_empty_one_table_do_so_before_either_writes(postgres, tmp_path):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2)")
    sources = [jdbc(source, where_condition=f"where id = {id}", plugin_output=str(id)) for id in (1, 2)]
    sinks = [jdbc(target, plugin_input=str(id), data_save_mode="DROP_DATA") for id in (1, 2)]

    for _ in range(2):
        tailrace.run(job_file(tmp_path, sources, sinks, max_connections=6))
        assert contents(target, "t") == contents(source, "t")


def test_a_union_of_unlike_types_is_refused(postgres, tmp_path):
    source, target = postgres(), postgres()
    source.execute("CREATE TABLE a (v numeric(5,1)); CREATE TABLE b (v numeric(5,2)); INSERT INTO b VALUES (1.25)")

    with pytest.raises(tailrace.TailraceError, match="both fill merged, but differ in the type of v"):
        tailrace.run(job_file(tmp_path, jdbc(source), jdbc(target, table="merged")))


def test_python_workers_are_reused(spark):
    jobs = SparkJobs(spark)

    assert len({jobs.run_one(os.getpid, "a test") for _ in range(12)}) < 12
