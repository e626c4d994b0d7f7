"""OPS-3: no password reaches output, state, process arguments or Spark's event log."""

from contextlib import suppress

import psutil
import pytest

from tests.support import jdbc, job_file, texts

# Every escaping of the password keeps these two words.
PASSWORD = "xyzzy @/#% plugh"
TRACES = ("xyzzy", "plugh")


@pytest.fixture
def user(postgres_server):
    postgres_server.admin.execute(
        "DROP ROLE IF EXISTS keeper; CREATE ROLE keeper LOGIN PASSWORD %s IN ROLE pg_read_all_data", [PASSWORD]
    )
    return "keeper"


def pasted_url(database, user, password):
    return database.url_as(user, None).replace("@", f":{password}@")


def assert_clean(texts_seen, *folders):
    files = [file.read_bytes().decode("latin-1") for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert [text[:2000] for text in (*texts_seen, *files) if any(trace in text for trace in TRACES)] == []


def test_a_run_shows_no_password_however_it_was_given(start, source, target, user, tmp_path, tailrace_home):
    events, passfile, bare = tmp_path / "events", tmp_path / "pgpass", source.url_as(user, None)
    events.mkdir()
    (tmp_path / "spark-defaults.conf").write_text(
        f"spark.eventLog.enabled true\nspark.eventLog.compress false\nspark.eventLog.dir {events}\n"
    )
    passfile.write_text(f"*:*:*:{user}:{PASSWORD}\n")
    passfile.chmod(0o600)
    ways = {
        "option": {"url": bare, "password": PASSWORD},
        "pasted": {"url": pasted_url(source, user, PASSWORD)},
        "escaped": {"url": source.url_as(user, PASSWORD)},
        "environment": {"url": pasted_url(source, user, "${ONE}")},
        "given": {"url": bare, "password": "${two}"},
        "whole": {"url": "${three}"},
        "properties": {"url": bare, "properties": {"password": PASSWORD}},
        "passfile": {"url": bare},
    }
    sources = [{**way, "query": "SELECT * FROM log WHERE a < 5", "plugin_output": name} for name, way in ways.items()]
    sinks = [jdbc(target, table="log" if name == "option" else name, plugin_input=name) for name in ways]
    variables = ("-i", f"two={PASSWORD}", f"--variable=three={pasted_url(source, user, PASSWORD)}")
    environment = {"ONE": PASSWORD, "PGPASSFILE": str(passfile), "SPARK_CONF_DIR": str(tmp_path)}

    command = start("run", job_file(tmp_path, sources, sinks, rate=2000), *variables, "--json", **environment)
    command.await_rows(target)
    arguments = []
    for process in (psutil.Process(command.process.pid), *command.family()):
        with suppress(psutil.NoSuchProcess):
            arguments += process.cmdline()
    assert command.wait() == 0, command.stderr

    assert any("SparkSubmit" in word for word in arguments)
    assert any(b"SparkListenerTaskEnd" in file.read_bytes() for file in events.rglob("events*") if file.is_file())
    assert_clean([command.stdout, command.stderr, *arguments], tailrace_home, events)
    for sink in sinks:
        assert texts(target, sink["table"]) == texts(source, "(SELECT * FROM log WHERE a < 5)")


def test_failures_show_no_password_even_in_tracebacks(start, source, target, user, tmp_path, tailrace_home):
    wrong = pasted_url(source, user, f"{PASSWORD}!")
    (tmp_path / "broken.yaml").write_text(f'source:\n  password: "{PASSWORD}\n')
    for words, code in (
        (("sync", wrong, target.url), 1),
        (("sync", wrong, target.url, "--rate", "0"), 2),
        (("run", tmp_path / "broken.yaml"), 2),
    ):
        command = start(*words, "--json", TAILRACE_DEBUG="1")
        assert command.wait() == code
        assert "Traceback" in command.stderr
        assert_clean([command.stdout, command.stderr], tailrace_home)
