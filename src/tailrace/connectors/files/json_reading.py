"""Reads JSON: one object on each line, or one array of objects."""

import base64
import codecs
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.connectors.files.inference import Guess
from tailrace.connectors.files.json_scanning import array_as_lines, members, unquoted
from tailrace.connectors.files.storage import File
from tailrace.connectors.files.text_reading import Malformed, TextReader
from tailrace.model.errors import Problem, TailraceError
from tailrace.model.tables import Column
from tailrace.model.types import DataType, Kind
from tailrace.values.printing import rewrite

MOST_ARRAY_BYTES = 64 << 20
_PEEK_BYTES = 4096
_BASE64 = r"^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
_IN_STRINGS = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT)
_NUMBERS = (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)
# The kinds that a JSON value may have, by its first character. Other characters start numbers.
_KINDS: dict[str, tuple[Kind, ...]] = {
    '"': _IN_STRINGS,
    **dict.fromkeys("tf", (Kind.BOOLEAN,)),
    **dict.fromkeys("{[", (Kind.JSON,)),
}


class JsonReader(TextReader):
    def guess(self, files: Sequence[File], typed: bool) -> dict[str, Guess]:
        guesses: defaultdict[str, Guess] = defaultdict(Guess)
        seen: defaultdict[str, set[tuple[Kind, ...]]] = defaultdict(set)

        def see(data: bytes) -> None:
            for name, values in members(data)[1].items():
                guess = guesses[name]
                starts = pc.utf8_slice_codeunits(values.drop_null(), 0, 1).unique().to_pylist() if typed else []
                seen[name].update(_KINDS.get(start, _NUMBERS) for start in starts)
                # Only JSON text keeps 1 apart from "1".
                if len(seen[name]) > 1 or (Kind.JSON,) in seen[name]:
                    guess.settle(DataType(Kind.JSON))
                elif seen[name]:
                    guess.see(unquoted(values), *seen[name])

        for file in files:
            for block in self.blocks(file):
                self.parsed(block, see)
        return dict(guesses)

    def parser(self, file: File, columns: Sequence[Column]) -> Callable[[bytes], list[pa.Array]]:
        def parse(data: bytes) -> list[pa.Array]:
            count, found = members(data)
            if unknown := sorted(found.keys() - self.names):
                raise Malformed(f"has the key {unknown[0]}, which is not a column of the table", self.mismatch_fix)
            missing = pa.nulls(count, pa.string())
            return [self._text(found.get(column.name, missing), column.type) for column in columns]

        return parse

    def _text(self, values: pa.Array, type: DataType) -> pa.Array:
        if self.own:
            return unquoted(values)
        text = values if type.kind is Kind.JSON else unquoted(values)
        if type.kind is Kind.BINARY:
            # SeaTunnel writes bytes in Base64.
            return rewrite(text, pc.match_substring_regex(text, _BASE64), lambda x: "\\x" + base64.b64decode(x).hex())
        return text

    def is_seekable(self, file: File) -> bool:
        return super().is_seekable(file) and not self._is_array(file)

    def place_name(self, file: File) -> str:
        return "Item" if self._is_array(file) else "Line"

    @contextmanager
    def opened(self, file: File) -> Iterator[BinaryIO]:
        with super().opened(file) as stream:
            if not self._is_array(file):
                yield stream
            elif file.size <= MOST_ARRAY_BYTES:
                yield BytesIO(array_as_lines(stream.read().removeprefix(codecs.BOM_UTF8)))
            else:
                what = f"{file.path} is one JSON array, which is read only up to {MOST_ARRAY_BYTES >> 20} MB."
                raise TailraceError(Problem("files.too-large", what, "Write one object on each line instead."))

    def _is_array(self, file: File) -> bool:
        with super().opened(file) as stream:
            head = stream.read(_PEEK_BYTES).removeprefix(codecs.BOM_UTF8)
        return not self.dialect.skipped_lines and head.lstrip().startswith(b"[")
