"""Finding the results that a text writes out, and that would stay as they are on new data."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.reports.numbers import check_numbers

LONGEST_LABEL = 80
# A text that names a month is about that month, whether or not a result spells it out.
MONTHS = re.compile(
    r"(?<![A-Za-z])(?:January|February|March|April|May|June|July|August|September|October"
    r"|November|December|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)(?![A-Za-z])"
)
# These are not taken for labels, since tables use them for summary rows and prose needs them too.
_COMMON = {
    *("all", "average", "count", "false", "max", "mean", "median", "min", "missing", "no", "none"),
    *("other", "std", "sum", "total", "true", "unknown", "value", "yes"),
}
_TARGET = re.compile(r"\]\([^)\n]*\)")


@dataclass
class Results:
    """What some runs gave."""

    texts: Mapping[str, str] = field(default_factory=dict)  # Where numbers are looked up.
    labels: Iterable[str] = ()  # The words in their tables.
    values: Iterable[Mapping[str, Any]] = ()  # What each glued.


def results_in(wording: str, results: Results, asked: str = "") -> list[str]:
    """Return the numbers and labels of these results that a text has, unless they were `asked`."""
    prose = _prose(wording)
    numbers = check_numbers(prose, results.texts, asked)
    names = {name.replace("_", " ").casefold() for each in results.values for name in each}
    labels = {
        label
        for label in results.labels
        if _has_word(prose, label)
        and label.casefold() not in names | _COMMON
        and not _has_word(asked, label)
    }
    # A glued text counts even if it was asked, as in "Which sold more, North or South?"
    glued = (form for each in texts_in(list(results.values)) for form in _with_plurals(each))
    labels.update(each for each in glued if _has_word(prose, each))
    found = [each.text for each in numbers if each.source is not None]
    return list(dict.fromkeys([*found, *sorted(labels), *MONTHS.findall(prose)]))


def parameters_in(wording: str, parameters: Iterable[Any]) -> list[str]:
    """Return the values of these parameters that a text has, as the text writes them."""
    prose, given = _prose(wording), list(parameters)
    names = [each.rpartition("/")[2] for each in texts_in(given)]
    numbers = check_numbers(prose, {"": str(given)})
    months = (each for each in MONTHS.findall(prose) if _has_word(" ".join(names), each))
    found = [each.text for each in numbers if each.source is not None]
    return list(
        dict.fromkeys([*found, *(each for each in names if _has_word(prose, each)), *months])
    )


def numbers_in(wording: str) -> list[str]:
    return [each.text for each in check_numbers(_prose(wording), {})]


def written_out(wording: str, literals: Iterable[str]) -> list[str]:
    """Return those of the literals that appear in a text."""
    prose, numbers = _prose(wording), numbers_in(wording)
    return [each for each in literals if each in numbers or _has_word(prose, each)]


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(each)


def _with_plurals(label: str) -> list[str]:
    if len(label) < 4:
        return [label]
    return [label, f"{label}s", f"{label}es", f"{label.removesuffix('y')}ies"]


def _prose(wording: str) -> str:
    """Return the text without link targets and backticks. A result in a code span still counts."""
    return _TARGET.sub("] ", wording).replace("`", " ")


def _has_word(text: str, label: str) -> bool:
    """Whether the text has the label as a whole word. Case matters only for one like `US`."""
    if len(label) > LONGEST_LABEL or not any(each.isalpha() for each in label):
        return False
    if len(label) > 2:
        text, label = text.casefold(), label.casefold()
    # Chinese and Japanese put no space between words.
    letter = "[0-9A-Za-z\u00c0-\u052f]"
    return label in text and bool(re.search(f"(?<!{letter}){re.escape(label)}(?!{letter})", text))
