"""Leave out of a table's body what is not data: gaps, comments, notes and further tables."""

import re
from itertools import chain, repeat

import numpy as np

from jupyter_agent.tables import header, limits
from jupyter_agent.tables.arrays import Positions
from jupyter_agent.tables.cells import TOTAL, filled, kind_of
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.header import Row, Verdict
from jupyter_agent.tables.layout import Layout
from jupyter_agent.tables.options import CellRange
from jupyter_agent.tables.results import RANGE_MISFIT, Notice, name_rows
from jupyter_agent.tables.top_rows import RULE

_NOTE = re.compile(
    r"(?:sources?|notes?|footnotes?|quelle|fuente|fonte|key|legend|注|来源|数据来源)"
    r"\s*\d?\s*[:：]|[*†‡©#]|```|\(c\) |\(?\d+ (?:rows?|records?)\b|\[\d+\] |(?:end|eof)$"
    r"|(?:copyright|generated|exported|created|printed|downloaded|last updated|end of) ",
    re.IGNORECASE,
)


def clean_body(grid: Grid, layout: Layout, *, find_end: bool) -> tuple[Grid, list[Notice]]:
    """Drop the rows that are not data, and return a warning for each kind that was dropped.

    `find_end` is false when a range, or the end of a sample, has already set the last row.
    """
    warnings: list[Notice] = []
    blank = grid.find(repeat(RULE))
    if len(grid.columns) == 1:
        # In a single column, an empty line between values is a missing value.
        last = np.arange(len(grid) - len(blank), len(grid))
        outer = blank[(blank == last) | (blank == np.arange(len(blank)))]
        double_spaced = len(blank) - len(outer) >= max(len(grid) - len(blank) - 1, 2)
        blank = blank if double_spaced else outer
    gaps = grid.numbers[blank]
    empty = np.intersect1d(gaps, grid.numbers[grid.find(repeat(r"\s*"))]) if len(gaps) else gaps
    grid = grid.without(blank)
    grid = _drop(grid, _comments(grid, layout), "comments", warnings)
    repeats = _repeated_headers(grid, layout)
    if titled := [at for at in repeats[: limits.EDGE_ROWS].tolist() if _has_title(grid, at, gaps)]:
        warnings.append(_second_table(grid, titled[0]))
        grid = grid.head(titled[0] - 1)
        repeats = repeats[repeats < len(grid)]
    grid = _drop(grid, repeats, "repeats of the header", warnings)
    after_gap = np.flatnonzero(np.isin(grid.numbers - 1, gaps)) if len(gaps) else gaps
    # Where most rows follow a gap, the file is only double-spaced.
    after_gap = after_gap[after_gap > 0] if len(after_gap) <= max(len(grid) * 0.6, 1) else gaps[:0]
    if find_end or len(after_gap):
        grid = _cut_second_table(grid, after_gap, layout, warnings)
    if find_end and len(grid):
        grid = _cut_notes(grid, set(after_gap[-limits.EDGE_ROWS :].tolist()), layout, warnings)
    # Among measurements, an empty row may be an observation with nothing recorded.
    empty = empty[empty < grid.numbers.max(initial=0)]
    if 0 < len(empty) < max(len(grid) - 1, 2):
        warnings.append(Notice.of(f"Left out empty {name_rows(empty.tolist())} among the data."))
    return grid, warnings


def within_range(grid: Grid, layout: Layout, cells: CellRange) -> tuple[Grid, list[Notice]]:
    """Return the rows down to a range's end, with a warning unless the table ends there too."""
    if cells.bottom is None:
        return grid, []
    inside = grid.head(int(grid.numbers.searchsorted(cells.bottom, "right")))
    if not (whole := grid.narrowed()).columns:
        return inside, []
    ending = clean_body(whole, layout, find_end=True)[0]
    if not len(ending) or (end := int(ending.numbers[-1])) == cells.bottom:
        return inside, []
    # A range may rightly leave out the totals at the foot of a table, so those need no warning.
    for number, row in zip(
        ending.numbers[::-1], ending.rows(len(ending) - 5, len(ending))[::-1], strict=False
    ):
        end = int(number)
        if not any(map(TOTAL.search, row[:4])):
            break
    last = whole.without(whole.find(repeat(RULE))).numbers
    if end == last[last <= cells.bottom].max(initial=0):
        return inside, []
    further = f"goes on to row {end}" + (
        " or more" if end >= cells.bottom + limits.EDGE_ROWS else ""
    )
    wording = f"{RANGE_MISFIT} It ends at row {cells.bottom}, but the data "
    wording += further if end > cells.bottom else f"ends at row {end}"
    advice = f". To read the table to its end, set `range` to {cells.open_ended()}."
    return inside, [Notice.of(wording + advice, range=[cells.open_ended()])]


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
        return np.intersect1d(uneven, np.flatnonzero(grid.lengths == 1))
    # With the table's own width, `#1 seed,5` is data.
    alone = grid.find(chain([r"(?s)\s*(?:#+ |//).*"], repeat(r"\s*")))
    return np.union1d(uneven, alone)


