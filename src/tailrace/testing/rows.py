"""Sample data, and ways to move and compare it without the engine. A row is a tuple of text forms."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from random import Random

import pyarrow as pa

from tailrace.model.abilities import Verifiable
from tailrace.model.connectors import Sink, SinkRequest, Source
from tailrace.model.options import SinkOptions
from tailrace.model.tables import Column, Table, TableId
from tailrace.model.types import DataType, Kind
from tailrace.model.work import Destination, Run, SplitRequest, Unit
from tailrace.values import Fitter, convert, from_text, to_text

Row = tuple[str | None, ...]

_TEXTS = [
    None,
    "",
    "NULL",
    "\\N",
    " padded ",
    'a "quote", a comma',
    "two\r\nlines",
    "tab\tback\\slash",
    "ünï 🌊",
    "\\.",
]
_SAMPLES: list[tuple[str, DataType, Sequence[str | None]]] = [
    ("note", DataType(Kind.STRING), _TEXTS),
    ("flag", DataType(Kind.BOOLEAN), [None, "true", "false"]),
    ("count", DataType(Kind.INTEGER, bits=64), [None, "0", "-9223372036854775808", "9223372036854775807"]),
    ("ratio", DataType(Kind.FLOAT, bits=64), [None, "0.1", "1.7976931348623157e+308", "5e-324", "-2.5"]),
    (
        "price",
        DataType(Kind.DECIMAL, precision=30, scale=10),
        [None, "0.0000000001", "-12345678901234567890.1234567890"],
    ),
    ("blob", DataType(Kind.BINARY), [None, "\\x", "\\x00ff5c0a2c22"]),
    ("day", DataType(Kind.DATE), [None, "1582-10-10", "9999-12-31"]),
    ("clock", DataType(Kind.TIME), [None, "00:00:00.000000", "23:59:59.999999"]),
    ("wall", DataType(Kind.TIMESTAMP), [None, "2030-03-10 02:30:00.000000", "1899-01-01 00:00:00.000001"]),
    ("instant", DataType(Kind.INSTANT), [None, "2030-11-03 05:30:00.000000+00:00", "2030-11-03 06:30:00.123456+00:00"]),
]


def sample_table(name: str = "sample", *, keyed: bool = True) -> Table:
    columns = (Column("id", DataType(Kind.INTEGER, bits=32), nullable=False), *(Column(n, t) for n, t, _ in _SAMPLES))
    return Table(TableId(name), columns, ("id",) if keyed else ())


def sample_rows(ids: Iterable[int]) -> list[Row]:
    """Awkward values of each common type. An id always gives the same row."""

    def row(id: int) -> Row:
        random = Random(id)
        return (str(id), *(random.choice(values) for _, _, values in _SAMPLES))

    return [row(id) for id in ids]


def batch_of(table: Table, rows: Sequence[Row]) -> pa.RecordBatch:
    arrays = [
        from_text(pa.array([row[index] for row in rows], pa.string()), column.type)
        for index, column in enumerate(table.columns)
    ]
    return pa.RecordBatch.from_arrays(arrays, names=list(table.column_names))


def rows_in(batches: Iterable[pa.RecordBatch], table: Table, as_in: Table | None = None) -> Counter[Row]:
    """`as_in` gives the types to view the columns in, by position."""
    rows: Counter[Row] = Counter()
    for batch in batches:
        pairs = zip(table.columns, (as_in or table).columns, strict=True)
        texts = [to_text(convert(batch[have.name], have.type, want.type), want.type) for have, want in pairs]
        rows.update(zip(*(text.to_pylist() for text in texts), strict=True))
    return rows


def rows_of(source: Source, table: Table, as_in: Table | None = None, *, split_rows: int = 1_000_000) -> Counter[Row]:
    with closing(source):
        splits = source.split(table, SplitRequest(split_rows)).splits
        return rows_in((batch for split in splits for batch in source.read(table, split)), table, as_in)


def rows_written(sink: Sink, table: Table) -> Counter[Row]:
    """What a reader of the table's target sees now."""
    assert isinstance(sink, Verifiable)
    with closing(sink):
        (written,) = sink.read_back([table])
    return rows_of(written.reader, written.table, table) if written else Counter()


def fitted(table: Table, destination: Destination, rows: Sequence[Row]) -> list[pa.RecordBatch]:
    fitter = Fitter(table, destination, SinkOptions())
    return [fitter.fit(batch_of(table, rows[start : start + 1000])) for start in range(0, len(rows), 1000)]


def load_rows(sink: Sink, table: Table, rows: Sequence[Row]) -> Destination:
    """One whole run that writes these rows."""
    return _run(sink, (table,), lambda _, destination: [fitted(table, destination, rows)])[0]


def copy_directly(
    source: Source, sink: Sink, options: SinkOptions | None = None, *, split_rows: int = 1_000_000
) -> list[Destination]:
    """One whole run from a source to a sink, in this process. `options` gives the policy for unfit values."""

    def units(table: Table, destination: Destination) -> Iterable[Iterable[pa.RecordBatch]]:
        fitter = Fitter(table, destination, options or SinkOptions())
        return (
            map(fitter.fit, source.read(table, split)) for split in source.split(table, SplitRequest(split_rows)).splits
        )

    with closing(source):
        return _run(sink, source.discover().tables, units)


def new_run() -> Run:
    return Run(uuid.uuid4().hex, token=1)


def _run(
    sink: Sink, tables: tuple[Table, ...], units: Callable[[Table, Destination], Iterable[Iterable[pa.RecordBatch]]]
) -> list[Destination]:
    run = new_run()
    with closing(sink):
        destinations = sink.plan(SinkRequest(tables))
        sink.claim(run)
        sink.prepare(run, destinations)
        waiting = dict(enumerate(destinations))
        while waiting:
            unfinished = {each.source for each in waiting.values()}
            number = next(number for number, each in waiting.items() if unfinished.isdisjoint(each.waits_for))
            destination = waiting.pop(number)
            for index, batches in enumerate(units(tables[number], destination)):
                receipt = sink.write(Unit(run, f"{number}-{index}", epoch=1), destination, batches)
                sink.commit(run, [receipt] if receipt.pending else [])
            sink.complete(run, destination)
        sink.finish(run, destinations)
        sink.release(run)
    return destinations
