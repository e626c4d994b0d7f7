import pytest

from tailrace.testing import SinkContract, SourceContract, load_rows
from tests.connectors.files.support import FORMATS, sink, source


@pytest.mark.parametrize("format", FORMATS)
class TestSink(SinkContract):
    @pytest.fixture
    def make_sink(self, tmp_path, format):
        return lambda **options: sink(f"{tmp_path}/out?format={format}", **options)


@pytest.mark.parametrize("format", FORMATS)
class TestSource(SourceContract):
    @pytest.fixture
    def source_holding(self, tmp_path, format):
        def holding(table, rows):
            load_rows(sink(f"{tmp_path}?format={format}"), table, rows)
            return source(tmp_path)

        return holding
