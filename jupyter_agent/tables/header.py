"""Judge whether a row holds names or data, and make column names from header rows."""

import re
from collections import Counter
from enum import Enum
from itertools import pairwise, zip_longest

from jupyter_agent.tables.cells import UNDETECTED, Kind, filled, kind_of

Row = list[str]

# Looking at more columns than this takes longer, and tells no more.
_MAX_COLUMNS = 60
_LABELS = frozenset(
    "id ids name names key value label title description type category class group "  # noqa: SIM905
    "code status date time year month day country region state city address email phone url "
    "gene sample subject patient condition treatment species item product customer user "
    "text comment comments notes source target variable question answer word term file path "
    "index wavelength dose sex gender age".split()
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%$£€¥]|°\w?|(?:[kmµunc]?(?:g|m|l|L|s|mol|M|V|A|W|Pa|Hz)|h|min|K|ppm|USD|EUR|units?)"
    r"(?:/\w+|\^?[23²³])?"
)
_LINK = re.compile(r"\w+://|www\.|[^\s@]+@[^\s@]+\.\w")
# A ticket or an order, such as #101.
NUMBERED = re.compile(r"#[A-Z-]*\d")
# Below the names, RDB files such as the US Geological Survey's give each field's width and type.
_FIELD_FORMAT = re.compile(r"\d+[sdn]")


class Verdict(Enum):
    HEADER = "the row can only be names"
    LIKELY = "nothing speaks against names, but it could be data"
    DOUBTFUL = "the row looks much like data, but more speaks for names"
    DATA = "the row is like those below it"


def column_kinds(rows: list[Row]) -> list[Kind]:
    """For each column, the kind of most of its cells."""
    kinds: list[Kind] = []
    for column in zip_longest(*(row[:_MAX_COLUMNS] for row in rows), fillvalue=""):
        counts = Counter(kind for cell in column if (kind := kind_of(cell)) != "missing")
        kind, count = counts.most_common(1)[0] if counts else ("missing", 0)
        kinds.append(kind if count >= 0.6 * counts.total() else "text")
    return kinds


def _cells_over_typed_columns(row: Row, kinds: list[Kind]) -> list[tuple[int, str]]:
    """The row's cells that stand over numbers, dates or booleans."""
    return [
        (index, cell.strip())
        for index, (cell, kind) in enumerate(zip(row, kinds, strict=False))
        if kind not in ("text", "missing") and kind_of(cell) != "missing"
    ]


def _is_word(cell: str) -> bool:
    # A reading such as `<0.5` or `12a` is no name.
    return kind_of(cell) == "text" and not re.fullmatch(r"[<>≤≥~]=? ?[\d.,]+|[\d.,]+[a-z*]", cell)


def stands_out(row: Row, rows: list[Row]) -> bool:
    """Whether `row` has names wherever `rows` have numbers or dates."""
    cells = _cells_over_typed_columns(row, column_kinds(rows))
    if not cells:
        return False
    return all(_is_word(cell) for _, cell in cells) or _are_years(cells, rows)


def judge(row: Row, below: list[Row]) -> Verdict:
    kinds = column_kinds(below)
    cells = _cells_over_typed_columns(row, kinds)
    words = [index for index, cell in cells if _is_word(cell) and not _recurs(cell, index, below)]
    labelled = count_labels(row) > 0
    if words and (len(words) * 2 >= len(cells) or labelled):
        return Verdict.HEADER if len(words) == len(cells) or labelled else Verdict.LIKELY
    if not cells:
        return _judge_text(row, below, labelled)
    if _are_years(cells, below) or all(kind_of(cell) != kinds[index] for index, cell in cells):
        return Verdict.HEADER if labelled else Verdict.LIKELY
    numbers = [cell for _, cell in cells]
    counting = any(numbers == [str(n + first) for n in range(len(numbers))] for first in (0, 1))
    corner = not row[0].strip() and all(other[0].strip() for other in below)
    names_first = words == [0] or (
        kinds[0] == "text" and (_is_label(row[0]) or _is_word_over_codes(row[0], 0, below))
    )
    if corner or names_first or (counting and _are_column_numbers(cells, below)):
        return Verdict.DOUBTFUL
    return Verdict.DATA


