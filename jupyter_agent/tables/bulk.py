"""The fast path for a large CSV that has nothing odd in its body.

Pieces are split on several threads, and plain numbers and dates are converted while their text is
still in the processor's cache. Any doubt sends the whole file the careful way, so this never
changes a result.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import reduce
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import any_true, contains, spread, texts, try_cast, without
from jupyter_agent.tables.body import clean_body
from jupyter_agent.tables.cells import MISSING, kind_of
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.layout import Layout
from jupyter_agent.tables.losses import (
    EITHER_WAY,
    EXACT_IN_FLOAT,
    IDENTIFIER_NAME,
    Padding,
    count_leading_zeros,
)
from jupyter_agent.tables.splitting import read_columns, row_that_holds_rows
from jupyter_agent.tables.syntax import Syntax

_PIECE_BYTES = limits.MB
_CACHED_BYTES = 64 * 1024
_MOST_THREADS = 8
_AFTER_WHOLE_NUMBERS = Padding(1, 0)
_SPELLINGS = (
    (r"-?(?:0|[1-9]\d{0,17})", pa.int64()),
    (r"-?(?:0|[1-9]\d{0,14})(?:\.\d+(?:[eE][-+]?\d\d?)?|e-\d+)?", pa.float64()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?", pa.timestamp("us")),
)


class _NotClean(Exception):
    pass


@dataclass
class _Reader:
    syntax: Syntax
    layout: Layout
    # For the columns that are converted early, their types, and the missing values seen in them.
    types: dict[int, pa.DataType] = field(default_factory=dict)
    markers: set[str] = field(default_factory=set)
    # How each piece of a column pads its numbers.
    paddings: list[tuple[int, Padding]] = field(default_factory=list)

    def split(self, piece: bytes, types: dict[int, pa.DataType]) -> list[pa.ChunkedArray] | None:
        verify = not piece.isascii()
        table = read_columns(piece, self.syntax, self.layout.width, types=types, verify=verify)
        return None if table is None else table.columns

    def text(self, piece: bytes) -> list[pa.ChunkedArray]:
        if (cells := self.split(piece, {})) is None:
            raise _NotClean
        return cells

    def plan(self, piece: bytes, forced: set[int]) -> None:
        for index, cells in enumerate(self.text(piece)):
            sample = [cell for cell in spread(cells) if cell not in MISSING]
            fitting = (t for p, t in _SPELLINGS if all(re.fullmatch(p, cell) for cell in sample))
            kind = next(fitting, None) if sample and index not in forced else None
            # 1.234 needs the other columns to say what it is.
            doubtful = self.syntax.delimiter == ";" or self._is_identifier(index)
            doubtful |= all(re.fullmatch(EITHER_WAY, cell) for cell in sample)
            if kind is not None and (kind != pa.float64() or not doubtful):
                self.types[index] = kind

    def _is_identifier(self, index: int) -> bool:
        return any(map(IDENTIFIER_NAME.search, self.layout.names[index : index + 1]))

    def convert(self, piece: bytes, last: bool) -> list[pa.ChunkedArray]:
        if not _quotes_pair_up(piece, self.syntax) or piece.endswith((b"\0", b"\x1a")):
            raise _NotClean
        # Decimals are read as text first, since only the text shows their trailing zeros.
        direct = {index: kind for index, kind in self.types.items() if kind != pa.float64()}
        columns = None if self.markers else self.split(piece, direct)
        # Arrow reads 007 as 7, so the piece is read again as text if a number may have lost zeros.
        if columns is None or _has_padded_number(piece, self.syntax, columns):
            columns, direct = self.text(piece), {}
        for index in self.types.keys() - direct.keys():
            columns[index] = self._typed(index, columns[index])
        for column in columns:
            _require_clean(column, self.syntax)
        if row_that_holds_rows(columns, self.syntax) is not None:
            raise _NotClean
        # A row with a number or date in it is no gap, comment or header.
        typed = [columns[index] for index in self.types if self._has_text_header(index)]
        all_data = any(not column.null_count for column in typed) or (
            bool(typed) and not any_true(reduce(pc.and_, map(pc.is_null, typed)))
        )
        if last or not all_data:
            cells = self.text(_end_of(piece) if all_data else piece) if self.types else columns
            count = len(cells[0])
            grid = Grid(cells, np.arange(count), np.full(count, len(cells)))
            if len(clean_body(grid, self.layout, find_end=last)[0]) < count:
                raise _NotClean
        return columns

    def _has_text_header(self, index: int) -> bool:
        return all(kind_of(name) == "text" for name in self.layout.names[index : index + 1])

    def _typed(self, index: int, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = self.types[index]
        values = None if self.markers else try_cast(cells, kind)
        if values is None:
            marked = pc.is_in(cells, texts(list(MISSING)).chunk(0))
            if any_true(marked):
                self.markers.update(pc.unique(cells.filter(marked)).to_pylist())
                cells = without(cells, marked)
            values = try_cast(cells, kind)
        decimals = self.syntax.delimiter != ";" and kind == pa.int64()
        if values is None and decimals and contains(cells, b"."):
            values = try_cast(cells, pa.float64())
        if values is None or (not pa.types.is_temporal(kind) and count_leading_zeros(cells)):
            raise _NotClean
        if values.type == pa.float64():
            # After whole numbers, the first decimals may be 1.290, or 250.0 beside an earlier 250.
            padding = Padding.of(cells) if kind == pa.float64() else _AFTER_WHOLE_NUMBERS
            self.paddings.append((index, padding))
        return values

    def unevenly_padded(self) -> set[int]:
        whole: dict[int, Padding] = {}
        for index, padding in self.paddings:
            whole[index] = whole.get(index, padding).joined(padding)
        return {index for index, padding in whole.items() if padding.is_uneven}


def _end_of(piece: bytes) -> bytes:
    """Return the last few whole rows of a piece."""
    start = piece.rfind(b"\n", 0, max(len(piece) - 50_000, 0)) + 1
    return piece if piece.count(b'"', start) % 2 else piece[start:]


def _require_clean(column: pa.ChunkedArray, syntax: Syntax) -> None:
    if column.type == pa.float64():
        # This is much quicker than Arrow's `max`. The buffer has a zero for each missing value.
        for chunk in column.chunks:
            values = np.frombuffer(chunk.buffers()[1], np.float64, len(chunk), chunk.offset * 8)
            if not (values.min() > -EXACT_IN_FLOAT and values.max() < EXACT_IN_FLOAT):
                raise _NotClean
    # In a TSV, quotes around a line break may be two stray ones.
    elif column.type == pa.large_string() and syntax.delimiter == "\t" and contains(column, b"\n"):
        raise _NotClean


def _has_padded_number(piece: bytes, syntax: Syntax, columns: list[pa.ChunkedArray]) -> bool:
    whole, count = np.frombuffer(b"\n\n" + piece, np.uint8), 0
    for start in range(0, len(piece), _CACHED_BYTES):
        data = whole[start : start + _CACHED_BYTES + 3]
        # Line breaks, spaces and the quote all come before `#`.
        edge = (data < ord("#")) | (data == ord(syntax.delimiter or "\n"))
        starts = edge[1:-2] & (data[2:-1] == ord("0")) & (data[3:] >= ord("0"))
        if starts.any():
            found = np.flatnonzero(starts & ~edge[3:])
            # After a space in mid-field, as in a time of day, a zero starts nothing.
            count += int(np.count_nonzero((data[found + 1] != ord(" ")) | edge[found]))
    in_text = (
        count_leading_zeros(column) for column in columns if column.type == pa.large_string()
    )
    return bool(count and count != sum(in_text))


def read_clean(
    file: BinaryIO, syntax: Syntax, layout: Layout, forced: set[int]
) -> tuple[list[pa.ChunkedArray], list[str]] | None:
    """Return the remaining columns, and the markers read as missing, or None if in doubt."""
    reader, start = _Reader(syntax, layout), file.tell()
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[list[pa.ChunkedArray]]] = deque()
    size = min(max(_PIECE_BYTES, layout.width * 16_000), limits.MAX_CELL_BYTES // 2)
    count = os.fstat(file.fileno()).st_size // size
    gathered = [_ColumnBuilder(count) for _ in range(layout.width)]

    def gather_oldest() -> None:
        for column, part in zip(gathered, pending.popleft().result(), strict=True):
            column.add(part.combine_chunks() if part.num_chunks != 1 else part.chunk(0))

    try:
        with ThreadPoolExecutor(threads) as pool:
            for number, (piece, last) in enumerate(_pieces(file, syntax, size)):
                if number == 0:
                    reader.plan(piece, forced)
                pending.append(pool.submit(reader.convert, piece, last))
                if len(pending) > threads + 1:
                    gather_oldest()
            while pending:
                gather_oldest()
    except (_NotClean, pa.ArrowInvalid):
        return None
    if not gathered[0].chunks:
        return None
    if uneven := reader.unevenly_padded():
        # Only the whole column's text can show whether two spellings have become one number.
        gathered.clear()
        file.seek(start)
        return read_clean(file, syntax, layout, forced | uneven)
    return [column.whole() for column in gathered], sorted(reader.markers)


class _ColumnBuilder:
    """Joins a column's pieces. Numbers go into one block, which a DataFrame can share."""

    def __init__(self, pieces: int) -> None:
        self.pieces = pieces
        self.kind = pa.large_string()
        self.block, self.used = np.empty(0, np.uint8), 0
        # These have the text itself or, for numbers and dates, the flags of which are present.
        self.chunks: list[pa.Array] = []

    def add(self, part: pa.Array) -> None:
        if part.type == pa.large_string():
            self.chunks.append(part)
            return
        if self.kind == pa.float64():
            part = part.cast(self.kind)
        elif self.used and part.type != self.kind:
            # The first decimals have turned up in a column of whole numbers.
            self.block[: self.used] = _bytes_of(self.whole().cast(part.type).chunk(0))
        data = _bytes_of(part)
        if (end := self.used + len(data)) > len(self.block):
            # Memory that is never written to costs nothing.
            larger = np.empty(2 * max(end, len(data) * self.pieces), np.uint8)
            larger[: self.used] = self.block[: self.used]
            self.block = larger
        self.block[self.used : end] = data
        self.kind, self.used = part.type, end
        self.chunks.append(part.is_valid())

    def whole(self) -> pa.ChunkedArray:
        if not self.used:
            return pa.chunked_array(self.chunks, self.kind)
        present = pa.concat_arrays(self.chunks)
        buffers = [present.buffers()[1], pa.py_buffer(self.block[: self.used])]
        return pa.chunked_array([pa.Array.from_buffers(self.kind, len(present), buffers)])


