"""Find where a table starts: below comments, titles and metadata, at its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from jupyter_agent.tables import header
from jupyter_agent.tables.cells import filled, kind_of
from jupyter_agent.tables.header import Row, Verdict
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.preamble import find_preamble
from jupyter_agent.tables.results import Notice, TableError, name_rows
from jupyter_agent.tables.top_rows import TopRows

_HEADER_ROWS = 3

# An area of merged cells is its first and last cell, each as a row and a column from 0.
Area = tuple[tuple[int, int], tuple[int, int]]


@dataclass
class Layout:
    """Where a table's header and data are. Positions count from 0 at the first row examined."""

    start: int
    header: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    # These are the header's cells as written, for recognizing a repeat of it.
    header_cells: Row = field(default_factory=list)
    width: int = 1
    certain: bool = True
    comment: str | None = None
    warnings: list[Notice] = field(default_factory=list)
    # The columns that have "NA" in quotes, near the top of a text file.
    quoted_na: set[int] = field(default_factory=set)


def find_layout(rows: list[Row], options: ReadOptions, merged: Sequence[Area] = ()) -> Layout:
    """Find the header and the start of the data.

    `rows` begin where the range does. `merged` counts from the top of the sheet.
    """
    top = _HeaderSearch(rows, options.cells.top + 1, merged)
    if not top.live:
        return Layout(len(rows))
    if options.header_rows:
        return _given_header(top, options.header_rows)
    layout = _search(top, options)
    layout.warnings += top.doubtful_comments(layout.header, layout.certain)
    return layout


def _search(top: "_HeaderSearch", options: ReadOptions) -> Layout:
    rows = list(top.rows)
    commented = top.skip_comments()
    fixed_top = bool(re.match(r"\$?[A-Za-z]*\$?\d", options.range or ""))
    first = top.live[0] if fixed_top else top.first_table_row()
    if options.header is False:
        return top.layout([], first)
    following = [index for index in top.live if index >= first]
    if not fixed_top and (preamble := find_preamble([rows[index] for index in following])):
        data = following[preamble.data]
        if preamble.header is None:
            return top.headerless(data)
        if preamble.header == 0 and preamble.data > _HEADER_ROWS:
            return top.over_settings(first, data)
        first = following[preamble.header]
        top.highest_header = first if preamble.header else 0
    if not fixed_top and top.is_too_short(first):
        first = top.live[top.live.index(first) + 1]
    verdict = top.judge(first)
    if options.header and verdict is not Verdict.HEADER:
        verdict = Verdict.LIKELY
    if commented is not None and first == top.live[0] and top.names_columns(commented, verdict):
        return top.layout([commented], commented + 1, top.judge(commented) is Verdict.HEADER)
    if verdict is Verdict.DATA and (above := top.sparse_header_above(first)) is not None:
        first, verdict = above, Verdict.LIKELY
    if verdict is Verdict.DATA:
        return top.headerless(first)
    block = [first] if options.header else top.header_rows(first)
    return _found_header(top, first, block, verdict)


