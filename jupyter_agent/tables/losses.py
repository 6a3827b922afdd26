"""The rule for every column: a conversion that may lose something is not made silently.

If it would surely damage values, the column stays text. If it only rests on one of two readings,
it is made, and a warning names the column, a row, and the options that would settle it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import (
    any_true,
    contains,
    first_with,
    matches,
    pick,
    raw_text,
    spread,
    where,
    without,
)
from jupyter_agent.tables.cells import CURRENCY, MISSING
from jupyter_agent.tables.column import Column, KeepAsText

EXACT_IN_FLOAT = 2**53
# In such a column, 555 123 456 is no quantity.
IDENTIFIER_NAME = re.compile(
    r"(?i)phone|mobile|barcode"
    r"|(?<![a-z])(?:version|tel|fax|id|code|zip|ean|upc|isbn|sku|item|section)(?![a-z])"
)
# This matches a number with no mark, or with one that could mean decimals or thousands.
EITHER_WAY = r"[^.,]*|[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*"
# These are values such as 590, $1,290 or 52,000.
_HINTS_AT_THOUSANDS = r"-?\d{3}|.*[$£¥₹₩].*|.*00\D*"
_COMPARED_ALWAYS = 50_000


class Loss(NamedTuple):
    problem: str
    row: int
    choices: dict[str, Sequence[Any]]
    # What was done in spite of it. If empty, the column stays text.
    outcome: str = ""


def is_named_as_code(name: str) -> bool:
    """Whether the name ends as an identifier's does: `item_code`, but not `item_price`."""
    return any(found.end() == len(name) for found in IDENTIFIER_NAME.finditer(name))


def check_numbers(
    column: Column, written: pa.ChunkedArray, plain: pa.ChunkedArray, numbers: pa.ChunkedArray
) -> None:
    """Warn or raise if converting to `numbers` may lose something.

    `written` is the file's text, and `plain` is that text with a point and no other marks.
    """
    if not column.forced and count_leading_zeros(plain):
        raise KeepAsText
    losses = list(_decimals_or_thousands(column, written, plain))
    if not column.forced:
        floats = pa.types.is_floating(numbers.type)
        losses += _possible_lists(column, written) if floats and plain is not written else ()
        losses += _doubtful_signs(written) if plain is not written else ()
        losses += _lost_digits(column, plain, numbers) if floats else ()
        losses += _colliding_spellings(column, plain, numbers) if floats else ()
        losses += _lost_zeros(plain) if floats and is_named_as_code(column.name) else ()
    _report(column, losses)


def check_missing(column: Column, marked: pa.ChunkedArray, sample: list[str]) -> None:
    """Warn if a cell that is about to become missing could be a code.

    `marked` flags those cells, and `sample` has some of the column's text.
    """
    others = {cell.strip() for cell in sample if cell.upper() not in ("YES", "NO", "JA")} - MISSING
    # Among single letters, such as M and F, NA is no code.
    codes = [
        cell for cell in others if (cell[1:] and cell.isupper()) or re.fullmatch("[ -~]{2}", cell)
    ]
    among_codes = len(codes) * 2 > len(others)
    if among_codes or column.position in column.clues.quoted_na:
        alike = matches(column.cells, "NA|NULL" if among_codes else "NA")
        if len(rows := where(pc.and_(marked, alike))):
            problem = "has a value that could be a code{}"
            _report(column, [Loss(problem, int(rows[0]), {"types": ["text"]}, "read as missing")])


def _report(column: Column, losses: list[Loss]) -> None:
    for problem, row, choices, outcome in sorted(losses, key=lambda loss: bool(loss.outcome))[:1]:
        if not outcome:
            raise column.refusal(problem, row, **choices)
        advice = f"If that is wrong, give `{next(iter(choices))}`."
        column.warn(f"{problem}, {outcome}. {advice}", row, **choices)


