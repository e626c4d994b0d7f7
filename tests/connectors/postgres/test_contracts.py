import pytest

from tailrace.connectors.postgres import CONNECTOR
from tailrace.connectors.sql.options import SqlSinkOptions, SqlSourceOptions
from tailrace.testing import SinkContract, SourceContract, load_rows


class TestSource(SourceContract):
    @pytest.fixture
    def source_holding(self, postgres):
        def holding(table, rows):
            url = postgres().url
            load_rows(CONNECTOR.open_sink(SqlSinkOptions(url=url)), table, rows)
            return CONNECTOR.open_source(SqlSourceOptions(url=url))

        return holding


class TestSink(SinkContract):
    @pytest.fixture(params=[False, True], ids=["ledger", "prepared"])
    def make_sink(self, postgres, request):
        url = postgres().url
        return lambda **options: CONNECTOR.open_sink(SqlSinkOptions(url=url, is_exactly_once=request.param, **options))
