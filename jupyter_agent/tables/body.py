"""Leave out of a table's body what is not data: gaps, comments, notes and further tables."""

import re
from itertools import chain, repeat

import numpy as np

from jupyter_agent.tables import header, limits
from jupyter_agent.tables.arrays import Positions
from jupyter_agent.tables.cells import Kind, filled, kind_of
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.header import Row
from jupyter_agent.tables.layout import RULE, Layout
from jupyter_agent.tables.results import Notice, name_rows

_NOTE = re.compile(
    r"(?:sources?|notes?|footnotes?|quelle|fuente|fonte|key|legend|注|来源|数据来源)\s*\d?\s*[:：]"
    r"|[*†‡©#]|\(?\d+ (?:rows?|records?)\b|\[\d+\] |copyright\b"
    r"|(?:generated|exported|created|printed|downloaded|last updated|end of)\b",
    re.IGNORECASE,
)
TOTAL = re.compile(
    r"\W*(?:(?:grand|sub)[- ]?)?(?:totals?|totale|totaal|sum|summe|gesamt|insgesamt|合计|总计|合計)\b",
    re.IGNORECASE,
)


def clean_body(grid: Grid, layout: Layout, *, find_end: bool) -> tuple[Grid, list[Notice]]:
    """`find_end` is false when a range, or the end of a sample, has already set the last row."""
    warnings: list[Notice] = []
    blank = grid.find(repeat(RULE))
    if len(grid.columns) == 1 and len(blank) < len(grid) / 2 - 1:
        # In a single column, an empty line between values is a missing value.
        last = np.arange(len(grid) - len(blank), len(grid))
        blank = blank[(blank == last) | (blank == np.arange(len(blank)))]
    gaps = grid.numbers[blank]
    grid = grid.without(blank)
    grid = _drop(grid, _comments(grid, layout), "comments", warnings)
    grid = _drop(grid, _repeated_headers(grid, layout), "repeats of the header", warnings)
    after_gap = np.flatnonzero(np.isin(grid.numbers - 1, gaps)) if len(gaps) else gaps
    # Where most rows follow a gap, the file is only double-spaced.
    after_gap = after_gap[after_gap > 0] if len(after_gap) <= max(len(grid) * 0.6, 1) else gaps[:0]
    if find_end or len(after_gap):
        grid = _cut_second_table(grid, after_gap, warnings)
    if find_end:
        grid = _cut_notes(grid, set(after_gap[-limits.EDGE_ROWS :].tolist()), layout, warnings)
    return grid, warnings


def _drop(grid: Grid, positions: Positions, what: str, warnings: list[Notice]) -> Grid:
    if len(positions):
        rows = name_rows(grid.numbers[positions].tolist())
        text = " ".join(filled(grid.rows(int(positions[0]), int(positions[0]) + 1)[0]))
        warnings.append(Notice.of(f"Left out {what} among the data: {rows}{{}}.", text))
    return grid.without(positions)


def _comments(grid: Grid, layout: Layout) -> Positions:
    marked = grid.find([rf"(?s)\s*(?:#|//|{re.escape(layout.comment or '#')}).*"])
    if not len(marked):
        return marked
    uneven = marked[grid.lengths[marked] != layout.width]
    if len(marked) > len(grid) / 2 and not layout.comment:
        return uneven[grid.lengths[uneven] == 1]
    # With the table's own width, `#1 seed,5` is data.
    alone = grid.find(chain([r"(?s)\s*(?:#+ |//).*"], repeat(r"\s*")))
    return np.union1d(uneven, alone)


def _repeated_headers(grid: Grid, layout: Layout) -> Positions:
    cells = layout.header_cells
    if len(filled(cells)) < 2 or all(kind_of(cell) != "text" for cell in cells):
        return grid.numbers[:0]
    literal = (re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", cell.strip()[:1000]) for cell in cells)
    return grid.find(rf"\x{{feff}}?\s*{text}\s*" for text in literal)


def _cut_second_table(grid: Grid, after_gap: Positions, warnings: list[Notice]) -> Grid:
    for position in after_gap[: limits.EDGE_ROWS].tolist():
        above = grid.rows(position - 20, position)
        rows = grid.rows(position, position + 20)
        while len(rows) > 2 and len(filled(rows[0])) == 1:
            rows.pop(0)
        if len(rows) < 2 or len(filled(rows[0])) < 2:
            continue
        all_names = all(kind_of(cell) != "date" for cell in rows[0])
        elsewhere = not any(
            a.strip() and b.strip() for a, b in zip(rows[0], above[-1], strict=True)
        )
        differs = (
            header.stands_out(rows[0], above) and header.judge(rows[0], rows[1:]).name != "DATA"
        )
        if (
            all_names
            and (differs or header.stands_out(rows[0], rows[1:]))
            and (
                differs or elsewhere or header.column_kinds(above) != header.column_kinds(rows[1:])
            )
        ):
            number = grid.numbers[position]
            wording = f"A second table starts at row {number}{{}}, and was left out. "
            text = " ".join(filled(rows[0]))
            warnings.append(Notice.of(wording + f"To read it, set `range` to A{number}.", text))
            return grid.head(position)
    return grid


def _cut_notes(grid: Grid, after_gap: set[int], layout: Layout, warnings: list[Notice]) -> Grid:
    offset = max(len(grid) - min(limits.EDGE_ROWS, limits.SAMPLE_CELLS // layout.width + 2), 0)
    rows = grid.rows(offset, len(grid))
    sample = grid.rows(0, min(20, max(len(grid) - 1, 1)))
    usual = max((len(filled(row)) for row in sample), default=0)
    kinds = header.column_kinds([row for row in sample if len(filled(row)) * 2 > usual])
    words = max((len(row[0].split()) for row in sample if len(filled(row)) > 1), default=99)
    end = len(grid)
    for position in reversed(range(max(offset, 1), len(grid))):
        row = rows[position - offset]
        cells = filled(row)
        if not cells:
            continue
        short = grid.lengths[position] < layout.width
        apart = position in after_gap
        noted = bool(_NOTE.match(cells[0])) and kind_of(cells[0]) == "text"
        sparse = len(cells) == 1 or len(cells) * 2 <= usual or (noted and (short or apart))
        if not sparse or (usual < 2 and not (noted and apart)):
            break
        if kind_of(cells[0]) != "text" or (TOTAL.match(cells[0]) and len(cells) > 1):
            continue
        prose = len(cells) == 1 and len(cells[0].split()) > words + 2
        labelled = cells[0].endswith(":")
        if noted or prose or labelled or _breaks_types(row, kinds) or (apart and len(cells) == 1):
            # Whatever else lies below a note goes with it, so that must be sparse text too.
            rest = rows[position - offset + 1 : end - offset]
            if apart or noted or all(kind_of(cell) != "number" for r in rest for cell in r):
                end = position
    if end < len(grid):
        wording = f"Left out {name_rows(grid.numbers[end:].tolist())} below the table{{}}. "
        text = " ".join(filled(rows[end - offset]))
        warnings.append(Notice.of(wording + "To read more, give `range`.", text))
    return grid.head(end)


def _breaks_types(row: Row, kinds: list[Kind]) -> bool:
    """Whether the row is all text, some of it where numbers or dates belong."""
    found = [(kind_of(cell), kind) for cell, kind in zip(row, kinds, strict=False) if cell.strip()]
    in_text = all(own == "text" for own, _ in found)
    return in_text and any(kind in ("number", "date") for _, kind in found)