def _decimals_or_thousands(
    column: Column, written: pa.ChunkedArray, plain: pa.ChunkedArray
) -> Iterator[Loss]:
    """Flag a value such as 12.990, if nothing in the file shows which mark is the decimal one."""
    if column.decimal or not all(re.fullmatch(EITHER_WAY, cell) for cell in spread(written)):
        return
    if not (contains(written, b".") or contains(written, b",")):
        return
    rows = where(pc.match_substring_regex(written, "[.,]"))
    if not len(rows) or any_true(pc.invert(matches(written, EITHER_WAY))):
        return
    row = int(rows[0])
    as_decimals = "." in plain[row].as_py()
    # A comma that was worth quoting is nearly always for thousands, so a hint is enough.
    quoted = column.clues.delimiter == "," and "," in written[row].as_py()
    if quoted and not as_decimals and any_true(matches(written, _HINTS_AT_THOUSANDS)):
        return
    # Whoever wrote 590 without decimals would not have padded 12.99 with a zero.
    uneven = any_true(matches(plain, r"-?[1-9]\d*")) and any_true(matches(plain, r".*\.\d\d0"))
    if uneven or not column.clues.decimal_is_proven:
        reading = "read as decimals" if as_decimals else "read as thousands"
        yield Loss("could hold decimals or thousands{}", row, {"decimal": [",", "."]}, reading)


def could_be_lists(cells: Sequence[str], delimiter: str | None) -> bool:
    """Whether 1,3 might be two choices that were ticked. Decimal commas seldom get quoted."""
    if delimiter == ",":
        return all(re.fullmatch(r"\d+(,(0|[1-9]\d*))?", cell) for cell in cells)
    return _are_choices(cells)


def _are_choices(cells: Sequence[str]) -> bool:
    """Whether the cells are small numbers, alone or in pairs, that are not just halves."""
    if not all(re.fullmatch(r"([1-9]|1\d)(,(?!\1$)([1-9]|1\d))?", cell) for cell in cells):
        return False
    ticked = {tuple(map(int, cell.split(","))) for cell in cells}
    if all(each[1:] in ((), (5,)) for each in ticked):
        return False
    if any(len(each) == 1 for each in ticked):
        return True
    # If everyone ticked two, a form lists them in order, and the same choices come again.
    return all(a < b for a, b in ticked) and len(set().union(*ticked)) < 2 * len(ticked) - 1


def _possible_lists(column: Column, written: pa.ChunkedArray) -> Iterator[Loss]:
    if column.decimal or not len(rows := where(matches(written, r"\d+,(?:\d\d?|\d{4,})"))):
        return
    # The pairs may be too rare for a sample to meet one.
    sample, clues = spread(written, 1000) + pick(written, rows[:100]).to_pylist(), column.clues
    if _are_choices(sample) or (
        not clues.decimal_is_proven and could_be_lists(sample, clues.delimiter)
    ):
        choices: dict[str, Sequence[Any]] = {"types": ["text"], "decimal": [","]}
        yield Loss("could hold lists{}", int(rows[0]), choices, "read as decimals")