class _HeaderSearch(TopRows):
    """The search for a header among the first rows."""

    def __init__(self, rows: list[Row], first_number: int, merged: Sequence[Area]) -> None:
        super().__init__(rows, first_number)
        above = first_number - 1
        # The rows that hold cells merged sideways, and the runs of rows that a cell is merged down.
        self.grouped = {a[0] - above for a, b in merged if b[1] > a[1]}
        self.tall = {range(a[0] - above, b[0] - above + 1) for a, b in merged if b[0] > a[0]}
        # Rows above this one are known to be a preamble, and so name no groups of columns.
        self.highest_header = 0

    def first_table_row(self) -> int:
        # Each row is weighted by its cells, so that a short table outvotes its titles and notes.
        counts = sorted(self.counts[index] for index in self.live)
        half, usual = sum(counts) / 2, 1
        for usual in counts:
            if (half := half - usual) < 0:
                break
        if usual == 1 and self.counts[self.live[0]] == 1:
            usual = 2 if counts[-1] > 1 and self._header_over_single_cells() else 1
        wide = [index for index in self.live if self.counts[index] > usual / 2]
        first = next((i for i in self.live if self._opens_table(i, wide[0])), wide[0])
        if usual == 1 and len(self.live) > 2 and self.live[1] > first + 1 == self.live[0] + 1:
            titled = self.live[2] == self.live[1] + 1 and " " in filled(self.rows[first])[0]
            first = self.live[1] if titled and self.judge(self.live[1]) != Verdict.DATA else first
        later = [index for index in self.live if index > first][:100]
        found = next((index for index in later if self._ends_metadata(first, index)), first)
        return self._below_summary(first if self._opens_table(first, found) else found)

    def _below_summary(self, first: int) -> int:
        """Skip a short summary table at `first`, if a much longer table follows it."""
        end = next(index for index in range(first, len(self.rows) + 1) if index not in self.live)
        wide = (index for index in self.live if index > end and self.counts[index] > 1)
        if (second := next(wide, None)) is None or self.rows[second] == self.rows[first]:
            return first
        below = self.below(second)
        longer = 2 <= end - first <= 6 and len(below) >= 4 * (end - first)
        return second if longer and self.judge(second) is Verdict.HEADER else first

    def _header_over_single_cells(self) -> bool:
        """Whether a table follows many lines of prose."""
        wide = [index for index in self.live if self.counts[index] > 1]
        return len(wide) > 1 and self.judge(wide[0]) is Verdict.HEADER

    def _opens_table(self, position: int, first_wide: int) -> bool:
        """Whether a narrow row is the header of a small table, above a wider one."""
        if position >= first_wide or self.counts[position] < 2:
            return False
        block = self.below(position)
        if len(block) < 2 or any(len(filled(row)) > self.counts[position] for row in block):
            return False
        if self.counts[position] > 2 and header.count_labels(self.rows[position]) > 1:
            return True
        kinds = [{kind_of(cell) for cell in column} for column in zip(*block, strict=False)]
        typed = any(found - {"missing"} in ({"number"}, {"date"}) for found in kinds)
        larger = self.counts[position] > 2 or len(block) >= len(self.below(first_wide))
        return typed and larger and header.stands_out(self.rows[position], block)

    def _ends_metadata(self, first: int, position: int) -> bool:
        """Whether the rows from `first` are only a preamble to a header at `position`."""
        above = [index for index in self.live if first <= index < position]
        widest, count = max(self.counts[index] for index in above), self.counts[position]
        # A line's title may stand between the gap and the header.
        last = max(index for index in above if self.counts[index] == widest)
        after_gap = any(index not in self.live for index in range(last, position))
        keyed = all(filled(self.rows[index])[0].endswith((":", "=")) for index in above)
        if count < 2 or widest > count or (widest == count and not keyed and not after_gap):
            return False
        row, below = self.rows[position], self.below(position)
        if row[0].rstrip().endswith((":", "=")):
            return False
        # A row of data with a stray delimiter is wider than those below it; a header is not.
        if row == self.rows[first] or not below or count > max(map(len, below)):
            return False
        if widest == count and not keyed:
            # Pairs of key and value, then a gap, then a table of two columns.
            pairs = after_gap and count == 2 and len(above) <= max(len(below), 5)
            return pairs and header.stands_out(row, below) and not self._is_typed_block(above)
        if header.stands_out(row, below):
            return not self._is_typed_block(above) or widest == 2
        shorter = len(above) > 1 and all(len(self.rows[index]) < len(row) for index in above)
        in_text = all(kind_of(cell) == "text" for cell in filled(row))
        apart = keyed or (after_gap and widest <= 2) or (shorter and widest <= 2)
        return in_text and apart and self.judge(position) is Verdict.HEADER

    def _is_typed_block(self, positions: list[int]) -> bool:
        rows = [self.rows[index] for index in positions]
        kinds = [{kind_of(cell) for cell in column} for column in zip(*rows[1:], strict=False)]
        return len(rows) > 2 and any(found in ({"number"}, {"date"}) for found in kinds)

    def sparse_header_above(self, position: int) -> int | None:
        """Return the row just above the data, if it is a header with few names and not a title."""
        above = position - 1
        if above not in self.live or self.is_too_short(above):
            return None
        names = filled(self.rows[above])
        one_name = self.counts[position] == 2 and (" " not in names[0] or not self.rows[above][0])
        if (len(names) > 1 or one_name) and self.judge(above) is not Verdict.DATA:
            return above
        return None

    def header_rows(self, position: int) -> list[int]:
        lines = [position]
        while len(lines) < _HEADER_ROWS:
            # Cells that were merged downwards leave an empty row within a header.
            following = lines[-1] + (1 if lines[-1] + 1 in self.live else 2)
            if following not in self.live:
                break
            row = self.rows[following]
            if self.counts[following] > max(self.width(following + 1), len(self.rows[position])):
                break
            above = [self.rows[index] for index in lines]
            if following > lines[-1] + 1 and header.is_enough(above, [row]):
                break
            continues = header.continues_header(row, above, self.below(following))
            if row in above or not (continues or (len(lines) > 1 and self._names_index(following))):
                break
            lines.append(following)
        while len(lines) < _HEADER_ROWS and lines[0] - 1 in self.live:
            if lines[0] == self.highest_header:
                break
            upper = self.rows[lines[0] - 1]
            merged = lines[0] - 1 in self.grouped and (len(filled(upper)) > 1 or not upper[0])
            enough = lines[0] < position and header.is_enough([self.rows[i] for i in lines], [])
            # A title starts where the table does, and a group's name further to the right.
            if enough and not (merged and _indent(upper) > self._left_edge(position)):
                break
            if not merged and not header.groups_header(upper, self.rows[lines[0]]):
                break
            lines.insert(0, lines[0] - 1)
        unnamed = not any(self.rows[index][0].strip() for index in lines)
        if len(lines) > 1 and unnamed and self._names_index(lines[-1] + 1):
            lines.append(lines[-1] + 1)
        for run in sorted(self.tall, key=len):
            # A name that is merged down shows how far the header reaches.
            upper_rows_group = self.grouped.issuperset(run[:-1])
            if upper_rows_group and set(run) & set(lines) and set(run) <= set(self.live):
                lines = sorted({*lines, *run})
        return lines

    def _names_index(self, position: int) -> bool:
        """Whether the row is as pandas writes an index's name, below a header of several rows."""
        alone = [index for index in self.live if index >= position and self.counts[index] == 1]
        row = self.rows[position] if alone == [position] else []
        return len(row) > 1 and kind_of(row[0]) == "text"

    def _left_edge(self, position: int) -> int:
        return min(map(_indent, [self.rows[position], *self.below(position)]))

    def over_settings(self, first: int, data: int) -> Layout:
        """Return the layout for a header that has rows of settings between it and the data."""
        layout = self.layout([first], data, certain=False)
        self.report_titles(layout, first)
        between = [index for index in self.live if first < index < data]
        wording = f"Left out {self.name(between)} between the header and the data{{}}. "
        text = " ".join(filled(self.rows[between[0]]))
        layout.warnings.append(Notice.of(wording + "For other names, give `header`.", text))
        return layout

    def headerless(self, first: int) -> Layout:
        while first - 1 in self.live and self.judge(first - 1) is Verdict.DATA:
            if len(self.rows[first - 1]) != len(self.rows[first]):
                break
            first -= 1
        layout = self.layout([], first)
        self.report_titles(layout, first)
        wording = f"No header was found: row {first + self.first_number} looks like data, so the "
        wording += "columns are numbered. If not, give `header`."
        layout.warnings.append(Notice.of(wording, header=[first + self.first_number, False]))
        return layout

    def layout(self, lines: list[int], start: int, certain: bool = True) -> Layout:
        rows = [self.aligned(index) for index in lines]
        names = header.join_names(rows)
        layout = Layout(start, lines, names, certain=certain, comment=self.comment)
        layout.width = self.width(start) or len(names)
        if lines:
            layout.header_cells = self.rows[lines[-1]]
            if len(rows[-1]) > len(layout.header_cells):
                names[0] = "row_name"
                wording = "The header is one field short, so the first column was taken for row "
                layout.warnings.append(Notice.of(wording + "names, and named row_name."))
        return layout

    def report_titles(self, layout: Layout, first: int) -> None:
        titles = [index for index in self.live if index < first]
        if titles and not re.fullmatch(r"(?i)sep=.?", "".join(self.rows[titles[-1]])):
            wording = f"Left out {self.name(titles)} above the table{{}}. "
            wide = [self.rows[index] for index in titles if self.counts[index] > 1]
            ranges = []
            if len(wide) > 2 and header.stands_out(wide[0], wide[1:]):
                wording += "They may hold a second table. "
                ranges = [f"A{self.rows.index(wide[0]) + self.first_number}"]
            text = " ".join(filled(self.rows[titles[0]]))
            wording += "To read more, give `range`."
            layout.warnings.insert(0, Notice.of(wording, text, range=ranges))


