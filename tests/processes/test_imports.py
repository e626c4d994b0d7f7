import pytest

from tests.support import job_file


@pytest.mark.parametrize("words", [("--help",), ("connectors",), ("check", "--offline", "job.yaml")], ids=" ".join)
def test_quick_commands_import_nothing_heavy(start, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    job_file(
        tmp_path, {"url": "postgresql://127.0.0.1/shop"}, [{"url": "lake?format=csv"}, {"url": "mysql://127.0.0.1/a"}]
    )
    command = start(*words, PYTHONPROFILEIMPORTTIME="1")
    assert command.wait() == 0
    imported = {line.rpartition("|")[2].strip() for line in command.stderr.splitlines()}
    assert "tailrace.cli.arguments" in imported
    assert not imported & {"pyspark", "pyarrow", "pandas", "psycopg2", "pymysql"}
