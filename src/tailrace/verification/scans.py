"""The two passes over a split, which run in Spark's tasks: checksums by bucket, then the rows of some buckets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.model.abilities import Bucketing, Checksumming
from tailrace.model.connectors import Source
from tailrace.model.tables import Table
from tailrace.model.work import Split
from tailrace.values import to_text
from tailrace.verification.hashing import Hashes, View, combine, hash_column

_LABEL_COLUMNS = 6
_LABEL_CHARACTERS = 40


@dataclass(frozen=True)
class Scan:
    table: Table
    split: Split
    views: tuple[View, ...]
    key: tuple[int, ...]
    """Without a key, the whole row stands for it."""
    buckets: int
    in_place: bool

    @property
    def _identity(self) -> tuple[int, ...]:
        return self.key or tuple(range(len(self.views)))

    @property
    def _bucketing(self) -> Bucketing:
        return Bucketing(tuple(self.table.columns[place].name for place in self._identity), self.buckets)

    def checksums(self, reader: Source) -> Hashes:
        """Two rows: each bucket's row count, and its sum of hashes modulo 2**64."""
        totals = np.zeros((2, self.buckets), np.uint64)
        if self.in_place:
            for bucket, count, total in cast(Checksumming, reader).checksums(self.table, self.split, self._bucketing):
                totals[:, bucket] = np.array([count, total % 2**64], np.uint64)
            return totals
        for batch in reader.read(self.table, self.split):
            hashes = self._hashes(batch)
            buckets = self.key_hashes(hashes) % np.uint64(self.buckets)
            np.add.at(totals[0], buckets, np.uint64(1))
            np.add.at(totals[1], buckets, combine(hashes))
        return totals

    def rows(self, reader: Source, wanted: Hashes) -> Iterator[tuple[pa.RecordBatch, list[Hashes]]]:
        """The rows in the wanted buckets, with the hashes of each column."""
        if self.in_place:
            for batch in cast(Checksumming, reader).read_buckets(
                self.table, self.split, self._bucketing, wanted.tolist()
            ):
                yield batch, self._hashes(batch)
            return
        for batch in reader.read(self.table, self.split):
            hashes = self._hashes(batch)
            chosen = np.isin(self.key_hashes(hashes) % np.uint64(self.buckets), wanted)
            if chosen.any():
                yield batch.filter(chosen), [column[chosen] for column in hashes]

    def fingerprints(self, reader: Source, wanted: Hashes) -> list[pa.RecordBatch]:
        """For each row: ``key`` and ``row`` hashes, a hash ``hN`` of each column, and the key's text in ``kN``."""
        found = []
        for batch, hashes in self.rows(reader, wanted):
            columns = {"key": self.key_hashes(hashes), "row": combine(hashes)}
            columns |= {f"h{place}": column for place, column in enumerate(hashes)}
            texts = {
                f"k{place}": self._label(batch, place)
                for place in self._identity[: _LABEL_COLUMNS if not self.key else None]
            }
            found.append(pa.RecordBatch.from_pydict(columns | texts))
        return found

    def key_hashes(self, hashes: list[Hashes]) -> Hashes:
        return combine([hashes[place] for place in self._identity])

    def _label(self, batch: pa.RecordBatch, place: int) -> pa.Array:
        """A key is kept whole, for the repair. A keyless row is shown by the start of its first columns."""
        text = to_text(batch[place], self.table.columns[place].type)
        return text if self.key else pc.utf8_slice_codeunits(text, 0, _LABEL_CHARACTERS)

    def _hashes(self, batch: pa.RecordBatch) -> list[Hashes]:
        columns = zip(batch.columns, self.table.columns, self.views, strict=True)
        return [hash_column(view.of(array, column.type), view) for array, column, view in columns]
