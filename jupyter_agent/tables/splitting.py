"""Split the body of delimited text into columns: with Arrow where its quotes allow."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import contains, trimmed, where
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.options import WHITESPACE, CellRange
from jupyter_agent.tables.results import Notice
from jupyter_agent.tables.syntax import Syntax, split_rows

# Stands in for the delimiter of a single column, and for the quote where there is none.
_UNUSED = "\x1e"


def split_body(
    data: bytes, offset: int, syntax: Syntax, width: int, first: int, cells: CellRange
) -> tuple[Grid, list[Notice]]:
    """Split the rows from `offset` on. The first is row `first`, and most have `width` fields."""
    body = pa.py_buffer(data).slice(offset)
    sound = syntax.quote.encode() not in data or _quotes_are_sound(body, syntax)
    stop = cells.bottom and max(cells.bottom - first + 1, 0)

    def split_slowly(syntax: Syntax) -> Grid:
        split = islice(split_rows(data[offset:].decode(), syntax), stop)
        rows = [row[cells.left : cells.right] for row, _ in split]
        return Grid.from_rows(rows, range(first, first + len(rows)))

    is_plain = sound and not cells.left and cells.right is None and suits_arrow(data, syntax)
    grid = _split_with_arrow(body, syntax, width, first) if is_plain else None
    grid = split_slowly(syntax) if grid is None else grid
    if _quotes_joined_lines(data, offset, grid, syntax):
        sound, grid = False, split_slowly(replace(syntax, quote=_UNUSED))
    grid, warnings = grid if stop is None else grid.head(stop), []
    # The test of quotes knows only delimiters of one byte, with no spaces around them.
    if not sound and not syntax.padded and _is_one_byte(syntax.delimiter):
        warnings.append(Notice.of("Some quotes are stray or unescaped; they were kept as text."))
    if (row := row_that_holds_rows(grid.columns, syntax)) is not None:
        wording = (
            f"A quoted value in row {grid.numbers[row]} spans lines that look like whole rows. "
        )
        warnings.append(Notice.of(wording + "If its quotes are stray, remove them from the file."))
    return grid, warnings


def row_that_holds_rows(columns: list[pa.ChunkedArray], syntax: Syntax) -> int | None:
    """Find a value that two stray quotes may have made, with a row's delimiters for each line."""
    for column in columns if syntax.delimiter and len(columns) > 1 else ():
        if column.type == pa.large_string() and contains(column, b"\n"):
            breaks = pc.count_substring(column, "\n")
            needed = pc.multiply(breaks, len(columns) - 1)
            fits = pc.equal(pc.count_substring(column, syntax.delimiter), needed)
            # In prose and addresses, a space follows the comma.
            fits = pc.and_not(fits, pc.match_substring(column, f"{syntax.delimiter} "))
            rows = where(pc.greater(breaks, 0))
            if len(rows) and pc.all(fits.take(rows)).as_py():
                return int(rows[0])
    return None


def read_columns(
    body: pa.Buffer | bytes,
    syntax: Syntax,
    width: int,
    *,
    types: dict[int, pa.DataType] | None = None,
    verify: bool = False,
    on_ragged: Callable[[csv.InvalidRow], str] | None = None,
) -> pa.Table | None:
    """Read columns as text, except those in `types`. Return None if Arrow cannot read a row."""
    names = [str(index) for index in range(width)]
    kinds = {name: (types or {}).get(index, pa.large_string()) for index, name in enumerate(names)}
    try:
        return csv.read_csv(
            pa.py_buffer(body),
            # Arrow numbers ragged rows only when it reads with one thread.
            csv.ReadOptions(column_names=names, use_threads=False, block_size=16 * limits.MB),
            csv.ParseOptions(
                delimiter=syntax.delimiter or _UNUSED,
                quote_char=syntax.quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(
                column_types=kinds,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=verify,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _quotes_are_sound(body: pa.Buffer, syntax: Syntax) -> bool:
    """Whether every quote that opens a field also closes it. Arrow takes that on trust."""
    ends = rf"\r\n\x{ord((syntax.delimiter or _UNUSED)[0]) % 256:02x}"
    quote = syntax.quote
    plain = f"(?:[^{quote} {ends}][^{ends}]*| +(?:[^{quote} {ends}][^{ends}]*)?)?"
    field = f"(?:{quote}{syntax.quoted_field()}{quote}|{plain})"
    offsets = pa.py_buffer(np.array([0, body.size], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, body])
    return bool(pc.match_substring_regex(whole, rf"\A{field}(?:[{ends}]{field})*\z")[0].as_py())


def _quotes_joined_lines(data: bytes, offset: int, grid: Grid, syntax: Syntax) -> bool:
    """Whether two stray quotes happen to pair up, in a TSV whose every line is a full row."""
    if syntax.delimiter != "\t" or syntax.quote.encode() not in data:
        return False
    lines = data.count(b"\n", offset) + (not data.endswith(b"\n"))
    joined = len(grid) < lines and any(contains(column, b"\n") for column in grid.columns)
    return joined and data.count(b"\t", offset) == lines * (len(grid.columns) - 1)


def suits_arrow(data: bytes, syntax: Syntax) -> bool:
    simple = _is_one_byte(syntax.delimiter) and not syntax.escape
    return simple and b"\r\r\n" not in data[:100_000]


def _is_one_byte(delimiter: str | None) -> bool:
    return delimiter is None or (len(delimiter.encode()) == 1 and delimiter != WHITESPACE)


def _split_with_arrow(body: pa.Buffer, syntax: Syntax, width: int, first: int) -> Grid | None:
    """Split rows of the usual width with Arrow, and the others ourselves."""
    ragged: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    table = read_columns(body, syntax, width, on_ragged=set_aside)
    if table is None:
        return None
    columns = table.columns
    if syntax.padded:
        columns = [trimmed(column) for column in columns]
    numbers = np.delete(np.arange(len(table) + len(ragged)), list(ragged)) + first
    grid = Grid(columns, numbers, np.full(len(table), width))
    if not ragged:
        return grid
    rows = [next(split_rows(text + "\n", syntax))[0] for text in ragged.values()]
    return grid.merged(Grid.from_rows(rows, (position + first for position in ragged)))
