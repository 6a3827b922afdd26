"""Times as values in a SQLite query.

SQLite compares times as text, letter by letter, and no one spelling fits every column.
"""

import datetime
import re

from jupyter_agent.databases.statements import Statement

_AS_TEXT = (
    "SQLite compares times as text, so rows whose time is written another way may be wrongly kept "
    "or left out. Write `datetime(column) >= datetime(:name)`, with `datetime` on both sides."
)
_IN_UTC = (
    "A time with a zone was converted to UTC. If the column holds local times with no zone, give "
    "the time without one."
)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d")
# These are matched against the SQL around one value, which is written as \0. Others are `?`.
_COMPARISON = r"\s*(?:[<>=!]+|(?:\bnot\s+)?\b(?:between(?:\s*\?\s*and)?|in\s*\([?,\s]*))\s*"
_NEEDS_NO_SPELLING = re.compile(
    r"\b(?:date|time|datetime|julianday|unixepoch)\s*\(\s*\0|\bstrftime\s*\([^()]*,\s*\0"
    r"|\0\s*is\s+(?:not\s+)?null\b"
)
_COLUMN_LEFT_AS_TEXT = re.compile(
    rf"""[\w"`\]]{_COMPARISON}datetime\s*\(\s*\0"""
    rf"""|\bdatetime\s*\(\s*\0[^()]*\){_COMPARISON}[\w."`\[\]]++(?!\s*\()"""
)
_RIGHT_FOR_A_DAY = re.compile(
    rf"(?:>=|<)\s*\0|\0\s*(?:<=|>(?!=))|\bdate\s*\([^()]*\){_COMPARISON}\0"
    rf"|\0{_COMPARISON}date\s*\("
)
# Only this many earlier values are looked past, so that a long list stays quick.
_NEARBY = 100


def as_text(value: datetime.datetime) -> str:
    """Write a time as SQLite's `datetime` does, and a midnight as its day.

    A day sorts before every spelling of its times, so `>=` and `<` are right for any of them.
    """
    if value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return str(value).removesuffix(" 00:00:00")


def time_cautions(statement: Statement) -> list[str]:
    """Return a warning for each way in which the query's times may select the wrong rows."""
    found = set()
    for at, number in enumerate(statement.numbers, 1):
        value = statement.values[number - 1]
        if isinstance(value, datetime.datetime):
            if value.tzinfo:
                found.add(_IN_UTC)
            is_day = " " not in as_text(value)
        elif isinstance(value, str) and _TIME.match(value):
            is_day = False
        else:
            continue
        before = "?".join(statement.pieces[max(at - _NEARBY, 0) : at])
        sql = f"{before}\0{statement.pieces[at]}".lower()
        is_parsed = _NEEDS_NO_SPELLING.search(sql) and not _COLUMN_LEFT_AS_TEXT.search(sql)
        if not (is_parsed or (is_day and _RIGHT_FOR_A_DAY.search(sql))):
            found.add(_AS_TEXT)
    return sorted(found)