def _judge_text(row: Row, below: list[Row], labelled: bool) -> Verdict:
    """Judge a row over columns of text. It is a header unless it is plainly like the others."""
    below = [other for other in below if other != row]
    cells = [(index, cell.strip()) for index, cell in enumerate(row[:_MAX_COLUMNS]) if cell.strip()]
    if not below and all(kind_of(cell) == "number" for _, cell in cells):
        return Verdict.LIKELY if _are_years(cells, below) else Verdict.DATA
    alike = sum(
        _recurs(cell, index, below) or _resembles(cell, _column(index, below))
        for index, cell in cells
    )
    if alike and alike * 2 >= len(cells) and not labelled:
        return Verdict.DATA
    labels = sum(_is_label(cell) for _, cell in cells)
    if labels * 2 >= len(cells) and not alike:
        return Verdict.HEADER
    blends_in = all(_case(cell) in map(_case, _column(index, below)) for index, cell in cells)
    plain = labels or len(cells) < 2 or all(cell.islower() for _, cell in cells)
    numbered = NUMBERED.match(row[0])
    return Verdict.DOUBTFUL if numbered or (blends_in and not plain) else Verdict.LIKELY


def _resembles(cell: str, column: list[str]) -> bool:
    """Whether the cell is a link, an address or a code, of the same sort as those below it."""
    if _LINK.match(cell):
        return sum(bool(_LINK.match(other)) for other in column) * 2 > len(column)
    if re.search(r"\d\d", cell) and set(map(_shape, column)) == {_shape(cell)}:
        return True
    stem = re.match(r".{3,}-", cell)
    same = stem and all(len(c) == len(cell) and c.startswith(stem[0]) for c in column)
    return bool(same) and len(column) > 2


def _case(cell: str) -> tuple[bool, ...]:
    return cell.isupper(), cell[0].isupper(), "_" in cell, bool(re.search(r"\d", cell))


def continues_header(row: Row, above: list[Row], below: list[Row]) -> bool:
    """Whether the row under a header holds more names or units, and not readings such as `ND`."""
    kinds = column_kinds(below)
    cells = _cells_over_typed_columns(row, kinds)
    # A row of units leaves the first column blank, whereas a row of data has a label there.
    nameless = not row[0].strip() and all(other[0].strip() for other in below)
    if nameless and not cells and kinds[:1] in (["number"], ["date"]):
        # In a survey, this row has the choices of questions that each span several columns.
        return any(cell.strip() and not name for cell, name in zip(row, above[-1], strict=False))
    if len(row) > 2 and all(_FIELD_FORMAT.fullmatch(cell) for cell in row):
        return bool(cells)
    if not stands_out(row, below) or any(_recurs(cell, index, below) for index, cell in cells):
        return False
    if any(UNDETECTED.fullmatch(cell) for _, cell in cells):
        return False
    undated = len(cells) > 1 and cells[0][0] == 0 and kinds[0] == "date"
    if nameless or undated or any(_UNIT.fullmatch(cell) for _, cell in cells):
        return True
    distinct = len({cell for _, cell in cells})
    named = distinct > 2 or (distinct > 1 and count_labels(row) > 0)
    return (named and len(below) > 1) or (distinct > 1 and not is_enough(above, [row]))


def groups_header(upper: Row, header: Row) -> bool:
    """Whether the row over a header names groups of its columns, with gaps where cells merged."""
    marks = "".join("x" if cell.strip() else "_" for cell in upper)
    if any(cell.strip().endswith(":") for cell in upper) or len(upper) != len(header):
        return False
    fills_gap = any(a.strip() and not b.strip() for a, b in zip(upper, header, strict=True))
    repeats = len(set(filled(header))) < len(filled(header))
    if marks.count("x") == 1:
        return repeats and not marks.startswith("x")
    return "_x" in marks or fills_gap or repeats


