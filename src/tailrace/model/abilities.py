"""Optional abilities of sources and sinks. The engine looks for them while it plans."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from tailrace.model.connectors import Source
from tailrace.model.tables import Json, Table
from tailrace.model.work import Destination, Receipt, Split, Unit

if TYPE_CHECKING:
    import pyarrow as pa


@runtime_checkable
class Snapshotting(Protocol):
    def pin_snapshot(self, tables: Sequence[Table]) -> None:
        """Until `close`, this source and the copies pickled from it all see the store as it is now."""


@runtime_checkable
class Stamped(Protocol):
    """Required of a source whose split plans carry a stamp."""

    def unchanged(self, table: Table, stamp: Json) -> bool:
        """Whether the splits still hold each row once. Asked on resume, and after the table's last split."""


@dataclass(frozen=True)
class CursorMark:
    highest: str | None
    """The column's largest value, in text form."""
    open_seconds: float | None
    """The age of the oldest open transaction, None if there is known to be none."""


@runtime_checkable
class Incremental(Protocol):
    """A source that honours `SplitRequest.cursor`."""

    def cursor_mark(self, table: Table, column: str) -> CursorMark: ...


@runtime_checkable
class RawSource(Protocol):
    def raw_format(self, table: Table) -> str | None:
        """Names the bulk format and the column types. A sink that gives the same name takes the bytes unchanged."""

    def read_raw(self, table: Table, split: Split) -> Iterator[bytes]: ...


@runtime_checkable
class RawSink(Protocol):
    def raw_format(self, table: Table) -> str | None: ...

    def write_raw(self, unit: Unit, destination: Destination, chunks: Iterable[bytes]) -> Receipt: ...


@dataclass(frozen=True)
class Bucketing:
    """Spreads rows over buckets by a hash of some columns."""

    columns: tuple[str, ...]
    count: int


@runtime_checkable
class Checksumming(Protocol):
    """A source that hashes rows where they lie."""

    def checksum_scheme(self, table: Table) -> str | None:
        """Two tables with the same scheme have equal checksums exactly when their rows are equal."""

    def checksums(self, table: Table, split: Split, bucketing: Bucketing) -> Iterable[tuple[int, int, int]]:
        """For each bucket with rows: its number, its row count, and the sum of its rows' 60-bit or wider hashes."""

    def read_buckets(
        self, table: Table, split: Split, bucketing: Bucketing, wanted: Collection[int]
    ) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class Written:
    """A target table, seen as something to read."""

    reader: Source
    table: Table
    source_columns: tuple[str, ...]
    """For each of `table.columns`, the source column that it should equal. One that is absent is a difference."""
    left_out: tuple[str, ...] = ()
    """Source columns that the sink's options exclude."""


@runtime_checkable
class Verifiable(Protocol):
    def read_back(self, tables: Sequence[Table]) -> list[Written | None]:
        """For each source table, its target as it is now, or None if there is none."""


@runtime_checkable
class Repairable(Protocol):
    """A sink that changes rows in place. Batches are in the types of `table`, which comes from `read_back`."""

    def delete_rows(self, table: Table, key: Sequence[str], keys: Iterable[pa.RecordBatch]) -> None:
        """Removes every row that has one of the keys. The batches hold just the key's columns."""

    def upsert_rows(self, table: Table, key: Sequence[str], rows: Iterable[pa.RecordBatch]) -> None:
        """Updates the rows that have these keys and inserts the others. The table need not have a unique index."""