def _doubtful_signs(written: pa.ChunkedArray) -> Iterator[Loss]:
    """Flag (0.11) and 2-. They are negative in a ledger, but may be a standard error or a grade."""
    rows = where(pc.match_substring_regex(written, r"\d(?:.*\)|(?:.*[^.,])?-)$"))
    if not len(rows):
        return
    # Only money is written with thousands and just two decimals.
    money = any_true(pc.match_substring_regex(written, rf"{CURRENCY}|\d\D\d{{3}}[.,]\d\d ?[-)]"))
    # In a table of estimates, every second row is a standard error, even for money.
    alternate = len(rows) > 1 and np.array_equal(rows[:3], [1, 3, 5][: len(written) // 2])
    if alternate or not money:
        problem = "has parentheses or dashes that may not be minus signs{}"
        yield Loss(problem, int(rows[0]), {"types": ["text", "number"]}, "read as negative")


def _lost_digits(
    column: Column, plain: pa.ChunkedArray, numbers: pa.ChunkedArray
) -> Iterator[Loss]:
    """Flag numbers that a float cannot hold, and codes that only look like numbers."""
    kinds: dict[str, Sequence[Any]] = {"types": ["number", "text"]}
    largest = pc.max(pc.abs(numbers)).as_py() or 0
    if largest >= EXACT_IN_FLOAT:
        measured = any_true(pc.match_substring_regex(plain, "[.eE]"))
        for text in plain.filter(matches(plain, r"-?\d{16,}")).to_pylist():
            if not measured or len(text) > 300 or int(float(text)) != int(text):
                row = first_with(plain, f"^{text[:300]}")
                yield Loss("has whole numbers too long to keep exactly{}", row, kinds)
                return
    if largest == float("inf"):
        overflowed = pc.match_substring_regex(without(plain, pc.is_finite(numbers)), r"\d")
        for row in where(overflowed)[:1].tolist():
            yield Loss("has numbers too large to hold{}", row, kinds)
    if not contains(plain, b"."):
        codes = matches(plain, r"\d\d+[eE]\d+|\dE\d+")
        if any_true(codes) and not any_true(pc.match_substring_regex(plain, "[eE][-+]")):
            yield Loss("has codes that look like exponents{}", first_with(plain, "[eE]"), kinds)
    if IDENTIFIER_NAME.search(column.name):
        for row in where(matches(plain, r"\d\.\d{1,5}E\+1\d"))[:1].tolist():
            wording = "has long numbers that a spreadsheet seems to have rounded{}. "
            column.warn(wording + "If they are identifiers, they are damaged.", row)


def _colliding_spellings(
    column: Column, plain: pa.ChunkedArray, numbers: pa.ChunkedArray
) -> Iterator[Loss]:
    """Flag two texts that would become one number, such as 345.1 and 345.10.

    Zero is skipped, since it has many harmless spellings.
    """
    if len(plain) > _COMPARED_ALWAYS and not Padding.of(plain).is_uneven:
        return
    nonzero = numbers.cast(pa.bool_())
    spellings = pc.unique(plain.filter(nonzero))
    if len(spellings) == pc.count_distinct(numbers.filter(nonzero)).as_py():
        return
    seen: dict[float, str] = {}
    for text in spellings.to_pylist():
        other = seen.setdefault(float(text), text)
        if other.partition(".")[2] != text.partition(".")[2]:
            row = first_with(plain, f"^{re.escape(max(text, other, key=len))}$")
            problem = "has different texts that would become equal as numbers{}"
            outcome = "" if IDENTIFIER_NAME.search(column.name) else "and was read as numbers"
            yield Loss(problem, row, {"types": ["text", "number"]}, outcome)
            return


def _lost_zeros(plain: pa.ChunkedArray) -> Iterator[Loss]:
    """Flag a code such as 3.10 beside 3.9, even if this file happens to have no 3.1."""
    if Padding.of(plain).is_uneven:
        problem = "may hold codes whose last zeros matter{}"
        row = first_with(plain, r"\.\d*0$")
        yield Loss(problem, row, {"types": ["text", "number"]}, "read as numbers")


class Padding(NamedTuple):
    """A quick test for uneven trailing zeros. A program pads all its numbers alike, if at all."""

    # The most decimals in a value that ends in a zero, and the fewest in any value.
    padded: int
    fewest: int

    @classmethod
    def of(cls, plain: pa.ChunkedArray) -> "Padding":
        padded, fewest = 0, 1000
        for data, ends in raw_text(plain.drop_null()):
            points = np.flatnonzero(data[ends[0] : ends[-1]] == ord(".")) + ends[0]
            stops = ends[1:]
            if len(points) < len(stops):
                fewest, stops = 0, ends[ends.searchsorted(points, "right")]
            decimals = stops - points - 1
            padded = max(padded, int(decimals[data[stops - 1] == ord("0")].max(initial=0)))
            fewest = min(fewest, int(decimals.min(initial=fewest)))
        return cls(padded, fewest)

    def joined(self, other: "Padding") -> "Padding":
        return Padding(max(self.padded, other.padded), min(self.fewest, other.fewest))

    @property
    def is_uneven(self) -> bool:
        return self.padded > self.fewest


def count_leading_zeros(values: pa.ChunkedArray) -> int:
    """Count the values that start like 007 or 0x1F. A regular expression is ten times slower."""
    count = 0
    for data, offsets in raw_text(values):
        zero = np.flatnonzero(data.take(offsets[:-1], mode="clip") == ord("0"))
        second = offsets[zero] + 1
        following = data[second[second < offsets[zero + 1]]]
        digit = (following >= ord("0")) & (following <= ord("9"))
        count += int(np.count_nonzero(digit | (following | 0x20 == ord("x"))))
    return count
