"""The cells below a header, still as text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import Positions, indices, matches, pick, texts, where
from jupyter_agent.tables.results import TableError


@dataclass(frozen=True)
class Grid:
    columns: list[pa.ChunkedArray]
    # Each row's number in the file, from 1, and how many fields it had there.
    numbers: Positions
    lengths: Positions

    @classmethod
    def from_rows(cls, rows: Sequence[list[str]], numbers: Iterable[int]) -> Grid:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        width = int(lengths.max(initial=0))
        limits.check_columns(width)
        if width * len(rows) > max(limits.MAX_SHEET_CELLS, 10 * int(lengths.sum())):
            raise TableError(f"its rows are too uneven: one has {width:,} fields")
        columns = [texts(cells) for cells in zip_longest(*rows)]
        return cls(columns, np.fromiter(numbers, np.int64, len(rows)), lengths)

    def __len__(self) -> int:
        return len(self.numbers)

    def narrowed(self) -> Grid:
        """Drop the empty columns on the right, of which spreadsheets can export thousands."""
        used = (n for n, column in enumerate(self.columns, 1) if column.null_count < len(self))
        return Grid(self.columns[: max(used, default=0)], self.numbers, self.lengths)

    def widened(self, width: int) -> Grid:
        if width <= len(self.columns):
            return self
        empty = pa.chunked_array([pa.nulls(len(self), pa.large_string())])
        columns = self.columns + [empty] * (width - len(self.columns))
        return Grid(columns, self.numbers, self.lengths)

    def merged(self, other: Grid) -> Grid:
        """The rows of both, in the order of their numbers."""
        width = max(len(self.columns), len(other.columns))
        numbers = np.concatenate([self.numbers, other.numbers])
        pairs = zip(self.widened(width).columns, other.widened(width).columns, strict=True)
        columns = [pa.chunked_array(a.chunks + b.chunks, pa.large_string()) for a, b in pairs]
        order = numbers.argsort()
        if (np.diff(numbers) < 0).any():
            columns = [column.take(indices(order)) for column in columns]
        return Grid(columns, numbers[order], np.concatenate([self.lengths, other.lengths])[order])

    def head(self, count: int) -> Grid:
        if count >= len(self):
            return self
        columns = [column.slice(0, count) for column in self.columns]
        return Grid(columns, self.numbers[:count], self.lengths[:count])

    def without(self, positions: Positions) -> Grid:
        if not len(positions) or positions[0] == len(self) - len(positions):
            return self.head(len(self) - len(positions))
        kept = np.delete(np.arange(len(self)), positions)
        columns = [pick(column, kept) for column in self.columns]
        return Grid(columns, self.numbers[kept], self.lengths[kept])

    def rows(self, start: int, stop: int) -> list[list[str]]:
        """Some rows, with an empty string for each missing cell."""
        start = max(start, 0)
        cells = (column.slice(start, stop - start).to_pylist() for column in self.columns)
        return [[cell or "" for cell in row] for row in zip(*cells, strict=True)]

    def find(self, patterns: Iterable[str]) -> Positions:
        """Return the rows whose cells match these patterns, one for each column."""
        found = np.arange(len(self))
        for column, pattern in zip(self.columns, patterns, strict=False):
            if not len(found):
                break
            cells = column if len(found) == len(self) else pick(column, found)
            found = found[where(matches(pc.fill_null(cells, _empty_text()), pattern))]
        return found


def _empty_text() -> pa.Scalar:
    """Return the same as `pa.scalar("")`, without importing pandas."""
    return pa.Array.from_buffers(
        pa.large_string(), 1, [None, *map(pa.py_buffer, (bytes(16), b""))]
    )[0]
