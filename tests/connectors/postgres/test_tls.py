"""Over TLS, rows are read through libpq and as text. They must equal those read straight from a socket."""

import datetime
from contextlib import closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from devtools.servers import start_postgres
from tailrace import TailraceError
from tailrace.connectors.postgres import CONNECTOR
from tailrace.connectors.sql.options import SqlSourceOptions
from tailrace.model.work import SplitRequest
from tailrace.testing import rows_in
from tests.postgres_types import create_type_tables


def self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (certificate.sign(key, hashes.SHA256()).public_bytes(pem) + secret).decode()


@pytest.fixture(scope="module")
def database():
    with start_postgres() as server:
        pem = server._write("server.pem", self_signed())
        for setting in (f"ssl_cert_file = '{pem}'", f"ssl_key_file = '{pem}'", "ssl = on"):
            server.admin.execute(f"ALTER SYSTEM SET {setting}")
        server.admin.execute("SELECT pg_reload_conf(), pg_sleep(0.5)")
        yield server.create_database()


def open_source(database, mode, **options):
    return closing(CONNECTOR.open_source(SqlSourceOptions(url=f"{database.url}?sslmode={mode}", **options)))


def test_both_ways_of_reading_agree_on_every_type(database):
    tables = create_type_tables(database)
    database.execute("CREATE TABLE long AS SELECT i, repeat(md5(i::text), i % 9) FROM generate_series(1, 40000) i")
    found = {}
    for mode in ("require", "disable"):
        with open_source(database, mode) as source:
            assert source.session.encrypted == (mode == "require")
            found[mode] = {
                table.id.name: (rows_in(source.read(table, split), table), b"".join(source.read_raw(table, split)))
                for table in source.discover().tables
                for split in source.split(table, SplitRequest(1_000_000)).splits
            }

    assert found["require"].keys() == {*tables, "long"}
    assert [name for name in found["require"] if found["require"][name] != found["disable"][name]] == []


@pytest.mark.parametrize("mode", ["require", "disable"])
def test_a_read_can_be_abandoned_and_a_late_error_is_raised(database, mode):
    query = "SELECT repeat('x', 100), 1 / (200000 - i) AS n FROM generate_series(1, 200000) i"
    with open_source(database, mode, query=query) as source:
        (table,) = source.discover().tables
        (split,) = source.split(table, SplitRequest(10)).splits
        with closing(source.read(table, split)) as batches:
            assert next(batches).num_rows

        with pytest.raises(TailraceError, match="division by zero"):
            list(source.read(table, split))
