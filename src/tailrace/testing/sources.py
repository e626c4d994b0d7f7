"""What every source must do."""

import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import pytest

from tailrace.model.abilities import Stamped
from tailrace.model.connectors import Source
from tailrace.model.tables import Table
from tailrace.model.work import SplitRequest
from tailrace.testing.rows import Row, rows_in, rows_of, sample_rows, sample_table
from tailrace.values import arrow_type, is_text

Holding = Callable[[Table, Sequence[Row]], Source]


class SourceContract:
    """Inherit it, and supply the fixture ``source_holding``.

    That function stores a table and its rows (`load_rows` does, through a sink) and returns a source on them.
    """

    @pytest.mark.parametrize("keyed", [True, False])
    @pytest.mark.parametrize("stable", [True, False])
    def test_splits_hold_each_row_once(self, source_holding: Holding, keyed: bool, stable: bool) -> None:
        stored = sample_table(keyed=keyed)
        rows = sample_rows(range(3000) if keyed else [*range(2000), *range(1000)])
        with closing(source_holding(stored, rows)) as source:
            (table,) = source.discover().tables
            plan = source.split(table, SplitRequest(400, parallelism=2, stable=stable))
            batches = [batch for split in plan.splits for batch in source.read(table, split)]
            assert plan.stamp is None or (
                not stable and isinstance(source, Stamped) and source.unchanged(table, plan.stamp)
            )
        assert rows_in(batches, table, stored) == Counter(rows)

    def test_batches_are_in_the_declared_types(self, source_holding: Holding) -> None:
        with closing(source_holding(sample_table(), sample_rows(range(50)))) as source:
            (table,) = source.discover().tables
            batches = [
                batch for split in source.split(table, SplitRequest(100)).splits for batch in source.read(table, split)
            ]
        assert batches
        for batch in batches:
            assert tuple(batch.schema.names) == table.column_names
            for column in table.columns:
                assert batch[column.name].type == arrow_type(column.type) or is_text(batch[column.name])

    def test_an_empty_table_has_one_split_and_its_columns(self, source_holding: Holding) -> None:
        with closing(source_holding(sample_table(), [])) as source:
            (table,) = source.discover().tables
            assert table.column_names == sample_table().column_names
            assert len(source.split(table, SplitRequest(10)).splits) == 1
        assert not rows_of(source, table)

    def test_a_pickled_copy_reads_some_columns(self, source_holding: Holding) -> None:
        rows = sample_rows(range(20))
        with closing(source_holding(sample_table(), rows)) as source:
            (table,) = source.discover().tables
            splits = source.split(table, SplitRequest(100)).splits
            copy = pickle.loads(pickle.dumps(source))
            narrow = replace(table, columns=table.columns[1::-1])
            with closing(copy):
                found = rows_in((batch for split in splits for batch in copy.read(narrow, split)), narrow)
        assert found == Counter((row[1], row[0]) for row in rows)

    def test_ten_megabyte_values(self, source_holding: Holding) -> None:
        stored = replace(sample_table(), columns=tuple(map(sample_table().column, ("id", "note", "blob"))))
        rows: list[Row] = [("1", 'é,"\n' * 2_000_000, "\\x" + "00ff" * 5_000_000), ("2", "small", None)]
        source = source_holding(stored, rows)
        (table,) = source.discover().tables
        found = rows_of(source, table, stored)
        assert sorted(map(hash, found.elements())) == sorted(map(hash, rows))
