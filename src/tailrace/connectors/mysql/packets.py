"""Decodes the rows of a text result set a column at a time.

A packet is a three-byte length, a sequence number and a payload. A row's payload holds each value behind its length.
A row of 16 MB or more goes on in further packets. An EOF or an error packet ends the rows.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pymysql.constants import CR
from pymysql.err import OperationalError, raise_mysql_exception

from tailrace.model.work import BATCH_BYTES

Positions = npt.NDArray[np.int64]
Read = Callable[[], bytes]
"""Waits for more bytes. Gives none when the connection has closed."""

_HEADER = 4
_FULL_PACKET = 0xFFFFFF
_NULL, _EOF, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_EOF_PACKET = re.compile(rb"\x05\0\0.\xfe....", re.DOTALL)
_ERROR_START = re.compile(rb"\xff..#[0-9A-Z]{5}", re.DOTALL)
_LONGEST_ERROR = 2048


def decode_rows(read: Read, width: int, block_bytes: int = BATCH_BYTES) -> Iterator[list[pa.Array]]:
    """Yields a binary array for each column, block after block. Raises unless the server ends the rows properly."""
    pending, stalled = bytearray(), True
    while True:
        if stalled:
            _receive(pending, read, len(pending) + 1)
        while len(pending) < max(block_bytes, _HEADER + _length(pending, 0)) and not _may_have_ended(pending):
            _receive(pending, read, len(pending) + 1)
        if _length(pending, 0) == _FULL_PACKET:
            row = _take_long_row(pending, read)
            yield _columns(row, np.array([0]), np.array([len(row)]), width)
            stalled = False
            continue
        edges = packet_edges(pending)
        starts, ends = edges[:-1] + _HEADER, edges[1:]
        # Only a row of several packets can begin with the byte that marks the EOF.
        closing = np.flatnonzero(np.frombuffer(pending, np.uint8)[starts] >= _EOF)
        rows = closing[0] if len(closing) else len(starts)
        if len(closing) and pending[starts[rows]] == _ERROR:
            raise_mysql_exception(bytes(pending[starts[rows] : ends[rows]]))
        if rows:
            yield _columns(pending, starts[:rows], ends[:rows], width)
        if len(closing):
            return
        pending, stalled = pending[edges[-1] :], not rows


def packet_edges(data: bytearray) -> Positions:
    """Where each whole packet begins, and where the last one ends.

    Each header tells only where the next one is. To avoid a Python step for each row, this finds every place that
    looks like a header, and follows whole runs of them that point at each other. A false one merely cuts a run short.
    """
    guesses, successors = _likely_headers(np.frombuffer(data, np.uint8))
    run_ends = np.append(np.flatnonzero(successors[:-1] != guesses[1:]), len(guesses) - 1)
    parts: list[npt.ArrayLike] = [[0]]
    position = 0
    while True:
        first = guesses.searchsorted(position)
        if first < len(guesses) and guesses[first] == position:
            last = run_ends[run_ends.searchsorted(first)]
            parts.append(successors[first : last + 1])
            position = int(successors[last])
            continue
        length = _length(data, position)
        position += _HEADER + length
        if length == _FULL_PACKET or position > len(data):
            return np.concatenate(parts)
        parts.append([position])


def _likely_headers(data: npt.NDArray[np.uint8]) -> tuple[Positions, Positions]:
    """Places that give a length below 64 kB which leads to the next sequence number, and where they lead."""
    short = data[2:-1] == 0
    if np.count_nonzero(short) > len(data) // 8:
        # Binary values are often runs of zeros, but no row is empty.
        short &= (data[:-3] | data[1:-2]) != 0
    guesses = np.flatnonzero(short)
    lengths = data.take(guesses) | data.take(guesses + 1).astype(np.uint16) << 8
    successors = guesses + lengths + _HEADER
    in_sequence = data.take(successors + 3, mode="clip") == data.take(guesses + 3) + np.uint8(1)
    likely = in_sequence & (successors + _HEADER <= len(data))
    return guesses[likely], successors[likely]


def _length(data: bytearray, position: int) -> int:
    return int.from_bytes(data[position : position + 3], "little")


def _may_have_ended(data: bytearray) -> bool:
    """Reading past the last packet would wait for ever. A false alarm only makes a block smaller."""
    return bool(
        _EOF_PACKET.fullmatch(data, max(len(data) - 9, 0)) or _ERROR_START.search(data, len(data) - _LONGEST_ERROR)
    )


def _receive(pending: bytearray, read: Read, size: int) -> None:
    while len(pending) < size:
        if not (received := read()):
            raise OperationalError(CR.CR_SERVER_LOST, "The connection closed in the middle of the rows")
        pending += received


def _take_long_row(pending: bytearray, read: Read) -> bytearray:
    row, length = bytearray(), _FULL_PACKET
    while length == _FULL_PACKET:
        _receive(pending, read, _HEADER)
        length = _length(pending, 0)
        _receive(pending, read, _HEADER + length)
        row += memoryview(pending)[_HEADER : _HEADER + length]
        del pending[: _HEADER + length]
    return row


def _columns(block: bytearray, starts: Positions, ends: Positions, width: int) -> list[pa.Array]:
    data, buffer = np.frombuffer(block, np.uint8), pa.py_buffer(block)
    # Values and the gaps between them alternate in one array over the block, from which every second item is taken.
    offsets = np.empty(2 * len(starts), np.int32)
    every_second = np.arange(0, len(offsets), 2, dtype=np.int32)
    columns, positions = [], starts
    for _ in range(width):
        first = data.take(positions, mode="clip")
        lengths, positions, nulls = first.astype(np.int64), positions + 1, None
        if first.max() >= _NULL:
            nulls = first == _NULL
            lengths[nulls] = 0
            _read_long_lengths(data, first, positions, lengths)
        offsets[0::2] = positions
        positions += lengths
        _require(bool((positions <= ends).all()))
        offsets[1::2] = positions
        spans = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), buffer])
        columns.append(spans.take(_indices(every_second, nulls)))
    _require(np.array_equal(positions, ends))
    return columns


def _indices(values: npt.NDArray[np.int32], nulls: npt.NDArray[np.bool_] | None) -> pa.Array:
    validity = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    return pa.Array.from_buffers(pa.int32(), len(values), [validity, pa.py_buffer(values)])


def _read_long_lengths(
    data: npt.NDArray[np.uint8], first: npt.NDArray[np.uint8], positions: Positions, lengths: Positions
) -> None:
    for marker, size in _LENGTH_BYTES.items():
        if len(rows := np.flatnonzero(first == marker)):
            # No value reaches 4 GB, so four bytes of a length are enough.
            places = np.arange(min(size, 4))
            digits = data.take(positions[rows, None] + places, mode="clip").astype(np.int64)
            lengths[rows] = (digits << (8 * places)).sum(axis=1)
            positions[rows] += size


def _require(well_formed: bool) -> None:
    if not well_formed:
        raise OperationalError(CR.CR_MALFORMED_PACKET, "The server sent a malformed row")
