"""Give each column of text the type that loses none of its values."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables import dates, losses, numbers
from jupyter_agent.tables.arrays import (
    any_starts_with,
    any_true,
    contains,
    matches,
    spread,
    texts,
    trimmed,
    where,
    without,
)
from jupyter_agent.tables.cells import (
    CURRENCY,
    EPOCH_MILLISECONDS,
    LEDGER_DASH,
    MISSING,
    MISSING_ANYWHERE,
    date_parts,
    kind_of,
)
from jupyter_agent.tables.column import Clues, Column, KeepAsText

_REGIONS = frozenset(["EMEA", "APAC", "LATAM", "APJ", "ANZ", "EU"])
_MONTH = "(?:Feb|Mar|Apr|Sep|Oct|Nov|Dec)"
_NAME_TURNED_DATE = rf"(?i)\d\d?-{_MONTH}|{_MONTH}-\d\d?|\d{{4}}-(?:03|09|12)-[01]\d"
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(?:date|day|datum|fecha|dob)(?![a-z]))|[a-z]Date")
# Without a currency sign, money shows by its thousands and cents, or by a ledger's padded dash.
_MONEY = re.compile(rf"{CURRENCY}|\d\D\d{{3}}[.,]\d\d\b|^ +-  +$")
_CLUE_COLUMNS = 200


def gather_clues(columns: list[pa.ChunkedArray], delimiter: str | None) -> Clues:
    samples = [_sample(column) for column in columns[:_CLUE_COLUMNS]]
    marks: Counter[str] = Counter()
    dated, proven = [], set()
    for sample in samples:
        kinds = Counter(kind_of(cell) for cell in sample[:20])
        if kinds["number"] > kinds["text"]:
            for mark, _ in numbers.decimal_votes(sample).most_common(1):
                marks[mark] += 1
                proven |= set() if losses.could_be_lists(sample, delimiter) else {mark}
        elif kinds["date"]:
            dated += [date_parts(cell.strip()) for cell in sample]
    orders = dates.day_orders(dated)
    decimal = max(
        marks, key=lambda mark: (marks[mark], (mark == ",") == (delimiter == ";")), default=None
    )
    agreed = {mark: needed.pop() for mark, needed in orders.items() if len(needed) == 1}
    return Clues(delimiter, decimal, agreed, decimal in proven)


def _sample(column: pa.ChunkedArray) -> list[str]:
    return [str(value) for value in spread(column)]


def infer(column: Column) -> pa.ChunkedArray:
    if column.forced == "text":
        return column.cells
    typed, sample = column.cells, _sample(column.cells)
    try:
        if typed.type == pa.large_string():
            typed = None if column.forced else numbers.read_plain(column, sample)
            typed = _read_typed(column, sample) if typed is None else typed
        elif typed.type == pa.float64():
            column.dialect.decimal = column.dialect.decimal or "."
    except KeepAsText:
        return _read_text(column, sample)
    if sample and not column.forced:
        _warn_of_dates_turned_numbers(column, sample)
        is_code = losses.is_named_as_code(column.name) and not _DATE_NAME.search(column.name)
        if is_code and pa.types.is_date(typed.type):
            wording = "is named like a code, but was read as dates. If that is wrong, give `types`."
            column.warn(wording, types=["text", "date"])
    return typed


def _warn_of_dates_turned_numbers(column: Column, sample: list[str]) -> None:
    def all_are(pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell) for cell in sample)

    # These are a spreadsheet's day numbers for 1954 to 2064.
    if _DATE_NAME.search(column.name) and all_are(r"[2-5]\d{4}([.,]\d+)?"):
        wording = "seems to hold dates as a spreadsheet's day numbers{}, counted from 1899-12-30; "
        column.warn(wording + "they were kept as numbers.", int(where(column.cells.is_valid())[0]))
    elif column.clues.delimiter is None and all_are(EPOCH_MILLISECONDS):
        wording = "may hold dates as milliseconds since 1970. To convert it, give `types`."
        column.warn(wording, types=["datetime", "integer"])


def _read_typed(column: Column, sample: list[str]) -> pa.ChunkedArray:
    kinds = Counter(kind_of(cell) for cell in sample)
    if not column.forced and kinds["text"] > len(sample) * 0.6:
        raise KeepAsText
    values = trimmed(column.cells)
    marked = pc.is_in(values, texts(list(MISSING)).chunk(0))
    if any(re.search(CURRENCY, cell) for cell in sample):
        marked = pc.or_kleene(marked, matches(values, LEDGER_DASH))
    markers = pc.unique(values.filter(marked)).drop_null().to_pylist()
    values = without(values, marked)
    if kinds["missing"]:
        kinds = Counter(kind_of(cell) for cell in spread(values))
    found = max(kinds, key=lambda kind: (kinds[kind], kind != "text"), default="text")
    kind = column.forced or found
    if kind in ("number", "integer"):
        typed = numbers.read_numbers(column, values)
    elif kind in ("date", "datetime"):
        typed = dates.read_dates(column, values)
    elif kind == "boolean":
        typed = _read_booleans(column, values)
    else:
        raise KeepAsText
    _report_missing(column, markers)
    if pa.types.is_integer(typed.type) and not column.forced:
        losses.check_missing(column, marked, [])
    dashes = any(re.search("[-–—]", marker) for marker in markers)
    if dashes and any(map(_MONEY.search, sample + markers)):
        column.warn(
            "has dashes, read as missing. If they stand for 0, fill them in before averaging."
        )
    return typed


def _read_booleans(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    yes, no = ("true|t|yes|y|1", "false|f|no|n|0") if column.forced else ("true", "false")
    values = column.keep_fitting(values, matches(values, f"(?i:{yes}|{no})"), "boolean")
    return matches(values, f"(?i:{yes})")


def _read_text(column: Column, sample: list[str]) -> pa.ChunkedArray:
    cells = column.cells
    if sample and all(re.fullmatch(r'="[^"]*"', cell) for cell in sample):
        # Exports for Excel protect leading zeros this way.
        cells = pc.replace_substring_regex(cells, r'^="([^"]*)"$', r"\1")
    _warn_of_names_turned_dates(column, sample)
    markers = [marker for marker in MISSING_ANYWHERE if marker != "NA"]
    if not _holds_codes(column.name, sample):
        markers.append("NA")
    if not any_starts_with(cells, "".join(marker[0] for marker in markers).encode()):
        return cells
    marked = pc.is_in(cells, texts(markers).chunk(0))
    if not any_true(marked):
        return cells
    losses.check_missing(column, marked, sample)
    _report_missing(column, pc.unique(cells.filter(marked)).to_pylist())
    return without(cells, marked)


def _holds_codes(name: str, sample: list[str]) -> bool:
    """Whether NA is likely to be a real value here, such as Namibia or North America."""
    others = {cell.strip() for cell in sample} - MISSING
    if not others:
        return bool(re.search(r"(?i)country|iso|continent|region", name))
    pairs = {cell for cell in others if re.fullmatch("[A-Z]{2}", cell)}
    answers = others <= {"NO", "OK", "YES", "SI", "JA"} and others != {"NO"}
    return bool(others & _REGIONS) or (len(pairs) * 2 > len(others) and not answers)


def _warn_of_names_turned_dates(column: Column, sample: list[str]) -> None:
    symbols = sum(bool(re.fullmatch(r"[A-Z][A-Za-z\d.-]{1,14}", cell)) for cell in sample)
    genes = re.search("(?i)gene|symbol", column.name)
    numbered = any(re.fullmatch(r"[A-Z][A-Za-z]+\d+[A-Z]?", cell) for cell in sample)
    if not symbols or not (genes or (numbered and symbols * 2 >= len(sample))):
        return
    if contains(column.cells, b"-") and len(
        rows := where(matches(column.cells, _NAME_TURNED_DATE))
    ):
        count = "a name" if len(rows) == 1 else f"{len(rows)} names"
        wording = f"has {count} that a spreadsheet seems to have turned into dates{{}}; "
        column.warn(wording + "the text is kept as it is.", int(rows[0]))


def _report_missing(column: Column, markers: list[str]) -> None:
    if markers:
        column.dialect.missing = sorted({*(column.dialect.missing or ()), *markers})
