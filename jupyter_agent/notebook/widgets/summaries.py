"""A line about each column of a table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from markupsafe import Markup

from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering.block import plain
from jupyter_agent.wording import shortened

BINS = 12
_TABLE = Markup(
    '<div class="ja-scroll"><table class="ja-table"><thead><tr><th>column</th><th>type</th>'
    '<th class="ja-number">missing</th><th class="ja-number">distinct</th><th>values</th>'
    "</tr></thead><tbody>{}</tbody></table></div>"
)
_ROW = Markup(
    '<tr><td>{}</td><td>{}</td><td class="ja-number">{:,}</td><td class="ja-number">{:,}</td>'
    "<td>{}</td></tr>"
)


def summaries(
    columns: Sequence[str], types: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> Markup:
    lines = []
    for name, kind in zip(columns, types, strict=True):
        values = [row[name] for row in rows if row.get(name) is not None]
        distinct = Counter(map(str, values))
        described = _describe(kind, values, distinct) if values else ""
        missing = len(rows) - len(values)
        lines.append(_ROW.format(_short(name, 40), kind, missing, len(distinct), described))
    return _TABLE.format(Markup().join(lines))


def _describe(kind: str, values: list[Any], distinct: Counter[str]) -> str:
    if kind in ("date", "datetime"):
        return f"{min(distinct)} to {max(distinct)}"
    if kind == "integer":  # A column with very long integers arrives as text.
        values = [int(value) for value in values]
    numbers = [value for value in values if type(value) in (int, float)]
    if kind in ("integer", "number") and numbers:
        low, middle, high = map(_number, (min(numbers), median(numbers), max(numbers)))
        return _histogram(numbers) + f"{low} to {high}, median {middle}"
    if len(distinct) == len(values) > 3:
        return "all different"
    common = [f"{_short(text, 20)} ({count:,})" for text, count in distinct.most_common(3)]
    return ", ".join([*common, "…"] if len(distinct) > 3 else common)


def _histogram(numbers: list[float]) -> Markup:
    # The values are halved, since the span between two huge floats could overflow.
    low, span = min(numbers) / 2, max(numbers) / 2 - min(numbers) / 2
    bins = Counter(min(BINS - 1, int((each / 2 - low) / (span or 1) * BINS)) for each in numbers)
    tallest = max(bins.values())
    heights = (bins[each] and max(8, 100 * bins[each] // tallest) for each in range(BINS))
    bars = Markup().join(Markup('<i style="height:{}%"></i>').format(each) for each in heights)
    return Markup('<span class="ja-w-bars" aria-hidden="true">{}</span>').format(bars)


def _number(value: float) -> str:
    if isinstance(value, int) or 1e5 <= abs(value) < 1e15:
        return str(round(value))
    return f"{value:.6g}"


def _short(text: str, longest: int) -> str:
    return plain(shortened(" ".join(redact(text).split()), longest))