def is_enough(rows: list[Row], others: list[Row]) -> bool:
    """Whether `rows` give each column a name of its own, so that `others` are not needed."""
    names = join_names(rows)
    named = [name for name in names if name]
    gaps = (index for row in others for index, cell in enumerate(row) if cell.strip())
    return len(set(named)) == len(named) and all(names[i : i + 1] != [""] for i in gaps)


def count_labels(row: Row) -> int:
    """How many cells are among the usual names for a column."""
    return sum(map(_is_label, row[:_MAX_COLUMNS]))


def _is_label(cell: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", cell)
    plain = len(words) <= 3 and not re.search(r"[\d@/]", cell)
    return plain and bool(words) and words[-1].lower() in _LABELS


def _column(index: int, rows: list[Row]) -> list[str]:
    return filled([row[index] for row in rows if index < len(row)])


def _recurs(cell: str, index: int, rows: list[Row]) -> bool:
    # A copy of the header further down must not make the header look like data.
    mixed = [row for row in rows if any(kind_of(other) != "text" for other in row[:10])]
    return cell in _column(index, mixed or rows)


def _shape(cell: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", cell))


def _shapes(index: int, rows: list[Row]) -> set[str]:
    return set(map(_shape, _column(index, rows)))


def _is_word_over_codes(cell: str, index: int, rows: list[Row]) -> bool:
    """Whether a plain word stands over a column of codes such as `g1`, `g2`."""
    shapes = _shapes(index, rows)
    return len(rows) > 1 and _shape(cell.strip()) == "a" and all("0" in shape for shape in shapes)


def _are_years(cells: list[tuple[int, str]], below: list[Row]) -> bool:
    year = re.compile(r"(?:1[89]|20)\d\d|2100")
    years = [(index, cell) for index, cell in cells if year.fullmatch(cell)]
    if not years or not all(year.fullmatch(cell) or _is_word(cell) for _, cell in cells):
        return False
    steps = [int(b) - int(a) for (_, a), (_, b) in pairwise(years)]
    others = [cell for index, _ in years for cell in _column(index, below)]
    if sum(bool(year.fullmatch(cell)) for cell in others) * 2 > len(others):
        return len(steps) > 1 and len(set(steps)) == 1 and steps[0] in (1, 5, 10)
    if not steps:
        return not any(len(cell) in (3, 4) and cell.isdigit() for cell in others)
    return all(abs(step) <= 25 for step in steps)


def _are_column_numbers(cells: list[tuple[int, str]], below: list[Row]) -> bool:
    """Whether 0, 1, 2 stand over values of another sort, as when pandas numbers the columns."""
    others = [cell for index, _ in cells for cell in _column(index, below)]
    return len(cells) > 5 or (len(cells) > 1 and sum("." in c for c in others) > len(others) * 0.8)


def join_names(rows: list[Row], *, spread: bool = True) -> list[str]:
    """Join header rows into one name for each column. A group's name spreads to its right."""
    width = max(map(len, rows), default=0)
    levels = [[" ".join(cell.split()) for cell in row] + [""] * (width - len(row)) for row in rows]
    starts: set[int] = set()
    for depth, upper in enumerate(levels[:-1] if spread else (), 1):
        starts |= {index for index, name in enumerate(upper) if name}
        named_below = [any(names) for names in zip(*levels[depth:], strict=True)]
        for index in range(1, width):
            if index not in starts and named_below[index] and named_below[index - 1]:
                upper[index] = upper[index - 1]
    return [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*levels, strict=True)]


def unique_names(names: list[str]) -> list[str]:
    """Number blank and repeated names, without taking a name that another column has."""
    taken, result = set(names), []
    seen: Counter[str] = Counter()
    for position, name in enumerate(names, 1):
        base = candidate = name or f"column_{position}"
        if not name or seen[name]:
            while candidate in taken:
                seen[base] = max(seen[base], 1) + 1
                candidate = f"{base}_{seen[base]}"
        seen[base] = max(seen[base], 1)
        taken.add(candidate)
        result.append(candidate)
    return result
