"""Looking up the numbers of a text in the results that it is based on.

This shows that a number came from a result, and not that it is the right one for its sentence.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

_SCALES = {"k": 3, "thousand": 3, "万": 4, "M": 6, "million": 6, "亿": 8, "bn": 9, "billion": 9}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−", "0123456789-+-")
_DATE = r"\d{4}-\d\d(?:-\d\d)?(?![\d.]\d)|\d\d?:\d\d(?::\d\d)?|\d+(?:\.\d+){2,}"
_CLAIM = re.compile(
    r"(?<![A-Za-z0-9_.])(?<![A-Za-z]-)(?:"
    r"(?P<sign>(?<![\w%)])[-−])?"
    r"(?P<digits>\d{1,3}(?P<gap>[,.'\u00a0\u2009\u202f’])\d{3}(?:(?P=gap)\d{3})*(?:[.,]\d+)?(?!\d)"
    rf"|(?P<date>{_DATE})|\d+(?:[.,]\d+)?|\.\d+)"
    r"(?:(?:[eE]|\s?[×x]\s?10\^?)(?P<power>[-+−⁻⁺]?[0-9⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3}))?"
    r"(?:\s?(?P<percent>[%％]|percent\b|per cent\b)"
    rf"|\s?(?P<scale>[万亿]|(?:{'|'.join(_SCALES)})\b))?)",
    re.ASCII,
)
_NOT_CLAIMS = re.compile(
    r"(?s:```.*?(?:```|\Z))|`[^`\n]+`|\]\([^)\n]*\)|https?://\S+|@\w+:\S+|&#?\w+;"
    r"|^[ \t>]*(?:#+ +)?\**\d{1,3}[.)、]\**(?!\d)"  # A list's marker, or a heading's number.
    r"|(?<![\w/.-])[\w/.-]+\.[A-Za-z]{1,7}\b"  # A file's name.
    r"|\b9[059] ?%(?= (?:CI|confidence|credible))"
    r"|\b(?:Figure|Table|Step) \d\b|\b\d+(?:st|nd|rd|th)\b",
    re.MULTILINE,
)
_PLAIN = re.compile(r"(?<![A-Za-z0-9_.])(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)", re.ASCII)
_GROUPED = re.compile(r"(?<![\d.,])-?\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)", re.ASCII)


@dataclass(frozen=True)
class Number:
    """One number of a text, at `text[start:end]`."""

    start: int
    end: int
    text: str
    source: str | None
    """The label of the first source that holds it; None if none does."""


def check_numbers(text: str, sources: Mapping[str, str], given: str = "") -> list[Number]:
    """Find each number that a Markdown text claims, and which of `sources` has it.

    Rounding, percentages and separators are allowed for. List markers, code, and the numbers of
    `given` (a prompt, say) are not claims.
    """
    prose = _NOT_CLAIMS.sub(lambda match: " " * len(match[0]), text)
    asked = {value for match in _CLAIM.finditer(given) for value, _ in _readings(match)}
    values: dict[str, list[float]] = {}
    numbers = []
    for match in _CLAIM.finditer(prose):
        readings, date = list(_readings(match)), match["date"]
        if any(value in asked for value, _ in readings) or (date and date in given):
            continue
        ranges = [(value - slack, value + slack) for value, slack in readings]
        if re.search(r"[<≤] ?$", prose[max(0, match.start() - 2) : match.start()]):
            # As in p < 0.001, which any smaller value bears out.
            ranges += [(math.ulp(0), value) for value, _ in readings if 0 < value <= 0.1]
        found = None
        for label, source in sources.items():
            if label not in values:
                values[label] = _values(source)
            if (date and date in source) or any(_any_between(values[label], *r) for r in ranges):
                found = label
                break
        numbers.append(Number(match.start(), match.end(), match[0], found))
    return numbers


def stated_values(text: str) -> Iterator[float]:
    """Each value that a number of a Markdown text may stand for."""
    # A result may well be set as code, so only a block of code is left out.
    prose = _NOT_CLAIMS.sub(" ", re.sub(r"(?<!`)`(?!`)", "", text))
    return (value for match in _CLAIM.finditer(prose) for value, _ in _readings(match))


def _readings(match: re.Match[str]) -> Iterator[tuple[float, float]]:
    """Yield each value that a number may stand for, with the error that its rounding allows."""
    if match["date"]:
        return
    digits = match["digits"]
    forms = {digits.replace(",", "."), digits.replace(match["gap"] or "\0", "").replace(",", ".")}
    if match["gap"] == "." and digits.count(".") == 1 and "," not in digits:
        forms = {digits}  # Or 5.076 would be borne out by 5076.
    power = int((match["power"] or "0").translate(_SUPERSCRIPTS)) + _SCALES.get(match["scale"], 0)
    for form in sorted(forms):
        if not re.fullmatch(r"\d*\.?\d+", form) or len(form) > 100:
            continue
        places = -len(form.partition(".")[2])
        if not places:  # The zeros of 5,100 may be rounding, but it keeps two figures.
            places = max(0, min(len(form) - len(form.rstrip("0")), len(form) - 2))
        for shift in (power, power - 2) if match["percent"] else (power,):
            value = float(Decimal(form).scaleb(shift))
            slack = float(Decimal("0.5000001").scaleb(places + shift))
            # "Fell by 3" may come from -3, but -3 may not come from 3.
            yield from ((each, slack) for each in ((-value,) if match["sign"] else (value, -value)))


def _values(source: str) -> list[float]:
    values = set(map(float, _PLAIN.findall(source)))
    values.update(float(each.replace(",", "")) for each in _GROUPED.findall(source))
    return sorted(values)


def _any_between(values: list[float], low: float, high: float) -> bool:
    at = bisect_left(values, low)
    return at < len(values) and values[at] <= high


def unheld(numbers: Iterable[Number]) -> list[str]:
    """Return each number that no source has, once, as it is written."""
    return list(dict.fromkeys(each.text for each in numbers if each.source is None))
