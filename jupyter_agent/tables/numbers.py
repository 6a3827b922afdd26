"""Read a column of numbers, however they are spelled."""

import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import any_true, first_with, matches, spread, try_cast, where
from jupyter_agent.tables.cells import CURRENCY, FULL_WIDTH, GROUPING
from jupyter_agent.tables.column import Column, KeepAsText
from jupyter_agent.tables.losses import IDENTIFIER_NAME, check_numbers, is_named_as_code


def _spelling(decimal: str) -> str:
    other = "," if decimal == "." else r"\."
    # Groups of two are Indian: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{other}\d{{3}})+|(?:[{GROUPING}]\d{{3}})+)"
    grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    mark = re.escape(decimal)
    digits = rf"(?:(?:{grouped}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
    return rf"[-+]?(?:{digits}|(?i:inf|infinity))"


_SPELLINGS = {mark: _spelling(mark) for mark in ".,"}


def decimal_votes(cells: Iterable[str]) -> Counter[str]:
    """Count, for each decimal mark, the cells that can be read with it and not with the other."""
    votes: Counter[str] = Counter()
    point, comma = re.compile(_SPELLINGS["."]), re.compile(_SPELLINGS[","])
    for cell in cells:
        if "." in cell or "," in cell:
            text = re.sub(CURRENCY, "", cell).strip(" \u00a0%()-−")
            as_point, as_comma = point.fullmatch(text), comma.fullmatch(text)
            if bool(as_point) != bool(as_comma):
                votes["." if as_point else ","] += 1
    return votes


def read_plain(column: Column, sample: list[str]) -> pa.ChunkedArray | None:
    """Read a column of plain numbers quickly, or return None if it has anything odd."""
    text = "\n".join(sample)
    if not re.fullmatch(r"[-+\d.eE\n]+", text):
        return None
    if "." not in text:
        numbers = try_cast(column.cells, pa.int64())
    elif column.points_are_decimal:
        numbers = try_cast(column.cells, pa.float64())
    else:
        return None
    if numbers is not None:
        check_numbers(column, column.cells, column.cells, numbers)
        if "." in text:
            column.dialect.decimal = column.dialect.decimal or "."
    return numbers


def read_numbers(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read numbers from `values`: the column's cells, trimmed, with missing markers removed."""
    written, numbers = values, None
    if column.points_are_decimal:
        numbers = None if column.forced else try_cast(values, pa.int64())
    remarks: list[str] = []
    if numbers is None:
        values = _respell(column, _strip_signs(values, remarks))
        phone = r"\+\d+" if is_named_as_code(column.name) else r"\+\d{9,}"
        if not column.forced and any_true(matches(values, phone)):
            raise KeepAsText
        values = pc.utf8_ltrim(values, "+")
        if column.forced == "integer":
            values = pc.replace_substring_regex(values, r"\.0*$", "")
            values = column.keep_fitting(values, matches(values, r"-?\d+"), "integer")
        whole = column.forced != "number" and not any_true(pc.invert(matches(values, r"-?\d+")))
        numbers = try_cast(values, pa.int64(), pa.uint64()) if whole else None
        if numbers is None and column.forced == "integer":
            fits = matches(values, r"-?\d{1,18}")
            values = column.keep_fitting(values, fits, "integer", "within 64 bits")
            numbers = values.cast(pa.int64())
        numbers = values.cast(pa.float64()) if numbers is None else numbers
    check_numbers(column, written, values, numbers)
    for remark in remarks:
        column.warn(remark)
    return numbers


def _strip_signs(values: pa.ChunkedArray, remarks: list[str]) -> pa.ChunkedArray:
    """Take off currency and percent signs, and spell negative numbers with a leading hyphen."""
    odd = values.filter(pc.match_substring_regex(values, r"[^-+\d.,eE]|-$"))
    if not len(odd):
        return values
    wide = matches(values, f"[-+.,0-9{FULL_WIDTH}]+")
    values = pc.if_else(wide, pc.utf8_normalize(values, "NFKC"), values)
    values = pc.replace_substring_regex(values, "^[−–]", "-")
    symbols = pc.unique(pc.struct_field(pc.extract_regex(odd, f"(?P<sign>{CURRENCY})"), [0]))
    # Amounts in several currencies are not one quantity.
    if len(symbols.drop_null()) == 1:
        values = pc.replace_substring_regex(values, f"[ \u00a0]*{CURRENCY}[ \u00a0]*", "")
        remarks.append("holds amounts of money; the currency sign was taken off.")
    percent = pc.ends_with(values, "%")
    bare = pc.and_(pc.invert(percent), pc.match_substring_regex(values, "[1-9]"))
    if any_true(percent) and not any_true(bare):
        values = pc.replace_substring_regex(values, "[ \u00a0]?%$", "")
        remarks.append("holds percentages; the sign was taken off, so 50% is 50.")
    # In a price such as 199,- the dash stands for no cents.
    values = pc.replace_substring_regex(values, r"(\d[.,])-$", r"\100")
    values = pc.replace_substring_regex(values, r"^\(([\d.,\s]+)\)$", r"-\1")
    values = pc.replace_substring_regex(values, r"^([\d.,\s]+)-$", r"-\1")
    return pc.replace_substring_regex(values, r"^(-?\d*\.\d+)D([-+]\d+)$", r"\1e\2")


def _respell(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rewrite the values with a decimal point and no thousands separators."""
    fits = {mark: matches(values, spelling) for mark, spelling in _SPELLINGS.items()}
    decimal = column.decimal or _choose_decimal(column, values, fits)
    values = column.keep_fitting(values, fits[decimal], "number")
    if any_true(pc.match_substring(values, decimal)):
        column.dialect.decimal = decimal if column.dialect.decimal != "," else ","
    separators = f"[{',' if decimal == '.' else '.'}{GROUPING}]"
    if grouped := spread(values.filter(pc.match_substring_regex(values, separators)), 1):
        if not column.forced and " " in grouped[0] and IDENTIFIER_NAME.search(column.name):
            raise KeepAsText
        column.dialect.thousands = re.findall(separators, grouped[0])[0]
        values = pc.replace_substring_regex(values, separators, "")
    return pc.replace_substring(values, ",", ".") if decimal == "," else values


def _choose_decimal(
    column: Column, values: pa.ChunkedArray, fits: dict[str, pa.ChunkedArray]
) -> str:
    point, comma = (pc.sum(fits[mark]).as_py() or 0 for mark in ".,")
    clues = column.clues
    if comma > point and clues.decimal == "." and not column.forced:
        # Beside decimal points, `1,2` may be a list.
        problem = "has commas{} where other columns have decimal points"
        raise column.refusal(problem, first_with(values, ","), decimal=[","])
    if point != comma:
        return "." if point > comma else ","
    marked = where(pc.and_(fits["."], pc.match_substring_regex(values, "[.,]")))
    if not len(marked):
        return "."
    if clues.decimal:
        return clues.decimal
    mark = "," if "," in values[int(marked[0])].as_py() else "."
    if clues.delimiter == "," or (mark == "." and clues.points_are_decimal):
        return "."
    # Beside semicolons, a comma is too likely to be the decimal mark.
    if (mark == ".") == (clues.delimiter == ";") and any_true(matches(values, r"-?[1-9]\d\d")):
        return "." if mark == "," else ","
    raise column.refusal("could hold decimals or thousands{}", int(marked[0]), decimal=[".", ","])
