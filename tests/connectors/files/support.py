"""Short ways to use the file connector as the command line and job files do."""

from collections import Counter
from pathlib import Path
from typing import Any

from tailrace.connectors.files import CONNECTOR
from tailrace.model.tables import Column, Table, TableId
from tailrace.model.types import DataType
from tailrace.testing import rows_of

FORMATS = ("parquet", "csv", "json")


def source(url: Path | str, **options: Any):
    return job_source(**CONNECTOR.options_from_url(str(url), "source") | options)


def sink(url: Path | str, **options: Any):
    return job_sink(**CONNECTOR.options_from_url(str(url), "sink") | options)


def job_source(path: Path | str, **options: Any):
    return CONNECTOR.source(CONNECTOR.source_options(path=str(path), **options))


def job_sink(path: Path | str, **options: Any):
    return CONNECTOR.sink(CONNECTOR.sink_options(path=str(path), **options))


def table_of(*types: DataType, name: str = "t") -> Table:
    return Table(TableId(name), tuple(Column(f"c{number}", type) for number, type in enumerate(types)))


def read(reader, split_rows: int = 1_000_000) -> tuple[Table, Counter]:
    (table,) = reader.discover().tables
    return table, rows_of(reader, table, split_rows=split_rows)


def file_with(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def entries_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
