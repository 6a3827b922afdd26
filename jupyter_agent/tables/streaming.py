"""Copy a large file of delimited text, or of Parquet, without holding it in memory.

Each part is read as a small file would be. A column whose parts might be read in different ways is
read whole instead, and any doubt about the rows leaves the whole file to the usual reader.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables import limits
from jupyter_agent.tables.agreement import ColumnInParts
from jupyter_agent.tables.arrays import Positions
from jupyter_agent.tables.assemble import Origin, arrange, first_warnings
from jupyter_agent.tables.columnar import index_first, with_options
from jupyter_agent.tables.corrections import Saved
from jupyter_agent.tables.delimited import find_start
from jupyter_agent.tables.encoding import Decoded, decode
from jupyter_agent.tables.formats import Source, content_format, tables_in_zip
from jupyter_agent.tables.inference import gather_clues
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.parts import Spool, parquet_parts, write_parquet_parts
from jupyter_agent.tables.reader import Options, validated
from jupyter_agent.tables.results import Copied, Dialect, LoadedTable, Notice, TableError
from jupyter_agent.tables.splitting import split_body
from jupyter_agent.tables.totals import find_totals
from jupyter_agent.tables.written import copy_written

# A smaller file is read at once, which is quicker. A compressed one counts as several times its
# size.
LARGE_BYTES, _COMPRESSION_RATIO = 48 * limits.MB, 6
PART_CHARACTERS = 4 * limits.MB
_NON_ASCII_LINES = 500


class _InDoubt(Exception):
    pass


def copy_large(
    path: Path, options: Options, root: Path, target: Path, *, written: bool = False
) -> Copied | None:
    """Write a large file's table as Parquet. None means that `load_table` has to read it."""
    with suppress(_InDoubt, TableError, UnicodeError):
        source, name = Source.of(path), path.name.partition(".")[0] or path.name
        kind = content_format(source)
        if kind == "zip" and len(members := tables_in_zip(source)) == 1:
            source, name, kind = members[0], members[0].member, content_format(members[0])
        is_packed = source.compression or kind == "parquet"
        if path.stat().st_size * (_COMPRESSION_RATIO if is_packed else 1) < LARGE_BYTES:
            return None
        saved = Saved.of(path, root)
        chosen, copied = saved.under(validated(options), name), None
        if kind == "parquet" and not (source.compression or chosen.range or chosen.header_rows):
            copied = _copy_parquet(source, chosen, target)
        elif kind == "text" and written and not source.member:
            copied = copy_written(source, chosen, target)
        elif kind == "text" and not chosen.cells.bottom:
            copied = _copy_delimited(source, chosen, target)
        corrected = {"options": chosen.given} if saved.corrections else {}
        return copied and replace(copied, corrected=corrected)
    return None


def _copy_parquet(source: Source, options: ReadOptions, target: Path) -> Copied | None:
    from pyarrow import parquet

    def parts() -> Iterator[pa.Table]:
        for part in parquet_parts(source.path):
            shown = index_first(part, count)
            if shown.num_columns > part.num_columns:  # pandas kept its index as a range.
                raise _InDoubt
            yield with_options(LoadedTable(shown), options).table

    if options.types:
        return None
    try:
        count = parquet.read_metadata(source.path).num_rows
        gaps = np.any([[column.null_count for column in part.columns] for part in parts()], axis=0)
        return Copied(write_parquet_parts(parts(), gaps.tolist(), target))
    except pa.ArrowException:
        return None