def _bytes_of(values: pa.Array) -> NDArray[np.uint8]:
    size = values.type.byte_width
    return np.frombuffer(values.buffers()[1], np.uint8, len(values) * size, values.offset * size)


def _pieces(file: BinaryIO, syntax: Syntax, size: int) -> Iterator[tuple[bytes, bool]]:
    """Yield pieces that consist of whole rows, and whether each is the last."""
    quote = syntax.quote.encode()
    start, end = file.tell(), file.seek(0, 2)
    while start < end:
        # The last piece is a long one, so that it has all the rows where notes are looked for.
        stop = end if end - start < 1.5 * size else start + size
        file.seek(stop)
        stop += len(rest := file.readline(size))
        file.seek(start)
        piece = file.read(stop - start)
        if quote in piece and np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(quote)) % 2:
            piece += _rest_of_quoted(file, quote)
        if len(rest) == size or not piece:
            raise _NotClean
        start += len(piece)
        yield piece.rstrip(b"\r\n") if start >= end else piece, start >= end


def _rest_of_quoted(file: BinaryIO, quote: bytes) -> bytes:
    lines = []
    for _ in range(1000):
        lines.append(file.readline(4096))
        if lines[-1].count(quote) % 2 and lines[-1].endswith(b"\n"):
            return b"".join(lines)
    raise _NotClean


def _quotes_pair_up(piece: bytes, syntax: Syntax) -> bool:
    """Whether quotes open only at the start of a field, and close only at its end."""
    if syntax.quote.encode() not in piece:
        return True
    data = np.frombuffer(piece, np.uint8)
    quotes = np.flatnonzero(data == ord(syntax.quote))
    edges = np.zeros(256, bool)
    edges[list(f"\r\n{syntax.quote}{syntax.delimiter or ''}".encode())] = True
    before, after = (
        data.take(quotes[0::2] - 1, mode="clip"),
        data.take(quotes[1::2] + 1, mode="clip"),
    )
    return len(quotes) % 2 == 0 and bool(edges[before].all() and edges[after].all())
