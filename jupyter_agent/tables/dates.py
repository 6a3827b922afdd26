"""Read a column of dates, with or without times, however they are spelled."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import any_true, first_with, matches, texts, try_cast
from jupyter_agent.tables.cells import EPOCH_MILLISECONDS, MONTHS, date_parts
from jupyter_agent.tables.column import Column

Parts = dict[str, str]

_TIMESTAMPS = tuple(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))
# The POSIX rule for two-digit years.
_FIRST_SHORT_YEAR = 69


def day_orders(dates: Iterable[Parts | None]) -> dict[str, set[bool]]:
    """Return, for each separator, the values of `dayfirst` that some date needs."""
    orders: dict[str, set[bool]] = {}
    for parts in dates:
        if parts and "first" in parts:
            first, second = int(parts["first"]), int(parts["next"])
            if min(first, second) <= 12 < max(first, second) <= 31:
                orders.setdefault(parts["mark"], set()).add(first > 12)
    return orders


def read_iso(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Read ISO 8601 dates quickly, or return None if any is spelled otherwise."""
    dates = try_cast(values, pa.date32(), *_TIMESTAMPS)
    if dates is not None and getattr(dates.type, "tz", None):
        offset = pc.match_substring_regex(values, r":\d\d(?:\.\d+)?[-+](?:0[1-9]|1|00:?[1-9])")
        if any_true(offset):
            column.warn("has offsets from UTC; its times were converted to UTC.")
    return dates


def read_dates(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read dates from `values`: the column's cells, trimmed, with missing markers removed."""
    dates = read_iso(column, values)
    if dates is None:
        dates = _read_spelled(column, values)
    if column.forced == "date":
        return dates.cast(pa.date32(), safe=False)
    if column.forced == "datetime" and pa.types.is_date(dates.type):
        return dates.cast(_TIMESTAMPS[0])
    return dates


def _read_spelled(column: Column, values: pa.ChunkedArray) -> pa.ChunkedArray:
    distinct = pc.unique(values).drop_null()
    parsed = [_parse(text, bool(column.forced)) for text in distinct.to_pylist()]
    dayfirst = _choose_order(column, values, parsed)
    standard = texts([_standard(parts, bool(dayfirst)) if parts else None for parts in parsed])
    standard = standard.take(pc.index_in(values, distinct))
    fits = pc.if_else(pc.is_valid(values), pc.is_valid(standard), pa.nulls(1, pa.bool_())[0])
    timed = any(parts and parts["hour"] for parts in parsed)
    column.keep_fitting(values, fits, "datetime" if timed else "date", "a date")
    dates = read_iso(column, standard)
    if dates is None:
        zoned = matches(standard, r".*T.*[-+Z].*")
        standard = column.keep_fitting(standard, zoned, "datetime", "in a known time zone")
        dates = read_iso(column, standard)
    if dates is None:
        raise column.refusal("has times out of range{}", first_with(values, "."), types=["text"])
    if dayfirst is not None:
        column.dialect.dayfirst = dayfirst
    others = [parts for parts in parsed if parts and "first" not in parts]
    if dayfirst is not None and others and all(int(parts["day"]) <= 12 for parts in others):
        # A spreadsheet converts the dates that fit its own order, and leaves the rest as text.
        column.warn("mixes spellings of dates, as when a spreadsheet has swapped days and months.")
    if any(parts and len(parts["year"]) == 2 for parts in parsed):
        years = f"{1900 + _FIRST_SHORT_YEAR} to {1999 + _FIRST_SHORT_YEAR}"
        column.warn(f"has two-digit years, read as the last part of each date and as {years}.")
    return dates


def _parse(text: str, forced: bool) -> Parts | None:
    if forced and len(text) == 8 and text.isdigit():
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    elif forced and re.fullmatch(EPOCH_MILLISECONDS, text):
        text = (datetime(1970, 1, 1) + timedelta(milliseconds=int(text))).isoformat()
    return date_parts(text)


def _choose_order(
    column: Column, values: pa.ChunkedArray, parsed: list[Parts | None]
) -> bool | None:
    ambiguous = [parts for parts in parsed if parts and "first" in parts]
    if not ambiguous:
        return None
    if column.options.dayfirst is not None:
        return column.options.dayfirst

    def refusal(problem: str) -> Exception:
        row = first_with(values, r"^\d\d?[-/.]")
        return column.refusal(f"has dates {problem}{{}}", row, dayfirst=[True, False])

    if all(p["mark"] == "-" and len(p["year"]) == 2 and _could_end_in_day(p) for p in ambiguous):
        raise refusal("whose year could come first or last")
    needed = set().union(*day_orders(ambiguous).values())
    if len(needed) == 1:
        return needed.pop()
    if needed:
        raise refusal("with the day first, and with the month first")
    if stated := re.search(r"(?i)(dd)\W?mm\W?yy|mm\W?dd\W?yy", column.name):
        return bool(stated[1])
    if (known := column.clues.dayfirst.get(ambiguous[0]["mark"])) is not None:
        return known
    european = column.clues.delimiter == ";" or column.clues.decimal == ","
    if european and all(parts["mark"].startswith(".") for parts in ambiguous):
        wording = "has dates with points, read with the day first. If not, give `dayfirst`."
        column.warn(wording, dayfirst=[True, False])
        return True
    raise refusal("whose day can't be told from their month")


def _could_end_in_day(parts: Parts) -> bool:
    return 1 <= int(parts["next"]) <= 12 and 1 <= int(parts["year"]) <= 31


def _standard(parts: Parts, dayfirst: bool) -> str | None:
    """Return the ISO 8601 spelling, or None if there is no such day or time."""
    if "first" in parts:
        day, month = (parts["first"], parts["next"])[:: 1 if dayfirst else -1]
    else:
        day, month = parts["day"], parts["month"]
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= _FIRST_SHORT_YEAR else 2000
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"][0] in "pP" else 0)
    try:
        number = MONTHS.get(month.lower()) or int(month)
        minute, second = int(parts["minute"] or 0), int(parts["second"] or 0)
        moment = datetime(year, number, int(day), hour, minute, second)
    except ValueError:
        return None
    if not parts["hour"]:
        return moment.date().isoformat()
    fraction = f".{parts['fraction']}" if parts["fraction"] else ""
    return moment.isoformat() + fraction + _standard_zone(parts["zone"])


def _standard_zone(zone: str) -> str:
    if offset := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    return zone and "Z"
