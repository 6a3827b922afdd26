"""Small bridges to pyarrow.

`pa.array`, `pa.scalar` and `to_numpy` all import pandas, which takes longer than a whole preview,
so these go through buffers.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Positions = NDArray[np.int64]


def texts(values: Sequence[str | None]) -> pa.ChunkedArray:
    """Make a column of text, in which an empty string is missing."""
    encoded = [value.encode(errors="replace") if value else b"" for value in values]
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    offsets = np.concatenate([np.zeros(1, np.int64), sizes.cumsum()])
    buffers = [np.packbits(sizes > 0, bitorder="little"), offsets, b"".join(encoded)]
    array = pa.Array.from_buffers(pa.large_string(), len(encoded), list(map(pa.py_buffer, buffers)))
    return pa.chunked_array([array])


def pick(column: pa.ChunkedArray, positions: Positions) -> pa.ChunkedArray:
    """Return the values at ascending positions.

    Arrow's `take` would first copy the whole column.
    """
    pieces, start = [], 0
    for chunk in column.chunks:
        low, high = np.searchsorted(positions, [start, start + len(chunk)])
        if high > low:
            pieces.append(chunk.take(indices(positions[low:high] - start)))
        start += len(chunk)
    return pa.chunked_array(pieces, column.type)


def indices(positions: Positions) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(positions, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, data])


def where(flags: pa.ChunkedArray) -> Positions:
    """The positions of the true values."""
    if not any_true(flags):
        return np.zeros(0, np.int64)
    found = pc.indices_nonzero(flags)
    return np.frombuffer(found.buffers()[1], np.int64, len(found))


def matches(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Whether each whole value fits the pattern; missing where the value is."""
    return pc.match_substring_regex(column, f"^(?:{pattern})$")


def first_with(column: pa.ChunkedArray, pattern: str) -> int:
    """Return the position of the first value that contains the pattern. There must be one."""
    return int(where(pc.match_substring_regex(column, pattern))[0])


def any_true(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def without(column: pa.ChunkedArray, unwanted: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column, missing where `unwanted` is true."""
    return pc.if_else(unwanted, pa.nulls(1, column.type)[0], column)


def try_cast(column: pa.ChunkedArray, *types: pa.DataType) -> pa.ChunkedArray | None:
    """The column in the first of these types that holds all its values."""
    for kind in types:
        try:
            # Arrow is slow to fail on every value, so try a few first.
            column.slice(0, 64).cast(kind)
            return column.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def spread(column: pa.ChunkedArray, count: int = 100) -> list[Any]:
    """Some values from all over the column, none of them missing."""

    def some(values: pa.ChunkedArray) -> list[Any]:
        if len(values) <= count:
            return [value for value in values.to_pylist() if value is not None]
        cells = (values[(len(values) - 1) * n // max(count - 1, 1)] for n in range(count))
        return [cell.as_py() for cell in cells if cell.is_valid]

    found = some(column)
    return found if len(found) * 2 > count or len(column) <= count else some(column.drop_null())


def raw_text(column: pa.ChunkedArray) -> Iterator[tuple[NDArray[np.uint8], Positions]]:
    """Yield the bytes of each chunk that has any text, with the offsets of its values."""
    for chunk in column.chunks:
        _, offsets, data = chunk.buffers()
        if len(chunk) and data is not None and data.size:
            bounds = np.frombuffer(offsets, np.int64, len(chunk) + 1, chunk.offset * 8)
            yield np.frombuffer(data, np.uint8), bounds


def contains(column: pa.ChunkedArray, byte: bytes) -> bool:
    """Quickly test whether any value may contain a byte. It also sees values that were nulled."""
    return any((data[ends[0] : ends[-1]] == ord(byte)).any() for data, ends in raw_text(column))


def any_starts_with(column: pa.ChunkedArray, initials: bytes) -> bool:
    """Quickly test whether any value may start with one of these bytes.

    An empty value can cause a false yes.
    """
    firsts = (data.take(ends[:-1], mode="clip").tobytes() for data, ends in raw_text(column))
    return any(initial in found for found in firsts for initial in set(initials))


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The text without spaces around it, and missing where nothing else is left."""
    values = pc.utf8_trim_whitespace(column)
    return without(values, pc.invert(pc.binary_length(values).cast(pa.bool_())))
