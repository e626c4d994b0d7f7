"""Checksums inside the database, for a source whose dialect can hash a row."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa

from tailrace.connectors.sql.source import S, SqlSource, all_of
from tailrace.model.abilities import Bucketing
from tailrace.model.tables import Column, Table
from tailrace.model.work import Split


class ChecksummingSource(SqlSource[S]):
    @abstractmethod
    def hash_of(self, columns: Sequence[Column]) -> str:
        """An expression for a non-negative hash of 60 bits or more. NULL, '' and a shifted value all change it."""

    @abstractmethod
    def checksum_scheme(self, table: Table) -> str | None: ...

    def _bucket(self, table: Table, bucketing: Bucketing) -> str:
        return f"({self.hash_of([table.column(name) for name in bucketing.columns])}) % {bucketing.count}"

    def checksums(self, table: Table, split: Split, bucketing: Bucketing) -> Iterable[tuple[int, int, int]]:
        rows = self.session.query(
            f"SELECT {self._bucket(table, bucketing)}, count(*), sum({self.hash_of(table.columns)}) "
            f"FROM {self.relation(table)} WHERE {split.bounds['where']} GROUP BY 1",
            f"checksum {table.id}",
        )
        return [(int(bucket), int(count), int(total)) for bucket, count, total in rows]

    def read_buckets(
        self, table: Table, split: Split, bucketing: Bucketing, wanted: Collection[int]
    ) -> Iterator[pa.RecordBatch]:
        chosen = f"{self._bucket(table, bucketing)} IN ({', '.join(map(str, wanted))})"
        return self.select(table, all_of(split.bounds["where"], chosen))
