import pytest

from tailrace.testing import SinkContract, SourceContract, load_rows
from tests.connectors.mysql.support import sink, source


class TestSource(SourceContract):
    @pytest.fixture
    def source_holding(self, either):
        def holding(table, rows):
            database = either()
            load_rows(sink(database), table, rows)
            return source(database)

        return holding


class TestSink(SinkContract):
    @pytest.fixture(params=["ledger", "prepared", "inserts"])
    def make_sink(self, either, set_global, request):
        database = either()
        if request.param == "inserts":
            set_global(database, "local_infile", 0)
        return lambda **options: sink(database, is_exactly_once=request.param == "prepared", **options)
