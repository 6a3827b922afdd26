"""A table on a sheet of cells, some of them merged: in a workbook, or on a web page."""

import re
from collections.abc import Sequence
from dataclasses import replace

from jupyter_agent.tables import limits
from jupyter_agent.tables.assemble import Origin, assemble
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.header import Row, join_names
from jupyter_agent.tables.layout import Area, find_layout
from jupyter_agent.tables.options import ReadOptions, column_letters
from jupyter_agent.tables.results import LoadedTable, Notice


def read_sheet(
    rows: list[Row], merged: Sequence[Area], options: ReadOptions, origin: Origin
) -> LoadedTable | None:
    """Read the table on a sheet whose `rows` start at A1. Return None if the sheet is empty."""
    cells = options.cells
    stop = cells.bottom and cells.bottom + limits.EDGE_ROWS
    block = [row[cells.left : cells.right] for row in rows[cells.top : stop]]
    used = next((n for n, row in enumerate(block) if any(map(str.strip, row))), None)
    if used is None and not options.range:
        return None
    count = max(used or 0, options.rows_above - cells.top) + limits.EDGE_ROWS
    count = min(count, (cells.bottom or len(rows)) - cells.top)
    grouped = frozenset(first[0] - cells.top for first, last in merged if last[1] > first[1])
    layout = find_layout(block[:count], options, merged)
    if len(layout.header) > 1 and grouped.issuperset(layout.header[:-1]):
        # The merged cells say how far each group's name reaches.
        lines = [_unmerged(rows, cells.top + line, merged) for line in layout.header]
        names = join_names([line[cells.left : cells.right] for line in lines], spread=False)
        layout = replace(layout, names=names)
    first = cells.top + layout.start + 1
    grid = Grid.from_rows(block[layout.start :], range(first, first + len(block)))
    loaded = assemble(grid, layout, options, origin)
    table_top = cells.top + min([*layout.header, layout.start])
    last = int(re.sub(r".*[A-Z]", "", loaded.dialect.range or "") or len(rows))
    loaded.warnings += _merged_cells(merged, range(table_top, last), first - 1)
    return loaded


def _unmerged(rows: list[Row], number: int, merged: Sequence[Area]) -> Row:
    """Return a row in which each merged cell has the text of its whole area."""
    row = list(rows[number])
    for (top, left), (bottom, right) in merged:
        if top <= number <= bottom:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    return row


def _merged_cells(all_areas: Sequence[Area], rows: range, first_data_row: int) -> list[Notice]:
    warnings = []
    merged = sorted(area for area in all_areas if area[0][0] in rows)
    in_header = [area for area in merged if area[0][0] < first_data_row]
    for areas, wording in (
        (in_header, "The header has merged cells ({}); check the column names."),
        (merged[len(in_header) :], "The data has merged cells ({}); only the first holds a value."),
    ):
        names = [
            ":".join(f"{column_letters(column + 1)}{row + 1}" for row, column in area)
            for area in areas[:3]
        ]
        if names:
            more = f" and {len(areas) - 3} more" if len(areas) > 3 else ""
            warnings.append(Notice.of(wording.format(", ".join(names) + more)))
    return warnings