def _copy_delimited(source: Source, options: ReadOptions, target: Path) -> Copied:
    with Spool(target.parent) as texts, Spool(target.parent) as values:
        rows = _Rows(source, options)
        texts.extend(rows.parts())
        columns = rows.columns
        clues = gather_clues([column.sample() for column in columns], rows.delimiter)
        clues.quoted_na = rows.quoted_na

        def cells(part: pa.Table, position: int) -> pa.ChunkedArray:
            """Return a part's column, or nulls if only a long row in another part has added it."""
            gap = pa.chunked_array([pa.nulls(len(part), pa.large_string())])
            return part.column(position + 1) if position + 1 < part.num_columns else gap

        values.extend(
            pa.Table.from_arrays(
                [each.read_part(cells(part, n), clues) for n, each in enumerate(columns)],
                [column.name for column in columns],
            )
            for part in texts
        )
        for n, column in enumerate(columns):
            if not column.parts_agree(clues):
                kept = [(_copy(cells(part, n)), _numbers(part).copy()) for part in texts]
                whole = pa.chunked_array([text for text, _ in kept])
                column.read_whole(whole, np.concatenate([numbers for _, numbers in kept]), clues)
                del kept, whole
        ends = _TotalsCheck()
        parts = (ends.add(part) for part in _finished(columns, values))
        types = write_parquet_parts(parts, [column.has_gaps for column in columns], target)
    remarks = first_warnings([each for column in columns for each in column.warnings])
    totals = ends.totals(rows.end_numbers)
    return Copied(types, [*rows.warnings(), *remarks, *totals], rows.header_is_certain)


def _finished(columns: list[ColumnInParts], values: Spool) -> Iterator[pa.Table]:
    start = 0
    for part in values:
        pairs = zip(columns, part.columns, strict=True)
        yield pa.Table.from_arrays([c.finish(each, start) for c, each in pairs], part.column_names)
        start += len(part)


def _copy(column: pa.ChunkedArray) -> pa.Array:
    """Copy a column, so that it does not keep the rest of its part in memory."""
    return pa.concat_arrays(column.chunks)


def _numbers(part: pa.Table) -> Positions:
    return np.asarray(part.column(0))


@dataclass
class _Rows:
    """Reads a file's data rows as text, in parts. Each part's first column has the row numbers."""

    source: Source
    options: ReadOptions
    columns: list[ColumnInParts] = field(default_factory=list)
    delimiter: str | None = None
    quoted_na: set[int] = field(default_factory=set)
    header_is_certain: bool = True
    end_numbers: list[int] = field(default_factory=list)  # of the first row, and of the last two
    # Warnings that differ only in their row numbers are kept together.
    _notices: dict[str, list[Notice]] = field(default_factory=dict)

    def parts(self) -> Iterator[pa.Table]:
        decoded, options = _encoding(self.source, self.options.encoding), self.options
        self._note(decoded.warning)
        syntax, layout, offset = find_start(decoded.data, self.source, options)
        if syntax.escape or layout.width < 2:  # In one column, a gap's meaning depends on the rest.
            raise _InDoubt
        self.delimiter, self.header_is_certain = syntax.delimiter, layout.certain
        first, kept = options.cells.top + layout.start + 1, list[int]()
        for data, is_last in _pieces(self.source, decoded.encoding, syntax.quote, offset):
            grid, stray = split_body(data, 0, syntax, layout.width, first, options.cells)
            ends_mid_line = is_last and not data.endswith((b"\n", b"\r"))
            origin = Origin(Dialect(), is_last, ends_mid_line=ends_mid_line)
            found = arrange(grid, layout, options, origin)
            numbers, shared = found.grid.numbers, min(len(kept), len(found.kept))
            # A row left out between two parts may be the gap before a second table.
            if stray or len(numbers) < 2 or kept[:shared] != found.kept[:shared]:
                raise _InDoubt
            if (kept and numbers[0] != first) or not (is_last or numbers[-1] == grid.numbers[-1]):
                raise _InDoubt
            first, kept = first + len(grid), max(kept, found.kept, key=len)
            self.end_numbers = [*(self.end_numbers[:1] or numbers[:1]), *numbers[-2:]]
            self._note(*found.warnings)
            self.quoted_na = {n for n, index in enumerate(kept, 1) if index in layout.quoted_na}
            cells = [found.grid.columns[index] for index in found.kept]
            for position, name in enumerate(found.names):
                if position == len(self.columns):
                    self.columns.append(ColumnInParts(name, position + 1, options))
                self.columns[position].add_to_sample(cells[position])
            yield pa.Table.from_arrays([pa.array(numbers), *cells], ["", *found.names])

    def _note(self, *notices: Notice | None) -> None:
        for notice in filter(None, notices):
            kind = re.sub(r"[Rr]ows? \d[\d, ]*(?:(?:and|to) \d+(?: more)?)?", "", notice.discreet)
            if notice not in (alike := self._notices.setdefault(kind, [])):
                alike.append(notice)

    def warnings(self) -> list[Notice]:
        more = " Later rows have this too."
        return [
            replace(first, text=first.text + more, discreet=first.discreet + more)
            if rest
            else first
            for first, *rest in self._notices.values()
        ]


