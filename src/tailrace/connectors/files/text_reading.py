"""What reading CSV and JSON shares: blocks of whole records, split points, typed cells, and the line of an error."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import BytesIO
from typing import BinaryIO, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.connectors.files import storage
from tailrace.connectors.files.inference import Guess
from tailrace.connectors.files.options import Dialect
from tailrace.connectors.files.pieces import Piece
from tailrace.connectors.files.storage import File
from tailrace.model.errors import Problem, TailraceError
from tailrace.model.tables import Column
from tailrace.model.types import TEXT
from tailrace.model.work import BATCH_BYTES
from tailrace.values import from_text
from tailrace.values.limits import misfits

MOST_RECORD_BYTES = 256 << 20
_SAMPLE_BYTES = 64 << 10

Parsed = TypeVar("Parsed")


class Malformed(Exception):
    """What is wrong with a record, without its values, and how to fix it."""

    def __init__(self, reason: str, fix: str = "Correct the file.") -> None:
        super().__init__(reason)
        self.reason, self.fix = reason, fix


@dataclass(frozen=True)
class Block:
    """Whole records. The last one ends in a line break."""

    file: File
    offset: int
    data: bytes


class TextReader(ABC):
    def __init__(self, dialect: Dialect, names: Sequence[str] = (), own: bool = False) -> None:
        """`names` are all the columns in the files. `own` files come with a stored definition."""
        self.dialect, self.names, self.own = dialect, list(names), own

    @abstractmethod
    def guess(self, files: Sequence[File], typed: bool) -> dict[str, Guess]:
        """The columns of the files. Only if `typed` have the guesses seen the values."""

    @abstractmethod
    def parser(self, file: File, columns: Sequence[Column]) -> Callable[[bytes], list[pa.Array]]:
        """Gives the text of each column's cells in some records."""

    def whole_records(self, data: bytes) -> int:
        """How many of the leading bytes are complete records."""
        return data.rfind(b"\n") + 1

    def records(self, data: bytes) -> list[bytes]:
        return BytesIO(data).readlines()

    def read(self, piece: Piece, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        cells = self.parser(piece.file, columns)

        def parse(data: bytes) -> pa.RecordBatch:
            arrays = [self._typed(text, column) for text, column in zip(cells(data), columns, strict=True)]
            return pa.RecordBatch.from_arrays(arrays, names=[column.name for column in columns])

        for block in self.blocks(piece.file, piece.start, piece.end):
            if (batch := self.parsed(block, parse)).num_rows:
                yield batch

    def count(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        """Batches of which only the number of rows matters."""
        return self.read(piece, [Column(self.names[0], TEXT)])

    def pieces(self, file: File, rows: int) -> Iterator[Piece]:
        sample = next(self.blocks(file, size=_SAMPLE_BYTES), None)
        if sample is None:
            return
        row_bytes = len(sample.data) / len(self.records(sample.data))
        step, start = int(rows * row_bytes) + 1, 0
        if file.size > step * 3 // 2 and self.is_seekable(file):
            for cut in self.cuts(file, sample.offset, step):
                if cut < file.size - step // 4:
                    yield Piece(file, start, cut, round((cut - start) / row_bytes))
                    start = cut
        yield Piece(file, start, None, round((file.size - max(start, sample.offset)) / row_bytes))

    def is_seekable(self, file: File) -> bool:
        return self.dialect.encoding == "utf-8"

    def cuts(self, file: File, first: int, step: int) -> Iterator[int]:
        """Starts of records, about `step` bytes apart."""
        with storage.opened(file.path) as stream:
            stream.seek(first)
            while stream.seek(step - 1, 1) < file.size and stream.readline(MOST_RECORD_BYTES).endswith(b"\n"):
                yield stream.tell()

    def blocks(self, file: File, start: int = 0, end: int | None = None, size: int = BATCH_BYTES) -> Iterator[Block]:
        """The records that hold rows."""
        blocks = self._blocks(file, start, end, size)
        if start == 0 and self.dialect.header and (first := next(blocks, None)):
            length = len(self.first_record(first.data))
            if length < len(first.data):
                yield Block(file, first.offset + length, first.data[length:])
        yield from blocks

    def first_record(self, data: bytes) -> bytes:
        return data[: data.index(b"\n") + 1]

    def header(self, file: File) -> Block | None:
        first = next(self._blocks(file, 0, None, _SAMPLE_BYTES), None)
        return first and replace(first, data=self.first_record(first.data))

    def parsed(self, block: Block, parse: Callable[[bytes], Parsed]) -> Parsed:
        """Halves a block that fails until one record is left, so that the parsers need not track lines."""
        try:
            return parse(block.data)
        except Malformed as error:
            records = self.records(block.data)
            if len(records) > 1:
                half = sum(map(len, records[: len(records) // 2]))
                self.parsed(replace(block, data=block.data[:half]), parse)
                self.parsed(Block(block.file, block.offset + half, block.data[half:]), parse)
            raise self._located(block.file, block.offset, error) from None

    def place_name(self, file: File) -> str:
        return "Line"

    @contextmanager
    def opened(self, file: File) -> Iterator[BinaryIO]:
        """The file in UTF-8."""
        with storage.opened(file.path) as stream:
            if self.dialect.encoding == "utf-8":
                yield stream
                return
            try:
                with pa.transcoding_input_stream(
                    pa.PythonFile(stream, "r"), self.dialect.encoding, "utf-8"
                ) as transcoded:
                    yield transcoded
            except UnicodeError:
                what = f"{file.path} is not valid {self.dialect.encoding}."
                raise TailraceError(Problem("files.malformed", what, "Set the option encoding.")) from None

    def _blocks(self, file: File, start: int, end: int | None, size: int) -> Iterator[Block]:
        with self.opened(file) as stream:
            if start:
                stream.seek(start)
            offset, data = (start, b"") if start else self._past_preamble(stream)
            try:
                # Reading as much again as is held keeps one long record from being scanned many times.
                while more := stream.read(min(max(size, len(data)), (end or 2**62) - offset - len(data))):
                    data += more
                    if length := self.whole_records(data):
                        yield Block(file, offset, data[:length])
                        offset, data = offset + length, data[length:]
                    if len(data) > MOST_RECORD_BYTES:
                        raise Malformed(f"starts a record of more than {MOST_RECORD_BYTES >> 20} MB")
                data += b"\n" if data and not data.endswith(b"\n") else b""
                while data:
                    if not (length := self.whole_records(data)):
                        raise Malformed("opens a quote that is never closed")
                    yield Block(file, offset, data[:length])
                    offset, data = offset + length, data[length:]
            except Malformed as error:
                raise self._located(file, offset, error) from None

    def _past_preamble(self, stream: BinaryIO) -> tuple[int, bytes]:
        """Passes the byte order mark and the skipped lines. Gives the offset, and what was read beyond it."""
        head = stream.read(len(codecs.BOM_UTF8))
        data = head.removeprefix(codecs.BOM_UTF8)
        offset = len(head) - len(data)
        for _ in range(self.dialect.skipped_lines):
            while b"\n" not in data and (more := stream.read(1)):
                data += more
            length = data.find(b"\n") + 1 or len(data)
            offset, data = offset + length, data[length:]
        return offset, data

    def _located(self, file: File, offset: int, error: Malformed) -> TailraceError:
        line = 1
        with self.opened(file) as stream:
            while offset > 0 and (data := stream.read(min(offset, BATCH_BYTES))):
                line, offset = line + data.count(b"\n"), offset - len(data)
        what = f"{self.place_name(file)} {line} of {file.path} {error.reason}."
        return TailraceError(Problem("files.malformed", what, error.fix))

    def _typed(self, text: pa.Array, column: Column) -> pa.Array:
        array = from_text(text, column.type)
        found = [(array.is_null(), "NULL")] if array.null_count and not column.nullable else []
        for mask, reason in (*found, *misfits(array, column.type, replace(TEXT, padded=column.type.padded))):
            if mask.true_count:
                raise Malformed(f"has {reason} in the column {column.name} ({column.type})", self.mismatch_fix)
        return array

    @property
    def mismatch_fix(self) -> str:
        if self.own:
            return "The file no longer matches its stored definition. Correct it, or delete the _tailrace*.table file."
        return "Correct the file, or the option schema."


class LineReader(TextReader):
    """Each line is one cell, which is how SeaTunnel reads a file without a schema."""

    def guess(self, files: Sequence[File], typed: bool) -> dict[str, Guess]:
        return {"content": Guess()}

    def parser(self, file: File, columns: Sequence[Column]) -> Callable[[bytes], list[pa.Array]]:
        return lambda data: [pc.split_pattern_regex(utf8(data), r"\r?\n").flatten()[:-1]]


def utf8(data: bytes) -> pa.Array:
    """One string."""
    try:
        return pa.array([data], pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        raise Malformed("is not valid UTF-8", "Correct the file, or set the option encoding.") from None
