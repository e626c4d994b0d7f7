"""Addresses, TLS, privileges, and what the errors say."""

import socket
import subprocess
import sys
from contextlib import closing

import pytest
from pymysql.err import OperationalError

from tailrace.connectors.mysql.address import TlsMode
from tailrace.model.errors import TailraceError, TransientError, UsageError
from tests.connectors.mysql.support import copy, discover, holding, rows, source

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int, hidden int INVISIBLE); INSERT INTO t VALUES (1, 1);"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("MYSQL_PWD", raising=False)
    monkeypatch.setattr("pathlib.Path.expanduser", lambda path: tmp_path / str(path).removeprefix("~/"))
    return tmp_path


def cipher(url):
    with closing(source(url)) as reader:
        return reader.session.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]


def test_importing_the_connector_loads_no_driver():
    check = "import sys, tailrace.connectors.mysql; assert not {'pyarrow', 'pymysql'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_urls_of_every_spelling(mariadb):
    database = holding(mariadb, TABLE)
    jdbc = f"{database.jdbc_url}?useUnicode=true&characterEncoding=UTF-8&serverTimezone=Asia/Shanghai&useSSL=false"
    readers = [
        source(database.url.replace("mysql", "mariadb", 1)),
        source(jdbc, user=database.user, password=database.password, properties={"rewriteBatchedStatements": True}),
    ]
    for reader in readers:
        with closing(reader):
            assert reader.location == f"mysql://localhost:{database.server.port}/{database.name}"
            assert len(reader.discover().tables) == 1
    with pytest.raises(UsageError, match="parameter trustCertificateKeyStoreUrl is not supported"):
        source(f"{database.url}?trustCertificateKeyStoreUrl=x")


def test_a_unix_socket(either):
    database = holding(either, TABLE)
    ((folder, name),) = database.query("SELECT @@datadir, @@socket")
    assert discover(f"{database.url}?socket={folder}{name}").tables


def test_the_password_can_stay_out_of_the_url(mysql, home, monkeypatch):
    database = holding(mysql, TABLE)
    monkeypatch.setenv("MYSQL_PWD", database.password)
    assert discover(database.url_as(database.user, None)).tables
    monkeypatch.setenv("MYSQL_PWD", "the file wins")
    (home / ".my.cnf").write_text(
        f"[client]\nuser = {database.user} # note\npassword='{database.password}'\nport={database.server.port}\n"
        "host=127.0.0.1\nno-beep\n[mysqldump]\nuser=other\n"
    )
    assert discover(f"mysql:///{database.name}").tables


@pytest.mark.parametrize(
    ("parameters", "mode"),
    [
        ("", TlsMode.PREFERRED),
        ("useSSL=false", TlsMode.DISABLED),
        ("useSSL=true&verifyServerCertificate=false", TlsMode.REQUIRED),
        ("useSSL=false&sslMode=REQUIRED", TlsMode.REQUIRED),
        ("ssl-ca=ca.pem", TlsMode.VERIFY_CA),
        ("sslMode=verify-full", TlsMode.VERIFY_IDENTITY),
    ],
)
def test_the_strictest_tls_setting_wins(mysql_server, parameters, mode):
    assert source(f"{mysql_server.admin.url}?{parameters}").session.address.tls.mode is mode


def test_tls_is_never_weaker_than_asked(mysql, mariadb):
    database = mysql()
    ca = database.query("SELECT @@datadir")[0][0] + "ca.pem"
    assert cipher(database.url)
    assert cipher(f"{database.url}?ssl-mode=VERIFY_CA&ssl-ca={ca}")
    assert not cipher(f"{database.url}?ssl-mode=DISABLED")
    for url in (
        f"{database.url}?ssl-mode=VERIFY_CA",
        f"{database.url}?ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}",
        f"{database.url}?ssl-ca=missing.pem",
        f"{mariadb().url}?ssl-mode=REQUIRED",
    ):
        with pytest.raises(TailraceError, match="TLS") as caught:
            cipher(url)
        assert not isinstance(caught.value, TransientError)


def test_a_wrong_password_and_an_unknown_database(either):
    database = either()
    with pytest.raises(TailraceError, match="Check the user and the password") as caught:
        discover(database.url_as(database.user, "not-the-password"))
    assert "not-the-password" not in repr(caught.value)
    with pytest.raises(TailraceError, match="create the database"):
        discover(database.url + "_missing")


