"""Turn cells of text into a typed table. Delimited text and workbooks both end here."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import any_true, spread, where
from jupyter_agent.tables.body import clean_body, within_range
from jupyter_agent.tables.cells import kind_of
from jupyter_agent.tables.column import Column
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.inference import gather_clues, infer
from jupyter_agent.tables.layout import Layout
from jupyter_agent.tables.options import ReadOptions, column_letters
from jupyter_agent.tables.results import (
    Dialect,
    LoadedTable,
    Notice,
    TableError,
    name_rows,
    quote,
)
from jupyter_agent.tables.totals import find_totals

_MOST_COLUMN_WARNINGS = 20


@dataclass(frozen=True)
class Origin:
    """What the source knows about its cells, beyond their text."""

    dialect: Dialect
    complete: bool
    # Columns that hold a workbook's own numbers, which are always written with a point.
    native_numbers: frozenset[int] = frozenset()
    ends_mid_line: bool = False
    # Every row is known to be data, and some columns may have their types already.
    cleaned: bool = False


class Arranged(NamedTuple):
    """A table's rows and columns, still as text."""

    grid: Grid
    kept: list[int]  # These are the indexes of the grid's columns that are in the table.
    names: list[str]
    warnings: list[Notice]


def arrange(grid: Grid, layout: Layout, options: ReadOptions, origin: Origin) -> Arranged:
    """Choose and name the table's rows and columns.

    `grid` continues below a range's last row, so that a range that cuts a table is noticed.
    """
    cells = options.cells
    find_end = origin.complete and cells.bottom is None
    named = max((index for index, name in enumerate(layout.names, 1) if name), default=0)
    grid, misfit = within_range(grid, layout, cells)
    grid, warnings = grid.narrowed().widened(named), [*layout.warnings, *misfit]
    if not origin.cleaned:
        grid, left_out = clean_body(grid, layout, find_end=find_end)
        warnings += left_out
    given = layout.names[:named] + [""] * (len(grid.columns) - named)
    kept = [index for index, name in enumerate(given) if name or _has_values(grid.columns[index])]
    if not kept:
        raise TableError("that range is empty" if options.range else "it is empty")
    if not layout.header:
        # With no names, position is all that tells columns apart.
        kept = list(range(kept[0], kept[-1] + 1))
    names = unique_names([given[index] for index in kept])
    warnings += _ragged_rows(grid, layout, kept, origin)
    warnings += _renamed(layout, [given[index] for index in kept], names)
    warnings += _side_by_side([index for index in kept if given[index]], kept, cells.left)
    warnings += _unsplit(names, grid.columns[kept[0]])
    return Arranged(grid, kept, final_names(names, options), warnings)


def assemble(grid: Grid, layout: Layout, options: ReadOptions, origin: Origin) -> LoadedTable:
    dialect, cells = origin.dialect, options.cells
    grid, kept, names, warnings = arrange(grid, layout, options, origin)
    clues = gather_clues([grid.columns[index] for index in kept], dialect.delimiter)
    clues.quoted_na = {n for n, index in enumerate(kept, 1) if index in layout.quoted_na}
    remarks: list[Notice] = []
    typed = []
    for position, (index, name) in enumerate(zip(kept, names, strict=True), 1):
        text, native = grid.columns[index], index in origin.native_numbers
        column = Column(
            name, position, text, grid.numbers, clues, dialect, remarks, options, native
        )
        typed.append(infer(column))
    table = pa.Table.from_arrays(typed, names=names)
    warnings += first_warnings(remarks)
    if origin.complete:
        warnings += find_totals(table, grid.numbers)
    if not len(table) and origin.complete:
        warnings.append(Notice.of("The table has a header, and no rows of data."))

    header = [position + cells.top + 1 for position in layout.header]
    dialect.header = header if len(header) > 1 else header[0] if header else False
    dialect.comment = layout.comment
    first = header[0] if header else layout.start + cells.top + 1
    last = str(max([first, *header, *grid.numbers[-1:]])) if origin.complete else ""
    left, right = (column_letters(cells.left + index + 1) for index in (kept[0], kept[-1]))
    dialect.range = f"{left}{first}:{right}{last}"
    return LoadedTable(
        table, dialect, warnings, header_is_certain=layout.certain, complete=origin.complete
    )


