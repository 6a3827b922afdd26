"""Read CSV and other delimited text."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import trimmed
from jupyter_agent.tables.assemble import Origin, assemble
from jupyter_agent.tables.encoding import decode
from jupyter_agent.tables.formats import Source
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.layout import find_layout
from jupyter_agent.tables.options import WHITESPACE, ReadOptions
from jupyter_agent.tables.results import Dialect, LoadedTable, Notice, TableError
from jupyter_agent.tables.syntax import Syntax, detect_syntax, split_rows

# Stands in for the delimiter of a single column, and for the quote where there is none.
_UNUSED = "\x1e"
_FEWEST_LINES = 20


def read_delimited(source: Source, options: ReadOptions, rows: int | None) -> LoadedTable:
    """The whole table, or with `rows`, a sample that has at least that many."""
    wanted = options.rows_above + _FEWEST_LINES
    size = limits.SAMPLE_BYTES
    while True:
        raw = source.read(None if rows is None else size + 1)
        complete = rows is None or len(raw) <= size
        decoded = decode(raw, options.encoding, complete=complete)
        del raw
        data = decoded.data.rstrip(b"\0\x1a") if complete else _whole_lines(decoded.data)
        last_try = complete or size >= limits.MAX_ROW_BYTES
        if last_try or _count_lines(data) >= wanted + (rows or 0):
            loaded = _read(data, source, options, complete)
            if last_try or len(loaded.table) >= (rows or 0) or options.cells.bottom:
                break
        size *= 4
    loaded.dialect.encoding = decoded.encoding
    loaded.warnings[:0] = [decoded.warning] if decoded.warning else []
    return loaded


def _whole_lines(data: bytes) -> bytes:
    return data[: (data.rfind(b"\n") + 1) or (data.rfind(b"\r") + 1)]


def _count_lines(data: bytes) -> int:
    return max(data.count(b"\n"), data.count(b"\r")) - data.count(b"\n#")


def _read(data: bytes, source: Source, options: ReadOptions, complete: bool) -> LoadedTable:
    head = _head(data, options.rows_above + _FEWEST_LINES)
    text = head.decode()
    above = max(options.cells.top, min(options.header_rows, default=1) - 1)
    table_text = text.split("\n", above)[-1] if text.count("\n") > above else text
    syntax = detect_syntax(table_text, source.suffix, options.delimiter)
    if not complete:
        data = _before_open_quote(data, syntax)
    elif _before_open_quote(data, syntax) != data and not data.endswith((b"\n", b"\r")):
        raise TableError("it is truncated: it ends inside a quoted value")

    cells = options.cells
    comments = len(re.findall(r"(?m)^#", text))
    count = options.rows_above + comments + limits.EDGE_ROWS
    top = list(islice(split_rows(text, syntax), cells.top, min(count, cells.bottom or count)))
    for row, _ in top:
        limits.check_columns(len(row))
    layout = find_layout([row[cells.left : cells.right] for row, _ in top], options, frozenset())
    start = layout.start + cells.top
    rows_before = islice(split_rows(text, syntax), start)
    offset = len(text[: max((end for _, end in rows_before), default=0)].encode())

    body = pa.py_buffer(data).slice(offset)
    warnings = []
    sound = syntax.quote.encode() not in data or _quotes_are_sound(body, syntax)
    grid = None
    if sound and not options.range and _arrow_can_split(data, syntax):
        grid = _split_with_arrow(body, syntax, layout.width, start + 1)
    if grid is not None and _quotes_joined_lines(data, offset, grid, syntax):
        grid, sound, syntax = None, False, replace(syntax, quote=_UNUSED)
    if grid is None:
        stop = cells.bottom and max(cells.bottom - start, 0)
        split = islice(split_rows(data[offset:].decode(), syntax), stop)
        rows = [row[cells.left : cells.right] for row, _ in split]
        grid = Grid.from_rows(rows, range(start + 1, start + len(rows) + 1))
        complete = complete or len(rows) == stop
        if not sound and not syntax.padded and syntax.delimiter != WHITESPACE:
            wording = "Some quotes are stray or unescaped; they were kept as part of the text."
            warnings.append(Notice.of(wording))
    if len(data) > limits.MAX_CELL_BYTES:
        for column in grid.columns:
            limits.check_cell(pc.max(pc.binary_length(column)).as_py() or 0)

    quote = syntax.quote.replace(_UNUSED, "")
    dialect = Dialect(source.compression, None, syntax.delimiter, quote, syntax.escape)
    origin = Origin(dialect, complete, ends_mid_line=not data.endswith((b"\n", b"\r")))
    loaded = assemble(grid, layout, options, origin)
    loaded.warnings += warnings
    return loaded


def _head(data: bytes, lines: int) -> bytes:
    """Enough whole lines to find the syntax and the header."""
    size = limits.SAMPLE_BYTES // 4
    while size < len(data) and _count_lines(data[:size]) < lines:
        size *= 4
    head = data if size >= len(data) else _whole_lines(data[:size])
    if not head or (len(head) > limits.MAX_CELL_BYTES and _count_lines(head) < 1):
        limits.check_columns(max(head.count(mark) for mark in (b",", b"\t", b";")))
        raise TableError(
            f"its first line is over the limit of {limits.MAX_CELL_BYTES // limits.MB} MB"
        )
    return head


def _before_open_quote(data: bytes, syntax: Syntax) -> bytes:
    """The data, less a last row in which a quoted value opens and never closes."""
    quote = syntax.quote.encode()
    last = data.rfind(quote)
    while last > 0 and data[last - 1 : last] == quote and data[last - 2 : last - 1] != b"\\":
        last = data.rfind(quote, 0, last - 1)
    starts = (b"\n", b"\r", (syntax.delimiter or "\n").encode())
    opens = last > 0 and data.endswith(starts, 0, last)
    if not opens or data.startswith(starts, last + 1) or data.count(quote) % 2 == 0:
        return data
    return _whole_lines(data[:last]) if last + 1 < len(data) else data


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
    return len(grid) < lines and data.count(b"\t", offset) == lines * (len(grid.columns) - 1)


def _arrow_can_split(data: bytes, syntax: Syntax) -> bool:
    delimiter = syntax.delimiter or _UNUSED
    simple = len(delimiter.encode()) == 1 and delimiter != WHITESPACE and not syntax.escape
    return simple and b"\r\r\n" not in data[:100_000]


def _split_with_arrow(body: pa.Buffer, syntax: Syntax, width: int, first: int) -> Grid | None:
    """Split rows of the usual width with Arrow, and the others ourselves."""
    ragged: dict[int, str] = {}

    def set_aside(row: csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    try:
        table = csv.read_csv(
            body,
            # Arrow numbers ragged rows only when it reads with one thread.
            csv.ReadOptions(column_names=names, use_threads=False, block_size=16 * limits.MB),
            csv.ParseOptions(
                delimiter=syntax.delimiter or _UNUSED,
                quote_char=syntax.quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        # There are no rows, or one is longer than a block.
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
