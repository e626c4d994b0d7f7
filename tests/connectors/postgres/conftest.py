import pytest

from tailrace.connectors.postgres import CONNECTOR
from tailrace.connectors.sql.options import SqlSinkOptions, SqlSourceOptions
from tailrace.testing import copy_directly


@pytest.fixture
def copy():
    def copy(source, target, split_rows=1_000_000, **options):
        sink_options = SqlSinkOptions(url=target.url, **options)
        reader = CONNECTOR.open_source(SqlSourceOptions(url=source.url))
        destinations = copy_directly(reader, CONNECTOR.open_sink(sink_options), sink_options, split_rows=split_rows)
        return " ".join(note for destination in destinations for note in destination.notes)

    return copy