def final_names(names: list[str], options: ReadOptions) -> list[str]:
    """Apply `rename`, skipping any new name that the file already has."""
    limits.check_columns(len(names))
    renames = {old: new for old, new in (options.rename or {}).items() if new not in names}
    names = unique_names([renames.get(name, name) for name in names])
    for name in set(options.types or ()) - set(names):
        problem = f"`types` names {quote(name)}, which is not a column"
        nearest = get_close_matches(name, names, 3, cutoff=0.3) or names[:3]
        raise TableError(f"{problem}; the nearest are {_listed(nearest)}", problem)
    return names


def first_warnings(remarks: list[Notice]) -> list[Notice]:
    if len(remarks) <= _MOST_COLUMN_WARNINGS:
        return remarks
    more = f"There are {len(remarks) - _MOST_COLUMN_WARNINGS} more warnings about other columns."
    return [*remarks[:_MOST_COLUMN_WARNINGS], Notice.of(more)]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def _has_values(column: pa.ChunkedArray) -> bool:
    if column.type != pa.large_string():
        return True
    return column.null_count < len(column) and any_true(pc.invert(pc.utf8_is_space(column)))


def _ragged_rows(grid: Grid, layout: Layout, kept: list[int], origin: Origin) -> list[Notice]:
    width = len(layout.names) or layout.width
    needed = max((index + 1 for index in kept if index < width), default=0)
    warnings = []
    short = grid.numbers[grid.lengths < needed].tolist()
    if origin.ends_mid_line and short == grid.numbers[-1:].tolist() and short:
        wording = f"The file seems truncated: it ends in the middle of row {short.pop()}."
        warnings.append(Notice.of(wording))
    if short:
        wording = f"Too few fields in {name_rows(short)}; the last columns are missing there."
        warnings.append(Notice.of(wording))
    if extra := [where(pc.is_valid(grid.columns[index])) for index in kept if index >= width]:
        rows = name_rows(grid.numbers[np.unique(np.concatenate(extra))].tolist())
        wording = f"Too many fields in {rows}; the extra ones are in added columns. If a value "
        warnings.append(Notice.of(wording + "holds a delimiter, those after it have shifted."))
    return warnings


def _renamed(layout: Layout, given: list[str], names: list[str]) -> list[Notice]:
    changed = [new for old, new in zip(given, names, strict=True) if old != new]
    # R and pandas leave the name of their row labels blank, so that needs no warning.
    if not layout.header or not changed or changed == ["column_1"]:
        return []
    wording = "Blank or repeated column names were made unique"
    more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
    return [Notice(f"{wording}: {_listed(changed[:5])}{more}.", f"{wording}.")]


def _unsplit(names: list[str], column: pa.ChunkedArray) -> list[Notice]:
    """Warn of one column whose lines look like rows: quoted whole, or below a long preamble."""
    sample = spread(column, 20) if len(names) == 1 and column.type == pa.large_string() else []
    for mark in "\t,;|":
        counts = [cell.count(mark) for cell in sample]
        like_header = mark in names[0] and set(counts) == {names[0].count(mark)}
        numbers = sum(
            mark in cell
            and kind_of(cell) == "text"
            and "number" in map(kind_of, cell.split(mark)[:20])
            for cell in sample
        )
        if like_header or numbers > max(len(sample) / 2, 2):
            wording = f"There is one column, though most rows have {mark!r} in them. "
            wording += "If it separates fields, give `delimiter` and `header`."
            return [Notice.of(wording, delimiter=[mark])]
    return []


def _side_by_side(named: list[int], kept: list[int], left: int) -> list[Notice]:
    """Warn of an empty column that has at least two named ones on each side."""
    used = set(kept)
    for index in named[2:-1]:
        if index - 1 not in used and index + 1 in used:
            gap, first = column_letters(left + index), column_letters(left + index + 1)
            wording = f"Column {gap} is empty, so a second table may start at column {first}. "
            wording += "Both sides were read as one; to read one, give `range`."
            return [Notice.of(wording, range=[f"{column_letters(left + 1)}:{gap}", first])]
    return []
