import pytest

from tailrace.testing import SinkContract, SourceContract, load_rows


class TestSink(SinkContract):
    @pytest.fixture
    def make_sink(self, target):
        return target.sink


class TestSource(SourceContract):
    @pytest.fixture
    def source_holding(self, origin):
        def holding(table, rows):
            load_rows(origin.sink(), table, rows)
            return origin.source()

        return holding