@pytest.mark.parametrize("listening", [False, True])
def test_a_server_that_does_not_answer_is_named(listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        port = silent.getsockname()[1]
        with pytest.raises(TransientError, match=rf"127\.0\.0\.1, port {port}"):
            discover(f"mysql://user@127.0.0.1:{port}/db", connect_timeout_ms=1000)


def test_no_local_file_is_ever_sent(either, tmp_path):
    origin, target = holding(either, TABLE), holding(either, TABLE)
    (tmp_path / "rows").write_text("2\t2\n")
    custom = f"LOAD DATA LOCAL INFILE '{tmp_path / 'rows'}' INTO TABLE t (id, v)"
    with pytest.raises(TailraceError, match="never sends a file"):
        copy(origin, target, data_save_mode="CUSTOM_PROCESSING", custom_sql=custom)
    assert rows(target) == rows(origin)


@pytest.mark.parametrize(
    "grant", ["SELECT (id) ON t", "SELECT (id, v) ON t", "SELECT (id, v), DELETE ON t", "INSERT ON t"]
)
def test_a_table_that_cannot_be_read_whole_is_refused(either, account, grant):
    with pytest.raises(TailraceError, match="GRANT SELECT ON"):
        discover(account(holding(either, TABLE), grant))


def test_the_least_privileges_are_enough(either, account):
    script = TABLE + "CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES t (id)); CREATE TABLE secret (v int)"
    origin, target = holding(either, script), either()
    reader = account(origin, "SELECT ON t", "SELECT ON child")
    assert "only the tables" in discover(reader).notes[0]
    with pytest.raises(TailraceError, match="GRANT INSERT, UPDATE, DELETE, CREATE") as caught:
        copy(reader, account(target, "SELECT ON *"), is_exactly_once=True)
    assert ("XA_RECOVER_ADMIN" in str(caught.value)) == (target.server.kind == "mysql")
    assert target.query("SHOW TABLES") == []
    copy(reader, account(target, "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, REFERENCES ON *"))
    assert rows(target) == rows(origin)
    assert len(discover(target, tables="child").tables[0].foreign_keys) == 1


def test_the_privileges_of_prepared_transactions(mysql, account):
    origin, target = holding(mysql, TABLE), mysql()
    inserter = account(target, "ALL ON *", "XA_RECOVER_ADMIN ON *.*")
    copy(origin, inserter, is_exactly_once=True)
    origin.execute("UPDATE t SET v = 2")
    with pytest.raises(TailraceError, match="GRANT SESSION_VARIABLES_ADMIN"):
        copy(origin, inserter, is_exactly_once=True)
    copy(origin, account(target, "ALL ON *", "XA_RECOVER_ADMIN, SESSION_VARIABLES_ADMIN ON *.*"), is_exactly_once=True)
    assert rows(target) == rows(origin)


def test_privileges_from_a_role(either, account):
    origin, target = holding(either, TABLE), either()
    role = f"role_{target.name}"
    target.execute(f"CREATE ROLE {role}; GRANT ALL ON * TO {role}")
    try:
        url = account(target, role)
        user = url.removeprefix("mysql://").partition(":")[0]
        target.execute(f"SET DEFAULT ROLE {role} {'TO' if target.server.kind == 'mysql' else 'FOR'} {user}@localhost")
        copy(origin, url)
    finally:
        target.execute(f"DROP ROLE {role}")
    assert rows(target) == rows(origin)


def test_a_read_only_target(either, account, set_global):
    origin, target = holding(either, TABLE), either()
    url = account(target, "ALL ON *")
    set_global(target, "read_only", 1)
    with pytest.raises(TailraceError, match="turn read_only off"):
        copy(origin, url)


@pytest.mark.parametrize(
    ("number", "text", "code", "transient"),
    [
        (1114, "The table 't' is full", "disk-full", False),
        (1030, "Got error 28 - 'No space left on device' from storage engine", "disk-full", False),
        (1213, "Deadlock found when trying to get lock", "lock", True),
        (1205, "Lock wait timeout exceeded", "lock", True),
        (1040, "Too many connections", "busy", True),
        (1062, "Duplicate entry 'it's key 'private'' for key 't.PRIMARY'", "row", False),
        (1064, "You have an error in your SQL syntax near 'private')' at line 1", "error", False),
    ],
)
def test_errors_are_sorted_and_hold_no_values(mysql_server, number, text, code, transient):
    error = source(mysql_server.admin).session.explain(OperationalError(number, text), "write to t")
    assert (error.problems[0].code, isinstance(error, TransientError)) == (f"mysql.{code}", transient)
    assert "private" not in str(error)