def _indent(row: Row) -> int:
    return next((index for index, cell in enumerate(row) if cell.strip()), len(row))


def _given_header(top: _HeaderSearch, numbers: list[int]) -> Layout:
    """Return the layout for the rows that `header` gives, by their numbers in the file."""
    given = [number - top.first_number for number in numbers]
    if given[0] < 0 or given[-1] >= len(top.rows):
        raise TableError(f"`header` names {name_rows(numbers)}, outside the table")
    layout = top.layout(given, given[-1] + 1)
    layout.certain = len(given) == 1 and top.judge(given[0]) is Verdict.HEADER
    return layout


def _found_header(top: _HeaderSearch, first: int, block: list[int], verdict: Verdict) -> Layout:
    """Return the layout with names from row `first`, joined to the rest of `block` if needed."""
    others = [index for index in block if index != first]
    enough = header.is_enough([top.aligned(first)], [top.rows[index] for index in others])
    lines = [first] if enough else block
    layout = top.layout(lines, block[-1] + 1, verdict is Verdict.HEADER and lines[-1] == first)
    top.report_titles(layout, block[0])
    if others and enough:
        numbers = [index + top.first_number for index in block]
        layout.warnings.append(
            Notice.of(
                f"The header seems to take {len(block)} rows. Row {first + top.first_number} gave "
                f"the names, without the groups or units in {top.name(others)}{{}}. "
                f"To join them, set `header` to {numbers}.",
                " ".join(filled(top.rows[others[0]])),
                header=[numbers],
            )
        )
    if verdict is Verdict.DOUBTFUL:
        wording = (
            f"Row {first + top.first_number} looks much like data, but was taken for the header."
        )
        wording += " If it is data, set `header` to false."
        layout.warnings.append(Notice.of(wording, header=[False, first + top.first_number]))
    if len(lines) > 1:
        wording = f"The header takes {top.name(lines)}, which were joined into one name for each "
        wording += "column. To choose other rows, give `header`."
        rows = [index + top.first_number for index in lines]
        layout.warnings.append(Notice.of(wording, header=[rows[0], rows[-1]]))
    return layout
