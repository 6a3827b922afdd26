"""Search upwards from a table's data for a preamble that could pass for the table's start.

Instruments and central banks write settings in as many columns as the data has, and prose splits
into fields where spaces are the delimiter.
"""

from collections import Counter
from dataclasses import dataclass

from jupyter_agent.tables.cells import UNDETECTED, Kind, filled, kind_of
from jupyter_agent.tables.header import Row, count_labels, stands_out

# These are the positions and kinds of a row's numbers and dates.
Typed = tuple[tuple[int, Kind], ...]

_FEWEST_ROWS = 5
_COLUMNS = 20


@dataclass(frozen=True)
class Preamble:
    # Positions among the rows that were given.
    header: int | None
    data: int


def find_preamble(rows: list[Row]) -> Preamble | None:
    """Find a preamble, or return None if the first of `rows` seems to open the table."""
    # Most files have plain data from their second row, and need no further search.
    start = {(len(row), _typed_cells(row)) for row in rows[1 : _FEWEST_ROWS + 1]}
    if len(start) == 1 and len(start.pop()[1]) > 1:
        return None
    typed = [_typed_cells(row) for row in rows]
    shapes = Counter(zip(map(len, rows), typed, strict=True))
    usual = [shape for shape, count in shapes.most_common() if shape[1] and count >= _FEWEST_ROWS]
    if not usual:
        return None
    width, columns = usual[0]
    data = next(
        index
        for index, cells in enumerate(typed)
        if _is_data(cells, columns, len(rows[index]) == width)
    )
    lead, body = rows[:data], rows[data : data + 30]
    if len(lead) < 2 or _is_table(lead):
        return None
    named = [len(row) == width and stands_out(row, body) for row in lead]
    opens = named[0] and width > 2
    if len(filled(lead[0])) > width or len(set(map(len, lead))) > 2:
        # The names may have rows of units below them, in which some columns have none.
        header = None
        for index in reversed(range(max(data - 3, 0), data)):
            if len(filled(lead[index])) < 2 or (header is not None and not named[index]):
                break
            header = index if named[index] and _is_distinct(lead[index]) else header
        prose = len(lead) > 3 and len(set(map(len, lead[-3:]))) > 1 and not opens
        if header is not None or prose:
            return Preamble(header, data)
    # A record about the source may have a header of its own.
    own_header = named[-1] and count_labels(lead[-1]) > 1 and _is_distinct(lead[-1])
    if own_header and len(lead) == 3 and typed[1] and stands_out(lead[0], lead[1:2]):
        return Preamble(data - 1, data)
    # Rows of data that lack a reading would still have their time or number.
    settings = len(lead) > 3 and len(columns) > 1 and columns[0][0] == 0
    if not settings or set(typed[data - 1]) & set(columns):
        return None
    words = {row[index] for row in lead for index, _ in columns[1:2] if index < len(row)}
    if sum(kind_of(word) == "text" and not UNDETECTED.fullmatch(word) for word in words) < 3:
        return None
    if len(filled(lead[-1])) == width and stands_out(lead[-1], body) and _is_distinct(lead[-1]):
        return Preamble(data - 1, data)
    return Preamble(0 if opens else None, data)


def _is_distinct(row: Row) -> bool:
    return len(set(filled(row))) == len(filled(row))


def _typed_cells(row: Row) -> Typed:
    kinds = enumerate(map(kind_of, row[:_COLUMNS]))
    return tuple((index, kind) for index, kind in kinds if kind in ("number", "date"))


def _is_data(cells: Typed, columns: Typed, same_width: bool) -> bool:
    if columns[0][0] == 0:
        return columns[0] in cells
    return len(set(cells) & set(columns)) > (0 if same_width else len(columns) / 2)


def _is_table(rows: list[Row]) -> bool:
    """Whether these rows are a table in their own right, above a longer one."""
    first = len(filled(rows[0]))
    even = all(len(filled(row)) == first for row in rows[1:3])
    return (
        first > 2 and even and all(map(_typed_cells, rows[1:3])) and stands_out(rows[0], rows[1:3])
    )
