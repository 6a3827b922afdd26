"""The quick way through a large CSV that has nothing odd in its body.

Pieces are split on several threads, and plain numbers and dates are converted while their text is
still in the processor's cache. Any doubt sends the whole file the careful way, so this never
changes a result.
"""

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

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import any_true, contains, spread, texts, try_cast, without
from jupyter_agent.tables.body import clean_body
from jupyter_agent.tables.cells import MISSING, kind_of
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.layout import Layout
from jupyter_agent.tables.numbers import EXACT_IN_FLOAT, has_leading_zero
from jupyter_agent.tables.splitting import read_text_columns
from jupyter_agent.tables.syntax import Syntax

_PIECE_BYTES = limits.MB
_MOST_THREADS = 8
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

    def split(self, piece: bytes) -> list[pa.ChunkedArray]:
        if not _quotes_pair_up(piece, self.syntax) or piece.endswith((b"\0", b"\x1a")):
            raise _NotClean
        table = read_text_columns(piece, self.syntax, self.layout.width, verify=not piece.isascii())
        if table is None:
            raise _NotClean
        # In a TSV, quotes around a line break may be two stray ones.
        if self.syntax.delimiter == "\t" and any(contains(c, b"\n") for c in table.columns):
            raise _NotClean
        return list(table.columns)

    def plan(self, piece: bytes, forced: set[int]) -> None:
        for index, cells in enumerate(self.split(piece)):
            sample = [cell for cell in spread(cells) if cell not in MISSING]
            fitting = (t for p, t in _SPELLINGS if all(re.fullmatch(p, cell) for cell in sample))
            kind = next(fitting, None) if sample and index not in forced else None
            # Beside semicolons, 1.234 needs the other columns to say what it is.
            if kind is not None and (kind != pa.float64() or self.syntax.delimiter != ";"):
                self.types[index] = kind

    def convert(self, piece: bytes, last: bool) -> list[pa.ChunkedArray]:
        cells = self.split(piece)
        columns = list(cells)
        for index, kind in self.types.items():
            columns[index] = self._typed(cells[index], kind)
        # A row with a number or date in it is no gap, comment or header.
        typed = [columns[index] for index in self.types if self._has_word_for_name(index)]
        all_data = any(not column.null_count for column in typed) or (
            bool(typed) and not any_true(reduce(pc.and_, map(pc.is_null, typed)))
        )
        if last or not all_data:
            count = len(cells[0])
            grid = Grid(cells, np.arange(count), np.full(count, len(cells)))
            if len(clean_body(grid, self.layout, find_end=last)[0]) < count:
                raise _NotClean
        return columns

    def _has_word_for_name(self, index: int) -> bool:
        return all(kind_of(name) == "text" for name in self.layout.names[index : index + 1])

    def _typed(self, cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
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
        if values is None or (not pa.types.is_temporal(kind) and has_leading_zero(cells)):
            raise _NotClean
        if values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= EXACT_IN_FLOAT:
            raise _NotClean
        return values


def read_clean(
    file: BinaryIO, syntax: Syntax, layout: Layout, forced: set[int]
) -> tuple[list[pa.ChunkedArray], list[str]] | None:
    """The columns of the rest of `file`, and the markers read as missing; None if in doubt."""
    reader = _Reader(syntax, layout)
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[list[pa.ChunkedArray]]] = deque()
    pieces = []
    try:
        with ThreadPoolExecutor(threads) as pool:
            for number, (piece, last) in enumerate(_pieces(file, syntax, layout.width)):
                if number == 0:
                    reader.plan(piece, forced)
                pending.append(pool.submit(reader.convert, piece, last))
                if len(pending) > 2 * threads:
                    pieces.append(pending.popleft().result())
        pieces += [future.result() for future in pending]
        columns = [_joined(parts) for parts in zip(*pieces, strict=True)]
    except (_NotClean, pa.ArrowInvalid):
        return None
    return (columns, sorted(reader.markers)) if columns else None


def _joined(parts: tuple[pa.ChunkedArray, ...]) -> pa.ChunkedArray:
    kinds = {part.type for part in parts}
    kind = kinds.pop() if len(kinds) == 1 else pa.float64()
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(kind).chunks], kind)


def _pieces(file: BinaryIO, syntax: Syntax, width: int) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole rows, and whether each is the last."""
    size = min(max(_PIECE_BYTES, width * 16_000), limits.MAX_CELL_BYTES // 2)
    start, end = file.tell(), file.seek(0, 2)
    while start < end:
        # The last piece is a long one, so that it has all the rows where notes are looked for.
        stop = end if end - start < 1.5 * size else start + size
        file.seek(stop)
        stop += len(rest := file.readline(size))
        file.seek(start)
        piece = file.read(stop - start)
        if np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(syntax.quote)) % 2:
            piece += _rest_of_quoted(file, syntax.quote.encode())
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
