"""Each failure is explained on one screen, and once its cause is gone the same command ends equal."""

import errno
import os
import socket
import subprocess

import pytest

from tests.support import at_point, contents, parquet_contents, texts

CLERK_PASSWORD = "clerk-s3cret"


@pytest.fixture
def clerk(postgres_server):
    postgres_server.admin.execute("DROP ROLE IF EXISTS clerk; CREATE ROLE clerk LOGIN PASSWORD %s", [CLERK_PASSWORD])
    return lambda database: database.url_as("clerk", CLERK_PASSWORD)


@pytest.fixture
def small_disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("this account cannot mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2 << 20))


@pytest.fixture
def finishes(cli, source, target):
    def finishes(*words):
        done = cli(*words)
        assert done.code == 0, done.err
        return texts(target, "log") == texts(source, "log")

    return finishes


def test_wrong_password(cli, source, target, finishes, monkeypatch):
    words = ("sync", source.url_as(source.user, None), target.url_as(target.user, None), "--json")
    monkeypatch.setenv("PGPASSWORD", "not-this")
    cli(*words).assert_refused(1, "password authentication failed", source.name, target.name)
    monkeypatch.setenv("PGPASSWORD", source.password)
    assert finishes(*words)


def test_missing_table(cli, source, target, finishes):
    words = ("sync", source.url, target.url, "--tables", "log", "--json")
    source.execute("ALTER TABLE log RENAME TO logs")
    cli(*words).assert_refused(1, "log", source.name)
    source.execute("ALTER TABLE logs RENAME TO log")
    assert finishes(*words)


def test_missing_privilege_in_the_source(cli, source, target, clerk, finishes):
    words = ("sync", clerk(source), target.url, "--replace", "--json")
    target.execute("CREATE TABLE log (a int, b text); INSERT INTO log VALUES (1, 'precious')")
    cli(*words).assert_refused(1, "log")
    assert contents(target, "log") == {(1, "precious"): 1}
    source.execute("GRANT SELECT ON log TO clerk")
    assert finishes(*words)


def test_missing_privilege_in_the_target(cli, source, target, clerk, finishes):
    words = ("sync", source.url, clerk(target), "--json")
    cli(*words).assert_refused(1, "public")
    target.execute("GRANT CREATE ON SCHEMA public TO clerk")
    assert finishes(*words)


def test_read_only_target(cli, source, target, finishes):
    words = ("sync", source.url, target.url, "--json")
    target.server.admin.execute(f"ALTER DATABASE {target.name} SET default_transaction_read_only = on")
    cli(*words).assert_refused(1, "read-only", target.name)
    target.server.admin.execute(f"ALTER DATABASE {target.name} RESET ALL")
    assert finishes(*words)


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_unreachable_server(cli, source, scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        cli("sync", source.url, f"{scheme}://me@127.0.0.1:{port}/shop", "--json").assert_refused(1, port)


def test_unwritable_target(cli, source, tmp_path):
    words = ("sync", source.url, f"{tmp_path}/taken/lake?format=parquet", "--json")
    (tmp_path / "taken").touch()
    cli(*words).assert_refused(1, tmp_path / "taken")
    (tmp_path / "taken").unlink()
    assert cli(*words).code == 0
    assert parquet_contents(tmp_path) == contents(source, "log")


def test_unusable_home(cli, source, target, finishes, tailrace_home):
    words = ("sync", source.url, target.url, "--json")
    tailrace_home.rmdir()
    tailrace_home.touch()
    cli(*words).assert_refused(1, tailrace_home, "TAILRACE_HOME")
    tailrace_home.unlink()
    assert finishes(*words)


def test_full_target_disk(cli, source, small_disk):
    words = ("sync", source.url, f"{small_disk}/lake?format=parquet", "--chunk-rows", "50", "--json")
    with at_point("after_commit", lambda: fill(small_disk)):
        cli(*words).assert_refused(1, small_disk, "space")
    (small_disk / "filler").unlink()
    assert cli(*words).code == 0
    assert parquet_contents(small_disk) == contents(source, "log")


def test_full_state_disk(cli, source, target, finishes, small_disk, monkeypatch):
    words = ("sync", source.url, target.url, "--chunk-rows", "100", "--json")
    monkeypatch.setenv("TAILRACE_HOME", str(small_disk))
    with at_point("after_commit", lambda: fill(small_disk)):
        cli(*words).assert_refused(1, small_disk, "space")
    (small_disk / "filler").unlink()
    assert finishes(*words)


def test_a_checkpoint_that_cannot_be_flushed(cli, source, target, finishes):
    def no_space(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    words = ("sync", source.url, target.url, "--chunk-rows", "100", "--json")
    with pytest.MonkeyPatch.context() as patch, at_point("after_commit", lambda: patch.setattr(os, "fsync", no_space)):
        cli(*words).assert_refused(1, "No space left")
    assert finishes(*words)
