"""Which columns are expected to be new each time: ids, dates and free text."""

import re

import numpy as np

from jupyter_agent.checks.table import MOST_DISTINCT, Column

MIN_LABEL_ROWS = 3  # A label on fewer rows could point at one person, so it is never kept.
MOST_LABELS = 50
LONGEST_LABEL = 60
_IDS = {"id", "no", "nr", "num", "number", "code", "key", "ref", "sku", "uuid", "zip"}
_CALENDAR = {"year", "quarter", "month", "week", "day", "hour", "period", "date", "season"}
_PLACES = {"store", "shop", "branch", "outlet", "site", "plant", "warehouse", "depot", "office"}
DATE = re.compile(
    r"(?<!\d)(19|20)\d\d(\d\d){0,2}(?!\d)|\d[-/.:]\d\d?[-/.:]\d|^(q|h|w|wk|week|fy|p)\W?\d\d?$"
    r"|^\d*\W*(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)[\W\d]*$",
    re.IGNORECASE,
)


def is_named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in _IDS or words[0] == "id")


def is_named_as_place(name: str) -> bool:
    """Whether its labels are such as stores, each of which should report every time."""
    words = [word for word in _words(name) if word not in {*_IDS, "name"}]
    return bool(words) and words[-1] in _PLACES


def is_id(column: Column) -> bool:
    """Return whether a column is an id, by its name or because it numbers the rows."""
    if column.kind == "text":
        return is_named_as_id(column.name)
    if not column.is_whole:
        return False
    numbers = column.numbers[:10_000].astype(float)
    distinct = len(np.unique(numbers))
    orderly = distinct == len(numbers) or bool(np.all(numbers[1:] >= numbers[:-1]))
    dense = distinct >= MIN_LABEL_ROWS and np.ptp(numbers) < 2 * distinct
    rising = distinct >= 1000 and bool(np.all(numbers[1:] > numbers[:-1]))  # even if with gaps
    return is_named_as_id(column.name) or bool(orderly and dense) or rising


def holds_codes(column: Column) -> bool:
    """Whether its values name things. Other numbers, such as prices, are amounts."""
    return column.kind != "number" or is_named_as_id(column.name) or is_named_as_place(column.name)


def is_calendar(column: Column) -> bool:
    """Return whether a column holds times, as `2025-03`, `March` and a `week` of 12 do."""
    words = _words(column.name)
    if column.kind == "number":
        # `sales_per_day` and `day_rate` are measurements.
        named = not _CALENDAR.isdisjoint(words[-1:]) and "per" not in words
        return named and column.is_whole and not np.any(column.numbers > 366)
    if column.kind == "text" and not is_named_as_place(column.name):  # `W01` may be a warehouse.
        # A `day` may well hold the days of the week, which are the same every month.
        named = not _CALENDAR.isdisjoint(words[-2:]) and "day" not in words
        return named or all(map(DATE.search, list(column.labels)[:MOST_LABELS]))
    return column.kind == "date"


def is_free_text(column: Column) -> bool:
    labels = list(column.labels)[:MOST_LABELS] if column.kind == "text" else []
    return sum(len(label) > LONGEST_LABEL for label in labels) > len(labels) / 4


def is_category(column: Column) -> bool:
    if column.kind == "number":
        if not column.is_whole or len(np.unique(column.numbers[:10_000])) > MOST_LABELS:
            return False
        # A count has rare values at its extremes, while codes such as shop numbers have none.
        rare = max(MIN_LABEL_ROWS, column.filled // (4 * max(column.distinct, 1)))
        if not holds_codes(column) and column.rows_on_fewer_than(rare):
            return False
    elif column.kind not in ("text", "boolean") or column.distinct > MOST_DISTINCT:
        return False
    repeats = column.rows_on_fewer_than(MIN_LABEL_ROWS) < column.filled / 2
    return repeats and bool(column.labels) and not (is_calendar(column) or is_free_text(column))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
