"""The options of the file source and sink, under SeaTunnel's names."""

import codecs
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, AliasChoices, Field, NonNegativeInt, model_validator

from tailrace.connectors.files.declared import DeclaredSchema
from tailrace.connectors.files.unsupported import SINK_DEFAULTS, SINK_NEEDLESS, SOURCE_DEFAULTS, SOURCE_NEEDLESS
from tailrace.model.options import Choice, DataSaveMode, Names, Options, SinkOptions, SourceOptions


class Format(Choice):
    PARQUET = "parquet"
    CSV = "csv"
    JSON = "json"


class Compression(Choice):
    NONE = "none"
    SNAPPY = "snappy"
    LZ4 = "lz4"
    GZIP = "gzip"
    BROTLI = "brotli"
    ZSTD = "zstd"


_SUFFIXES = {f".{format}": format for format in Format} | {".jsonl": Format.JSON, ".ndjson": Format.JSON}


def format_of(path: str) -> Format | None:
    return _SUFFIXES.get(Path(path).suffix.lower())


@dataclass(frozen=True)
class Dialect:
    """How a CSV or JSON file is spelled."""

    encoding: str = "utf-8"
    delimiter: str = ","
    null: str = ""
    header: bool = False
    skipped_lines: int = 0


def _absolute(path: str) -> str:
    path = re.sub(r"^file:(//)?(?=/)", "", path)
    if not path or "\0" in path or re.match(r"\w+://", path):
        raise ValueError("LocalFile needs a path on a local or mounted disk.")
    return os.path.normpath(Path(path).expanduser().absolute())


def _one_character(delimiter: str) -> str:
    delimiter = "\t" if delimiter == r"\t" else delimiter
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError("The delimiter must be one ASCII character other than a quote or a line break.")
    return delimiter


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name} is not a known text encoding.") from None
    return codecs.lookup(name).name.removesuffix("-sig")


class _FileOptions(Options):
    path: Annotated[str, AfterValidator(_absolute)]
    """A folder, or one file with its format's suffix. A sink's path can hold placeholders such as `${table_name}`."""

    file_format_type: Format | None = None
    """By default the suffix decides. A sink without either writes CSV."""

    table_folders: bool = False
    """`path` holds many tables, each in its own sub-folder (or file, for a source). Otherwise it is one table."""

    field_delimiter: Annotated[str, AfterValidator(_one_character)] = Field(
        ",", validation_alias=AliasChoices("field_delimiter", "delimiter")
    )
    """The character between CSV fields. Also named `delimiter`."""

    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """Of CSV and JSON. Only UTF-8 files are read in parallel."""

    null_format: str = ""
    """The unquoted CSV field that stands for NULL. The same text in quotes is a string."""

    compress_codec: Compression = Compression.NONE
    """Parquet's compression; a URL sets snappy. A source reads any, whatever this says."""

    @model_validator(mode="after")
    def _null_needs_no_quotes(self) -> Self:
        if set(self.null_format) & {self.field_delimiter, '"', "\r", "\n"}:
            raise ValueError("null_format cannot hold the delimiter, a quote or a line break.")
        return self

    def _check_compression(self, format: Format | None) -> None:
        if self.compress_codec is not Compression.NONE and format in (Format.CSV, Format.JSON):
            raise ValueError(f"LocalFile supports compress_codec for parquet only, not for {format}.")


class FileSourceOptions(SourceOptions, _FileOptions):
    unsupported = SOURCE_DEFAULTS
    needless = SOURCE_NEEDLESS

    declared: DeclaredSchema = Field(DeclaredSchema(), alias="schema")
    """The name, columns and key of a CSV or JSON table. Without it, files that Tailrace wrote describe themselves."""

    infer_schema: bool = False
    """Finds the columns of CSV and JSON by reading every row; a URL sets it. Otherwise a line is one `content` cell."""

    csv_use_header_line: bool = False
    """The first CSV record names the columns; a URL sets it."""

    skip_header_row_number: NonNegativeInt = 0
    """Lines to pass over at the top of each CSV or JSON file, before any header."""

    read_columns: Names = ()
    """The columns to read, in this order. None reads all."""

    file_filter_pattern: re.Pattern[str] | None = None
    """A regular expression that a file's whole name must match."""

    parse_partition_from_path: bool = True
    """Folders named `key=value` add string columns."""

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        self._check_compression(self.file_format_type or format_of(self.path))
        if self.table_folders and self.declared.table:
            raise ValueError("schema.table names one table, so it cannot be used with table_folders.")
        return self

    def dialect(self, format: Format) -> Dialect:
        header = self.csv_use_header_line and format is Format.CSV
        return Dialect(self.encoding, self.field_delimiter, self.null_format, header, self.skip_header_row_number)


class FileSinkOptions(SinkOptions, _FileOptions):
    unsupported = SINK_DEFAULTS
    needless = SINK_NEEDLESS

    enable_header_write: bool = False
    """Each CSV file starts with the column names; a URL sets it."""

    sink_columns: Names = ()
    """The columns to write, in this order. None writes all."""

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        self._check_compression(self.format)
        if self.data_save_mode is DataSaveMode.CUSTOM_PROCESSING:
            raise ValueError("LocalFile does not support data_save_mode = CUSTOM_PROCESSING, which runs SQL.")
        return self

    @property
    def format(self) -> Format:
        return self.file_format_type or format_of(self.path) or Format.CSV

    @property
    def single_file(self) -> bool:
        return not self.table_folders and format_of(self.path) is not None

    @property
    def dialect(self) -> Dialect:
        if self.format is Format.CSV:
            return Dialect(self.encoding, self.field_delimiter, self.null_format, self.enable_header_write)
        return Dialect(self.encoding) if self.format is Format.JSON else Dialect()