def _repeated_headers(grid: Grid, layout: Layout) -> Positions:
    cells = layout.header_cells
    if len(filled(cells)) < 2 or all(kind_of(cell) != "text" for cell in cells):
        return grid.numbers[:0]
    literal = (re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", cell.strip()[:1000]) for cell in cells)
    return grid.find(rf"\x{{feff}}?\s*{text}\s*" for text in literal)


def _cut_second_table(
    grid: Grid, after_gap: Positions, layout: Layout, warnings: list[Notice]
) -> Grid:
    for position in after_gap[: limits.EDGE_ROWS].tolist():
        rows = grid.rows(position, position + 20)
        titles = next((count for count, row in enumerate(rows) if len(filled(row)) > 1), 0)
        rows = rows[titles:]
        if _opens_table(rows, grid.rows(position - 20, position), layout.header_cells):
            warnings.append(_second_table(grid, position + titles))
            return grid.head(position)
    return grid


def _second_table(grid: Grid, position: int) -> Notice:
    number = grid.numbers[position]
    wording = f"A second table starts at row {number}{{}}, and was left out. "
    text = " ".join(filled(grid.rows(position, position + 1)[0]))
    return Notice.of(wording + f"To read it, set `range` to A{number}.", text, range=[f"A{number}"])


def _has_title(grid: Grid, position: int, gaps: Positions) -> bool:
    """Whether a gap and a title stand above this row, and the title is not just a page break."""
    if position < 2 or grid.numbers[position - 1] - 1 not in gaps:
        return False
    cells = filled(grid.rows(position - 1, position)[0])
    return len(cells) == 1 and not re.search(r"(?i)\b(page|seite|cont(inued|'?d))\b", cells[0])


def _opens_table(rows: list[Row], above: list[Row], names: Row) -> bool:
    """Whether the first of `rows`, which follow a gap, is a header of its own."""
    if len(rows) < 2 or min(len(filled(row)) for row in rows[:2]) < 2:
        return False
    first, rest = rows[0], rows[1:]
    wordy = all(kind_of(cell) == "text" for cell in filled(first))
    labelled = header.count_labels(first) > max(map(header.count_labels, above), default=0) + 1
    same_start = first[0] and first[:1] == names[:1] and all(row[0] != first[0] for row in above)
    if wordy and (labelled or same_start):
        return True
    if header.stands_out(first, above):
        return header.judge(first, rest) is not Verdict.DATA
    used = {index for row in above for index, cell in enumerate(row) if cell.strip()}
    if not any(cell.strip() for index, cell in enumerate(first) if index in used):
        return True
    unlike = header.column_kinds(above) != header.column_kinds(rest)
    return unlike and header.stands_out(first, rest)


def _cut_notes(grid: Grid, after_gap: set[int], layout: Layout, warnings: list[Notice]) -> Grid:
    count = min(limits.EDGE_ROWS, limits.SAMPLE_CELLS // len(grid.columns) + 2)
    offset = max(len(grid) - count, 0)
    rows = grid.rows(offset, len(grid))
    sample = grid.rows(0, min(20, max(len(grid) - 1, 1)))
    usual = max((len(filled(row)) for row in sample), default=0)
    sample = [row for row in sample if len(filled(row)) * 2 > usual]
    kinds = header.column_kinds(sample)
    words = max((len(cell.split()) for row in sample for cell in row[:1]), default=0)
    end = len(grid)
    for position in reversed(range(max(offset, 1), len(grid))):
        row = rows[position - offset]
        if not (cells := filled(row)):
            continue
        apart = position in after_gap
        marked = bool(_NOTE.match(cells[0])) or cells[0].endswith(":")
        sparse = len(cells) * 2 <= usual
        typed = [(kind_of(cell), kind) for cell, kind in zip(row, kinds, strict=False)]
        typed = [pair for pair in typed if pair[0] != "missing" and pair[1] in ("number", "date")]
        fits = any(own == kind for own, kind in typed)
        keyed = cells[0].endswith(":") and len(cells) < usual
        if marked and (apart or sparse or keyed or grid.lengths[position] < layout.width):
            if fits and TOTAL.match(cells[0]):
                break
            is_note = True
        elif fits or not (sparse or typed):
            break
        else:
            prose = len(cells) == 1 and len(cells[0].split()) > words + 2
            misplaced = sparse and any(own == "text" for own, _ in typed)
            is_note = apart or marked or prose or misplaced
        end = position if is_note else end
    if end < len(grid):
        wording = f"Left out {name_rows(grid.numbers[end:].tolist())} below the table{{}}. "
        text = " ".join(filled(rows[end - offset]))
        warnings.append(Notice.of(wording + "To read more, give `range`.", text))
    return grid.head(end)
