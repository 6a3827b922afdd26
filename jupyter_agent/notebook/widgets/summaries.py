"""A line about each column of a table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from jupyter_agent.notebook.rendering import Block
from jupyter_agent.notebook.rendering.tables import listing_block

BARS = "▁▂▃▄▅▆▇█"
BINS = 10


def summaries_block(
    columns: Sequence[str], types: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> Block:
    lines = []
    for name, kind in zip(columns, types, strict=True):
        values = [row[name] for row in rows if row.get(name) is not None]
        distinct = Counter(map(str, values))
        described = _describe(kind, values, distinct) if values else ""
        lines.append((name, kind, len(rows) - len(values), len(distinct), described))
    return listing_block(("column", "type", "missing", "distinct", "values"), lines)


def _describe(kind: str, values: list[Any], distinct: Counter[str]) -> str:
    if kind in ("date", "datetime"):
        return f"{min(distinct)} to {max(distinct)}"
    if kind == "integer":  # a column with very long ones arrives as text
        values = [int(value) for value in values]
    numbers = [value for value in values if type(value) in (int, float)]
    if kind in ("integer", "number") and numbers:
        low, middle, high = map(_number, (min(numbers), median(numbers), max(numbers)))
        return f"{_histogram(numbers)}  {low} to {high}, median {middle}"
    if len(distinct) == len(values) > 3:
        return "all different"
    common = [f"{_short(text)} ({count:,})" for text, count in distinct.most_common(3)]
    return ", ".join([*common, "…"] if len(distinct) > 3 else common)


def _histogram(numbers: list[float]) -> str:
    # Halved, since the whole span of floats would overflow.
    low, span = min(numbers) / 2, max(numbers) / 2 - min(numbers) / 2
    bins = Counter(min(BINS - 1, int((each / 2 - low) / (span or 1) * BINS)) for each in numbers)
    tallest = max(bins.values())
    return "".join(BARS[-(-bins[each] * (len(BARS) - 1) // tallest)] for each in range(BINS))


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"


def _short(text: str) -> str:
    return text if len(text) <= 16 else text[:15] + "…"
