import pytest

from tests.support import contents, crashing_at, jdbc, job_file, parquet_contents, texts


@pytest.fixture
def interrupt(cli):
    def interrupt(*words):
        with crashing_at("after_commit"):
            cli(*words)
        return cli("jobs", "list", "--json").json["jobs"][0]["name"]

    return interrupt


@pytest.fixture
def unfinished(interrupt, source, target):
    return interrupt("sync", source.url, target.url, "--chunk-rows", "100")


def test_an_empty_list_creates_no_state(cli, tailrace_home):
    assert cli("jobs", "list").out == "There are no jobs.\n"
    assert list(tailrace_home.iterdir()) == []


@pytest.mark.parametrize("action", ["show", "stop", "savepoint", "resume", "drop"])
def test_an_unknown_job_exits_2(cli, action):
    outcome = cli("jobs", action, "nobody")
    assert (outcome.code, outcome.err.splitlines()[0]) == (2, "error: There is no job named nobody.")


def test_show_stop_and_resume(cli, source, target, unfinished, monkeypatch):
    (table,) = cli("jobs", "show", unfinished, "--json").json["tables"]
    assert 0 < table["splits_done"] < table["splits"]
    assert f"{table['splits_done']}/{table['splits']}" in cli("jobs", "show", unfinished).out
    assert unfinished in cli("jobs", "list").out
    assert "not running" in cli("jobs", "savepoint", unfinished).err
    cli("jobs", "resume", unfinished, "--json").assert_refused(1, "PGPASSWORD")
    monkeypatch.setenv("PGPASSWORD", source.password)
    assert cli("jobs", "resume", unfinished, "--json").json["rows_written"] <= 600 - table["rows"]
    assert texts(target, "log") == texts(source, "log")
    assert cli("jobs", "resume", unfinished).code == 2


def test_resume_takes_variables_and_works_from_another_folder(cli, interrupt, source, tmp_path, monkeypatch):
    sink = {"plugin_name": "LocalFile", "path": "lake", "file_format_type": "parquet"}
    job_file(tmp_path, jdbc(source, password="${p}", table_path="public.${t}"), sink, chunk_rows=100)
    monkeypatch.chdir(tmp_path)
    name = interrupt("run", "job.yaml", "-i", f"p={source.password}", "-i", "t=log")
    monkeypatch.chdir(tmp_path.parent)
    cli("jobs", "resume", name, "--json").assert_refused(2, "-i p=")
    resumed = cli("jobs", "resume", name, "-i", f"p={source.password}")
    assert resumed.code == 0, resumed.err
    assert parquet_contents(tmp_path / "lake") == contents(source, "log")


def test_an_edit_that_invalidates_progress_is_refused_by_name(cli, interrupt, source, target, tmp_path):
    path = job_file(tmp_path, jdbc(source), jdbc(target), chunk_rows=100)
    name = interrupt("run", path)
    job_file(tmp_path, jdbc(source, where_condition="where a > 3"), jdbc(target))
    cli("run", path, "--json").assert_refused(2, "where_condition", f"jobs drop {name}")
    assert cli("check", path).code == 2
    job_file(tmp_path, jdbc(source), jdbc(target), parallelism=1)
    assert cli("run", path).code == 0
    assert texts(target, "log") == texts(source, "log")


def test_drop_needs_the_target_or_force(cli, unfinished):
    refused = cli("jobs", "drop", unfinished)
    assert refused.code == 1
    assert "--force" in refused.err
    assert "remain" in cli("jobs", "drop", unfinished, "--force").err
    assert cli("jobs", "list", "--json").json == {"jobs": []}


def test_a_job_with_a_damaged_checkpoint_can_be_dropped(cli, interrupt, source, target, tailrace_home, monkeypatch):
    words = ("sync", source.url, target.url_as(target.user, None).replace("@", ":${p}@"), "--chunk-rows", "100")
    with monkeypatch.context() as patch:
        patch.setenv("p", target.password)
        name = interrupt(*words)
        damaged = next(tailrace_home.rglob("1.checkpoint"))
        damaged.write_bytes(b"")
        cli(*words, "--json").assert_refused(1, damaged, f"jobs drop {name}")
    assert cli("jobs", "drop", name, "-i", f"p={target.password}").code == 0
    assert contents(target, "_tailrace_ledger") == {}
    assert contents(target, "log")
    assert list(tailrace_home.rglob("*.checkpoint")) == []
