"""Find the delimiter and quoting of delimited text, and split it the way its author meant."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from jupyter_agent.tables import fixed
from jupyter_agent.tables.cells import filled, kind_of
from jupyter_agent.tables.limits import EDGE_ROWS
from jupyter_agent.tables.options import FIXED, WHITESPACE

# These are far more often part of a value.
_PUNCTUATION = ("#", "$", "*", ":")
# Each delimiter has a weight for its score. They are in order of preference.
_DELIMITERS = {
    "\t": 1.05,
    ",": 1.0,
    ";": 1.0,
    "|": 0.98,
    "\x1f": 1.0,
    "\x01": 1.0,
    "||": 1.0,
    "::": 0.9,
    "^": 0.8,
    "~": 0.8,
    WHITESPACE: 0.8,
    "§": 0.8,
    "¦": 0.8,
    **dict.fromkeys(_PUNCTUATION, 0.6),
}
_SUFFIX_DELIMITERS = {"csv": ",", "tsv": "\t", "tab": "\t"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n', re.IGNORECASE)
_LINE = re.compile(r"([^\r\n]*)(?:\r\r\n|\r\n|\r|\n|\Z)")
# This uses an atomic group, since `*+` on a group is broken in early Python 3.11, as in Debian 12.
_COMMENTS = re.compile(r"(?>(?:[ \t]*(?:(?:#|//)[^\r\n]*)?[\r\n]+)*)")
_NUMBERS = re.compile(r"[-+.\deE]+(?: [-+.\deE]+)+")
_UNTIDY = re.compile(r"""[\t;|\x01\x1f]|^["']|"$|\S,\S|\S {2,}\S""")


@dataclass(frozen=True)
class Syntax:
    # None for a single column.
    delimiter: str | None
    quote: str = '"'
    escape: str | None = None
    # Spaces around fields are for looks, as in `a, b, c`.
    padded: bool = False
    # Where the columns start, if the delimiter is FIXED.
    starts: tuple[int, ...] = ()

    def quoted_field(self) -> str:
        """A pattern for what stands between a field's quotes."""
        if self.escape:
            return rf"(?:[^{self.quote}\\]|\\[\s\S]|{self.quote * 2})*"
        return f"[^{self.quote}]*(?:{self.quote * 2}[^{self.quote}]*)*"


def split_rows(text: str, syntax: Syntax) -> Iterator[tuple[list[str], int]]:
    """Yield each row's fields, and where the row ends.

    A quote opens a field only if another one closes it. Parsers that don't check this lose every
    row between two stray quotes.
    """
    quote, delimiter = syntax.quote, syntax.delimiter
    loose = delimiter == WHITESPACE
    gap = r"[ \t]+" if loose else re.escape(delimiter or "\n") if delimiter else "(?!)"
    pad = r"[ \t]*" if loose else " *"
    end = rf"(?:(?P<more>{gap})|\r\r\n|\r\n|\r|\n|\Z)"
    if loose:
        end = rf"(?:{pad}(?:\r\n|\r|\n|\Z)|(?P<more>{gap}))"
    inner = rf"(?!{gap}{quote})[^{quote}\r\n]"
    # Unescaped quotes within quotes: in pairs if that works, else any way.
    sloppy = rf"(?>(?:{inner}|{quote}(?:{inner})+{quote})*)|(?:(?!{gap}{quote})[^\r\n])*?"
    plain = rf"(?>\\\\|\\{gap}|[^\r\n])" if syntax.escape and not loose else r"[^\r\n]"
    field = re.compile(
        rf"(?:{pad}{quote}(?P<quoted>(?>{syntax.quoted_field()})){quote}{'' if loose else pad}"
        rf"|{quote}(?P<sloppy>{sloppy}){quote}"
        rf"|{pad if loose else ''}(?P<plain>{plain}*?)){end}"
    )
    position = 0
    while position < len(text):
        line = _LINE.match(text, position)
        assert line is not None
        if delimiter == FIXED:
            row, position = fixed.split_line(line[1], syntax.starts), line.end()
        elif quote not in line[1] and not (syntax.escape and syntax.escape in line[1]):
            row = line[1].split(None if loose else delimiter or "\n")
            position = line.end()
        else:
            row, position = _split_quoted(text, position, field, syntax)
        yield [cell.strip() for cell in row] if syntax.padded else row, position


def _split_quoted(
    text: str, position: int, field: re.Pattern[str], syntax: Syntax
) -> tuple[list[str], int]:
    row = []
    while True:
        found = field.match(text, position)
        assert found is not None
        cell = found["plain"]
        if cell is None:
            cell = found["quoted"] if found["sloppy"] is None else found["sloppy"]
            if syntax.escape:
                cell = re.sub(
                    rf"\\([\\{syntax.quote}])|{syntax.quote}({syntax.quote})", r"\1\2", cell
                )
            else:
                cell = cell.replace(syntax.quote * 2, syntax.quote)
        elif syntax.escape and syntax.delimiter:
            cell = cell.replace(syntax.escape + syntax.delimiter, syntax.delimiter)
        row.append(cell)
        position = found.end()
        if found["more"] is None:
            return row, position


def declared_delimiter(text: str) -> str | None:
    """The delimiter that Excel's `sep=;` first line names."""
    found = _SEP_LINE.match(text)
    return found[1] if found else None


def detect_syntax(text: str, suffix: str, delimiter: str | None = None) -> Syntax:
    """Return the syntax under which the start of `text` looks most like a table."""
    delimiter = delimiter or declared_delimiter(text)
    comments = _COMMENTS.match(text)
    if comments and text[comments.end() :].strip()[:1] not in ("", "#"):
        text = text[comments.end() :]
    text = text[:200_000]
    if delimiter == FIXED:
        return Syntax(FIXED, starts=fixed.column_starts(text))
    best, best_score = Syntax(delimiter), 0.0
    for candidate in [delimiter] if delimiter else [mark for mark in _DELIMITERS if mark in text]:
        for syntax in _quotings(text, candidate):
            rows = _sample(text, syntax)
            score = _score(rows, candidate, suffix) * _DELIMITERS.get(candidate, 1)
            score *= 1.04 if _SUFFIX_DELIMITERS.get(suffix) == candidate else 1
            if score > best_score:
                best, best_score = replace(syntax, padded=_is_padded(rows, text, candidate)), score
    if delimiter:
        return best
    best = best if best_score > 0.2 else Syntax(None)
    if best.delimiter in (None, WHITESPACE) or best_score < 0.6:
        return _lined_up(text, best) or best
    return best


def _lined_up(text: str, other: Syntax) -> Syntax | None:
    """Return a fixed-width syntax if one fits, unless splitting at spaces gives even rows."""
    if not (starts := fixed.column_starts(text)):
        return None
    syntax = Syntax(FIXED, starts=starts)
    rows = [row for row in _sample(text, syntax) if len(row) > 1]
    if len(filled(rows[0] if rows else [])) < 2:
        return None
    if other.delimiter == WHITESPACE:
        widths = [len(row) for row in _sample(text, other)]
        even = widths.count(len(starts) + 1) >= len(rows)
        # Where numbers are not quite lined up, spaces find columns that positions miss.
        merged = any(_NUMBERS.fullmatch(cell) for row in rows for cell in row)
        if even or merged or '"' in text:
            return None
    return syntax


def _quotings(text: str, delimiter: str) -> Iterator[Syntax]:
    gap = re.escape(delimiter)
    single = len(re.findall(rf"(?m)(?:^|{gap}) *'[^'\n]*' *(?={gap}|\r?$)", text[:20_000]))
    quote = "'" if single > max(text.count('"', 0, 20_000) // 2, 1) else '"'
    # A backslash before a closing quote may just end a path, but not one in mid-field.
    if re.search(rf"\\{quote}(?!{quote}|{gap}|[\r\n]|\Z)", text):
        yield Syntax(delimiter, quote, escape="\\")
    yield Syntax(delimiter, quote)
    # Coming last, an escaped delimiter is believed only if it makes the rows more even.
    if delimiter != WHITESPACE and "\\" + delimiter in text:
        yield Syntax(delimiter, quote, escape="\\")


def _sample(text: str, syntax: Syntax) -> list[list[str]]:
    rows = list(islice(split_rows(text, syntax), EDGE_ROWS))
    if len(rows) > 2 and rows[-1][1] == len(text) and not text.endswith(("\n", "\r")):
        rows.pop()
    return [row for row, _ in rows if any(map(str.strip, row))]


def _score(rows: list[list[str]], delimiter: str, suffix: str) -> float:
    """Score how even the rows are and how tidy their cells are. A good table gets about 1."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width = max(widths, key=lambda width: (widths[width], width))
    table = [row for row in rows if len(row) == width]
    if _splits_values(rows, table, delimiter, suffix):
        return 0
    ragged = 0 if delimiter == WHITESPACE else widths.total() - len(table)
    # Lines of prose above a table say little against it, nor do those below a table of numbers.
    split = [index for index, row in enumerate(rows) if len(row) > 1]
    typed = _has_typed_column(_middle(table))
    prose = split[0] + (len(rows) - 1 - split[-1] if typed else 0)
    counted = len(rows) - (0.9 * prose if len(table) > 2 else 0)
    evenness = (len(table) + 0.6 * ragged) / counted
    step = max(len(table) // 20, 1)
    cells = [cell.strip() for row in table[::step] for cell in row[:50]]
    kinds = [kind_of(cell) for cell in cells]
    tidy = sum(
        kind != "text" or not _UNTIDY.search(cell) for cell, kind in zip(cells, kinds, strict=True)
    )
    # Tabs seldom turn up by chance, whatever lies between them.
    floor = 0.8 if delimiter == "\t" else 0.5
    tidiness = floor + (1 - floor) * tidy / len(cells)
    if len(rows[0]) < width and _header_has_other_delimiter(rows, delimiter):
        tidiness /= 2
    return evenness * tidiness * (1.15 if typed else 1) * (1 - 0.1 / width)


def _header_has_other_delimiter(rows: list[list[str]], delimiter: str) -> bool:
    """Whether the first row, which this delimiter leaves short, shares another with all rows."""
    lines = [delimiter.join(row) for row in rows[:20]]
    counts = ({line.count(mark) for line in lines} for mark in "\t;|" if mark != delimiter)
    return delimiter != WHITESPACE and any(len(found) == 1 and 0 not in found for found in counts)


def _middle(table: list[list[str]]) -> list[list[str]]:
    """Return rows from the middle. Near either end, prose may have as many fields by chance."""
    start = max(len(table) // 2 - 10, 1)
    return table[start : start + 20]


def _splits_values(
    rows: list[list[str]], table: list[list[str]], delimiter: str, suffix: str
) -> bool:
    """Whether the delimiter is only punctuation within a single column, or within prose."""
    body = _middle(table) or table
    lone_header = len(rows[0]) == 1
    if delimiter == "\t":
        return False
    if delimiter in (",", ";", "|"):
        if lone_header and all(kind_of(delimiter.join(row)) != "text" for row in table[:20]):
            return True
        prose = all(cell.startswith(" ") for row in body for cell in row[1:])
        if prose and not _has_typed_column(body):
            return lone_header or (suffix not in _SUFFIX_DELIMITERS and len(table) < len(rows))
        # Only some cells of a single column hold a list.
        return lone_header and len(table) < len(rows) / 2 and not _has_typed_column(body)
    if len(table) < max(2, len(rows) * 0.6):
        return True
    if all(kind_of(delimiter.join(row)) == "date" for row in body):
        return True
    if delimiter in _PUNCTUATION:
        clock = delimiter == ":" and all(re.fullmatch(r"\d\d(\D.*)?", row[1]) for row in body)
        return clock or lone_header or len(filled(table[0])) < 3
    if delimiter == WHITESPACE:
        if lone_header and (suffix in _SUFFIX_DELIMITERS or len(table) < 3):
            return True
        if not _has_typed_column(body):
            return len(table) < len(rows) or len(table[0]) < 3 or len(table) < 3
    return lone_header and delimiter != WHITESPACE and not _has_typed_column(body)


def _has_typed_column(rows: list[list[str]]) -> bool:
    kinds = ({kind_of(cell) for cell in column} for column in zip(*rows, strict=True))
    return any("text" not in found and found != {"missing"} for found in islice(kinds, 50))


def _is_padded(rows: list[list[str]], text: str, delimiter: str) -> bool:
    if delimiter == WHITESPACE:
        return False
    cells = [cell for row in rows if len(row) > 1 for cell in row[:50] if cell]
    spaced = sum(cell != cell.strip(" ") for cell in cells)
    start = text[:20_000]
    after_each = start.count(delimiter + " ") > 0.9 * start.count(delimiter)
    return spaced > len(cells) / 2 or after_each