def _encoding(source: Source, stated: str | None) -> Decoded:
    """Decode the start of the file, in the encoding that its first non-ASCII lines call for."""
    head = source.read(limits.SAMPLE_BYTES)
    decoded = decode(head, stated, complete=False)
    if stated or decoded.encoding.startswith(("utf-16", "utf-32", "utf-8-sig")):
        return decoded
    lines: list[bytes] = []
    with source.open() as file:
        for _ in range(limits.most_unpacked(source.path.stat().st_size) // limits.MB):
            block = file.read(limits.MB) + file.readline(limits.MB)
            if not block.isascii():
                lines += (line for line in block.splitlines() if not line.isascii())
            if not block or len(lines) >= _NON_ASCII_LINES:
                break
    detected = decode(b"\n".join([*lines[:_NON_ASCII_LINES], b""]), None, complete=True)
    return replace(detected, data=head.decode(detected.encoding, "ignore").encode())


def _pieces(source: Source, encoding: str, quote: str, skip: int) -> Iterator[tuple[bytes, bool]]:
    """Yield whole rows as UTF-8 pieces, and whether each is the last, which is never short."""
    room = limits.most_unpacked(source.path.stat().st_size)
    with source.open() as binary, io.TextIOWrapper(binary, encoding, newline="") as file:

        def read() -> str:
            lines = [file.read(PART_CHARACTERS), file.readline(limits.MAX_CELL_BYTES)]
            is_open = (lines[0].count(quote) + lines[1].count(quote)) % 2
            while is_open and lines[-1] and len(lines) < 10_000:
                lines.append(file.readline(4096))
                is_open ^= lines[-1].count(quote) % 2
                if not is_open and not lines[-1].endswith(("\n", "\r")):
                    lines.append(file.readline(limits.MAX_CELL_BYTES))
                    is_open = lines[-1].count(quote) % 2
            if is_open or max(map(len, lines[1:])) >= limits.MAX_CELL_BYTES:
                raise _InDoubt
            return "".join(lines)

        data = read().lstrip("\ufeff").encode()[skip:]
        while len(following := read()) >= PART_CHARACTERS:
            if (room := room - len(data)) < 0:
                raise _InDoubt
            yield data, False
            data = following.encode()
        yield (data + following.encode()).rstrip(b"\0\x1a"), True


class _TotalsCheck:
    """Keeps each part's first row, last row and sums, which is enough to find a row of totals."""

    def __init__(self) -> None:
        self._rows: list[pa.Table] = []

    def add(self, part: pa.Table) -> pa.Table:
        def summed(column: pa.ChunkedArray) -> pa.Array:
            if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
                return pa.nulls(1, column.type)
            return pa.array([pc.sum(column).as_py()], column.type)

        between = [summed(column) for column in part.slice(1, len(part) - 2).columns]
        middle = pa.Table.from_arrays(between, part.column_names)
        self._rows += [part.take([0]), middle, part.take([len(part) - 1])]
        return part

    def totals(self, end_numbers: list[int]) -> list[Notice]:
        table = pa.concat_tables(self._rows)
        numbers = np.full(len(table), end_numbers[1])
        numbers[0], numbers[-1] = end_numbers[0], end_numbers[2]
        return find_totals(table, numbers, only_ends=True)
