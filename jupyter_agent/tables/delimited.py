"""Read CSV and other delimited text."""

import codecs
import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from jupyter_agent.tables import limits
from jupyter_agent.tables.assemble import Origin, assemble
from jupyter_agent.tables.bulk import read_clean
from jupyter_agent.tables.encoding import decode
from jupyter_agent.tables.formats import Source
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.layout import Layout, find_layout
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import Dialect, LoadedTable, TableError
from jupyter_agent.tables.splitting import split_body, suits_arrow
from jupyter_agent.tables.syntax import Syntax, detect_syntax, split_rows

_FEWEST_LINES = 20
_LARGE_BYTES = 4 * limits.MB


def read_delimited(source: Source, options: ReadOptions, rows: int | None) -> LoadedTable:
    """Read the whole table or, given `rows`, a sample that has at least that many."""
    if rows is None and (loaded := _read_large(source, options)):
        return loaded
    wanted = options.rows_above + _FEWEST_LINES
    size, found = limits.SAMPLE_BYTES, 0
    while True:
        raw = source.read(None if rows is None else size + 1)
        complete = rows is None or len(raw) <= size
        decoded = decode(raw, options.encoding, complete=complete)
        del raw
        data = decoded.data.rstrip(b"\0\x1a") if complete else _whole_lines(decoded.data)
        last_try = complete or size >= limits.MAX_ROW_BYTES
        if last_try or _count_lines(data) >= wanted + (rows or 0):
            loaded = _read(data, source, options, complete)
            # If a larger sample brought no more rows, the table has ended.
            ended, found = 0 < found == len(loaded.table), len(loaded.table)
            if last_try or ended or loaded.complete or found >= (rows or 0):
                break
        size *= 4
    loaded.dialect.encoding = decoded.encoding
    loaded.warnings[:0] = [decoded.warning] if decoded.warning else []
    return loaded


def _whole_lines(data: bytes) -> bytes:
    return data[: (data.rfind(b"\n") + 1) or (data.rfind(b"\r") + 1)]


def _count_lines(data: bytes) -> int:
    return max(data.count(b"\n"), data.count(b"\r")) - data.count(b"\n#")


def find_start(start: bytes, source: Source, options: ReadOptions) -> tuple[Syntax, Layout, int]:
    """Find the syntax, the layout and the data's offset from the first bytes of a large file."""
    head, lines = _whole_lines(start), options.rows_above + _FEWEST_LINES
    if _count_lines(head) < lines:
        raise TableError("its first rows are very long")
    return _find_start(_head(head, lines), source, options)


def _find_start(head: bytes, source: Source, options: ReadOptions) -> tuple[Syntax, Layout, int]:
    """Return the syntax, the layout, and the offset of the first row of data."""
    text, cells = head.decode(), options.cells
    above = max(cells.top, min(options.header_rows, default=1) - 1)
    table_text = text.split("\n", above)[-1] if text.count("\n") > above else text
    syntax = detect_syntax(table_text, source.suffix, options.delimiter)
    count = options.rows_above + len(re.findall(r"(?m)^#", text)) + limits.EDGE_ROWS
    top = list(islice(split_rows(text, syntax), min(count, cells.bottom or count)))
    limits.check_columns(max((len(row) for row, _ in top), default=0))
    rows = [row[cells.left : cells.right] for row, _ in top[cells.top :]]
    layout = find_layout(rows, options)
    if '"NA"' in text:
        marked = (row[cells.left :] for row, _ in split_rows(text.replace('"NA"', "\0"), syntax))
        layout.quoted_na = {n for row in marked for n, cell in enumerate(row) if cell == "\0"}
    offset = max((end for _, end in top[: cells.top + layout.start]), default=0)
    return syntax, layout, len(text[:offset].encode())


def _read(data: bytes, source: Source, options: ReadOptions, complete: bool) -> LoadedTable:
    head = _head(data, options.rows_above + _FEWEST_LINES)
    syntax, layout, offset = _find_start(head, source, options)
    ends_mid_line = not data.endswith((b"\n", b"\r"))
    if not complete:
        data = _before_open_quote(data, syntax)
    elif ends_mid_line and _before_open_quote(data, syntax) != data:
        raise TableError("it is truncated: it ends inside a quoted value")
    cells = options.cells
    first = cells.top + layout.start + 1
    beyond = replace(cells, bottom=cells.bottom and cells.bottom + limits.EDGE_ROWS)
    grid, warnings = split_body(data, min(offset, len(data)), syntax, layout.width, first, beyond)
    if len(data) > limits.MAX_CELL_BYTES:
        for column in grid.columns:
            limits.check_cell(pc.max(pc.binary_length(column)).as_py() or 0)
    complete = complete or first + len(grid) - 1 == beyond.bottom
    dialect = Dialect(source.compression, None, syntax.delimiter, syntax.quote, syntax.escape)
    origin = Origin(dialect, complete, ends_mid_line=ends_mid_line)
    loaded = assemble(grid, layout, options, origin)
    loaded.warnings += warnings
    return loaded


def _read_large(source: Source, options: ReadOptions) -> LoadedTable | None:
    """Read a large file by the fast path. Return None unless it is plain, regular UTF-8."""
    special = source.compression or options.range or options.encoding or options.decimal == ","
    if special or source.path.stat().st_size < _LARGE_BYTES:
        return None
    decoded = decode(source.read(limits.SAMPLE_BYTES), None, complete=False)
    head, lines = _whole_lines(decoded.data), options.rows_above + _FEWEST_LINES
    if not decoded.encoding.startswith("utf-8") or decoded.warning or _count_lines(head) < lines:
        return None
    syntax, layout, offset = _find_start(_head(head, lines), source, options)
    if (
        syntax.padded
        or syntax.quote != '"'
        or not suits_arrow(head, syntax)
        or len(layout.names) > layout.width
    ):
        return None
    names = unique_names(layout.names + [""] * (layout.width - len(layout.names)))
    renamed = ((options.rename or {}).get(name, name) for name in names)
    forced = layout.quoted_na | {
        n
        for n, both in enumerate(zip(names, renamed, strict=True))
        if {*both} & {*(options.types or ())}
    }
    with source.path.open("rb") as file:
        file.seek(offset + (len(codecs.BOM_UTF8) if decoded.encoding == "utf-8-sig" else 0))
        if (found := read_clean(file, syntax, layout, forced)) is None:
            return None
    columns, markers = found
    numbers = np.arange(layout.start + 1, layout.start + 1 + len(columns[0]))
    grid = Grid(columns, numbers, np.broadcast_to(layout.width, len(numbers)))
    dialect = Dialect(None, decoded.encoding, syntax.delimiter, syntax.quote)
    dialect.missing = markers or None
    origin = Origin(dialect, complete=True, cleaned=True)
    return assemble(grid, layout, options, origin)


def _head(data: bytes, lines: int) -> bytes:
    """Return enough whole lines to find the syntax and the header."""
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
    """Drop the last row if a quoted value opens in it and never closes."""
    quote = syntax.quote.encode()
    last = data.rfind(quote)
    while last > 0 and data[last - 1 : last] == quote and data[last - 2 : last - 1] != b"\\":
        last = data.rfind(quote, 0, last - 1)
    starts = (b"\n", b"\r", (syntax.delimiter or "\n").encode())
    opens = last > 0 and data.endswith(starts, 0, last)
    if not opens or data.startswith(starts, last + 1) or data.count(quote) % 2 == 0:
        return data
    return _whole_lines(data[:last]) if last + 1 < len(data) else data
