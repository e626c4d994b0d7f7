"""The decoder, on streams built here and on those of real servers."""

import io
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymysql.err import MySQLError

from tailrace.connectors.mysql.packets import decode_rows
from tailrace.model.errors import TailraceError, TransientError
from tailrace.model.work import BATCH_BYTES, SplitRequest
from tests.connectors.mysql.support import holding, rows, source

EOF = b"\xfe\0\0\x02\0"
ERROR = b"\xff\x25\x05#70100Query execution was interrupted"
IMITATIONS = [b"\x05\0\0\x07" + EOF, ERROR, b"".join(b"\1\0\0%c\0" % n for n in range(9)), b"\0" * 300, b"\xfb"]
values = st.one_of(
    st.none(),
    st.binary(max_size=12),
    st.sampled_from(IMITATIONS),
    st.builds(bytes.__mul__, st.sampled_from([b"\0", b"a", b"\xfe"]), st.sampled_from([250, 251, 65535, 65536])),
)
tables = st.integers(1, 4).flatmap(lambda width: st.lists(st.tuples(*[values] * width), min_size=1, max_size=30))


def field(value):
    if value is None:
        return b"\xfb"
    marker, size = (b"", 1) if len(value) < 251 else (b"\xfc", 2) if len(value) < 65536 else (b"\xfd", 3)
    return marker + len(value).to_bytes(size, "little") + value


def stream(table, ending):
    payloads = [*(b"".join(map(field, row)) for row in table), ending]
    return b"".join(
        len(data).to_bytes(3, "little") + bytes([(n + 250) % 256]) + data for n, data in enumerate(payloads)
    )


def as_rows(blocks):
    return [row for block in blocks for row in zip(*(column.to_pylist() for column in block), strict=True)]


def from_open_socket(data, step):
    buffer = io.BytesIO(data)
    return lambda: buffer.read(step) or pytest.fail("a read past the last packet would wait for ever")


@given(tables, st.sampled_from([7, 100, 16384]), st.sampled_from([1, 200, BATCH_BYTES]))
def test_rows_survive_any_cuts(table, step, block_bytes):
    read = from_open_socket(stream(table, EOF), step)
    assert as_rows(decode_rows(read, len(table[0]), block_bytes)) == table


@given(tables, st.sampled_from([97, 16384]))
def test_an_error_packet_is_raised(table, step):
    with pytest.raises(MySQLError, match="1317"):
        list(decode_rows(from_open_socket(stream(table, ERROR), step), len(table[0])))


@given(tables, st.floats(0, 1, exclude_max=True))
def test_a_cut_stream_is_never_a_short_result(table, share):
    data = stream(table, EOF)
    with pytest.raises(MySQLError, match="2013"):
        list(decode_rows(io.BytesIO(data[: int(len(data) * share)]).read, len(table[0])))


@pytest.mark.parametrize("width", [1, 3])
def test_a_row_of_another_width_is_an_error(width):
    with pytest.raises(MySQLError, match="malformed"):
        list(decode_rows(io.BytesIO(stream([(b"a", b"b")], EOF)).read, width))


def test_the_server_agrees(either):
    database = holding(either, "CREATE TABLE t (a longblob, b longblob)")
    with closing(database.connect()) as connection, closing(source(database)) as reader:

        @given(st.lists(st.tuples(values, values), max_size=12))
        def agrees(table):
            connection.cursor().execute("DELETE FROM t")
            connection.cursor().executemany("INSERT INTO t VALUES (%s, %s)", table)
            assert Counter(as_rows(reader.session.stream("SELECT * FROM t", "read"))) == Counter(table)

        agrees()


def test_rows_of_several_packets(either):
    # With its length in front, the first value fills one packet exactly, and an empty packet follows.
    sizes = [0xFFFFFF - 4, 3, 0xFFFFFF + 9, 0]
    with closing(source(either())) as reader:
        query = " UNION ALL ".join(f"SELECT REPEAT(X'FE', {size})" for size in sizes)
        found = as_rows(reader.session.stream(query, "read"))
    assert [(len(value), value.count(0xFE)) for (value,) in found] == [(size, size) for size in sizes]


@pytest.fixture
def large(either):
    script = """CREATE TABLE n (i int); INSERT INTO n VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
        CREATE VIEW t AS SELECT REPEAT('x', 10000 + a.i) AS v FROM n a, n b, n c, n d"""
    database = holding(either, script)
    with closing(source(database, table_path="t")) as reader:
        (table,) = reader.discover().tables
        (split,) = reader.split(table, SplitRequest(100_000)).splits
        yield database, reader, reader.read(table, split)


@pytest.mark.parametrize("kill", ["KILL QUERY", "KILL"])
def test_a_read_that_is_stopped_fails(large, kill):
    database, reader, batches = large
    thread = reader.session.connection.thread_id()
    assert next(batches).nbytes < 1.2 * BATCH_BYTES
    database.execute(f"{kill} {thread}")
    with pytest.raises(TransientError):
        list(batches)


def test_an_unfinished_read_does_not_disturb_the_next_statement(large):
    _, reader, batches = large
    next(batches)
    assert reader.session.query("SELECT 7") == [(7,)]
    batches.close()
    assert reader.session.query("SELECT 8") == [(8,)]


def test_an_error_after_some_rows_fails(either):
    database = holding(either, "CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t VALUES (0), (1), (2)")
    with closing(source(database)) as reader, pytest.raises(TailraceError, match="1690"):
        list(reader.session.stream("SELECT id * 9223372036854775807 FROM t", "read"))
    assert len(rows(database)) == 3
