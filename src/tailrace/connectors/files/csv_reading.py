"""Reads CSV. Arrow parses the fields; this finds where records end, which takes following the quotes."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from tailrace.connectors.files.inference import Guess
from tailrace.connectors.files.pieces import different_columns
from tailrace.connectors.files.storage import File
from tailrace.connectors.files.text_reading import Malformed, TextReader, utf8
from tailrace.model.tables import Column
from tailrace.model.types import TEXT, Kind
from tailrace.model.work import BATCH_BYTES

_QUOTED = rb'"(?:[^"]++|"")*+"'
_LINE_END = rb"(?:\r?\n|\r(?=[^\n]))"


class CsvReader(TextReader):
    @cached_property
    def _fields(self) -> bytes:
        """Matches a record up to its line break. A quote opens a field only at its start: 5" is plain text."""
        inside = rb"[^%s\r\n]" % re.escape(self.dialect.delimiter.encode())
        return rb'(?:[^"\r\n]++|(?<!%s)%s(?!%s)|(?<=%s)")*+' % (inside, _QUOTED, inside, inside)

    def whole_records(self, data: bytes) -> int:
        if b'"' not in data and (length := super().whole_records(data)):
            return length
        match = re.match(rb"(?:%s%s)++" % (self._fields, _LINE_END), data)
        if match is None and re.match(rb"%s%s[^\r\n]" % (self._fields, _QUOTED), data):
            raise Malformed(
                "has text after a closing quote", 'Write a quote inside quotes as "", or check the delimiter.'
            )
        return match.end() if match else 0

    def records(self, data: bytes) -> list[bytes]:
        return self._record.findall(data)

    def first_record(self, data: bytes) -> bytes:
        return next(self._record.finditer(data))[0]

    @cached_property
    def _record(self) -> re.Pattern[bytes]:
        return re.compile(self._fields + rb"(?:\r\n?|\n)")

    def cuts(self, file: File, first: int, step: int) -> Iterator[int]:
        """Only a scan from the top can tell a line break in quotes from the end of a record."""
        last = first
        for block in self.blocks(file, size=min(step // 8 + 1, BATCH_BYTES)):
            if block.offset - last >= step:
                last = block.offset
                yield last

    def guess(self, files: Sequence[File], typed: bool) -> dict[str, Guess]:
        headers = {file: names for file in files if (names := self._first_fields(file))}
        first = next(iter(headers), None)
        guesses = {name: Guess() for name in headers[first]} if first else {}
        for file, names in headers.items():
            if first and set(names) != set(guesses):
                mine, theirs = ([(name, TEXT) for name in each] for each in (guesses, names))
                raise different_columns(first.path, file.path, mine, theirs)
            for block in self.blocks(file) if typed else ():
                for name, text in zip(names, self.parsed(block, partial(self._cells, names, names)), strict=True):
                    guesses[name].see(text)
        return guesses

    def parser(self, file: File, columns: Sequence[Column]) -> Callable[[bytes], list[pa.Array]]:
        header = self.header(file) if self.dialect.header else None
        names = self.parsed(header, self._expected_names) if header else self.names

        def parse(data: bytes) -> list[pa.Array]:
            cells = self._cells(names, [column.name for column in columns], data)
            return [self._without_blanks(text, column) for text, column in zip(cells, columns, strict=True)]

        return parse

    def _without_blanks(self, text: pa.Array, column: Column) -> pa.Array:
        """Programs that quote every field write a missing number as ""."""
        return text if self.own or column.type.kind is Kind.STRING else pc.if_else(pc.equal(text, ""), None, text)

    def _first_fields(self, file: File) -> list[str]:
        header = self.header(file)
        return self.parsed(header, self._names) if header else []

    def _names(self, record: bytes) -> list[str]:
        """A column that no header names is named by its position."""
        try:
            fields = next(csv.reader([utf8(record)[0].as_py()], delimiter=self.dialect.delimiter)) or [""]
        except csv.Error:
            raise Malformed("has a field that is too long for a first record") from None
        names = [(self.dialect.header and field) or f"column_{number}" for number, field in enumerate(fields, 1)]
        if len(set(names)) < len(names):
            fix = "Rename one, or set csv_use_header_line=false if the file has no header."
            raise Malformed("gives two columns the same name", fix)
        return names

    def _expected_names(self, record: bytes) -> list[str]:
        names = self._names(record)
        if missing := [name for name in self.names if name not in names]:
            raise Malformed(f"is a header without {', '.join(missing)}", self.mismatch_fix)
        if len(names) > len(self.names):
            raise Malformed(f"names {len(names)} columns, where the table has {len(self.names)}", self.mismatch_fix)
        return names

    def _cells(self, names: list[str], wanted: list[str], data: bytes) -> list[pa.Array]:
        utf8(data)
        # Arrow drops a leading byte order mark, which here is part of a value.
        data = codecs.BOM_UTF8 + data if data.startswith(codecs.BOM_UTF8) else data
        counts = []

        def note_ragged(row: arrow_csv.InvalidRow) -> str:
            counts.append(row.actual_columns)
            return "error"

        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(
                    delimiter=self.dialect.delimiter,
                    newlines_in_values=True,
                    # With one column, an empty line is a row.
                    ignore_empty_lines=len(names) > 1,
                    invalid_row_handler=note_ragged,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=wanted,
                    null_values=[self.dialect.null],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            reason = f"has {counts[0]} fields, where {len(names)} are expected" if counts else "is not valid CSV"
            raise Malformed(reason, "Correct the file, or set the option field_delimiter.") from None
        return [column.combine_chunks() for column in table.columns]
