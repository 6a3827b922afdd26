"""A text once it is filled. Stored turns hold these, so this module needs no Jinja."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jupyter_agent.reports.numbers import Number, check_numbers

if TYPE_CHECKING:
    from jupyter_agent.rendering.prose import Mark

GAP = "\ufffc"  # It stands in for a value, which must not affect how the text is parsed.


@dataclass(frozen=True)
class Value:
    """A value at `text[start:end]`. `source` is its run's log, and `was` its earlier text."""

    start: int
    end: int
    source: str
    was: str = ""


@dataclass
class Filled:
    """A filled text. It is Markdown, except that its values are not escaped."""

    text: str = ""
    values: list[Value] = field(default_factory=list)

    @property
    def markdown(self) -> str:
        from jupyter_agent.rendering.prose import escaped

        return escaped(self.text, self.marks([], lambda source: ""))

    def numbers(self, check: Callable[[str], list[Number]]) -> list[Number]:
        """Return the text's numbers.

        Those that are not filled-in values are looked up by `check`.
        """
        rest, in_values = list(self.text), []
        for value in self.values:
            start, end = value.start, value.end
            rest[start:end] = GAP * (end - start)
            for each in check_numbers(f"{GAP}{self.text[start:end]}", {}):
                in_values.append(
                    Number(start + each.start - 1, start + each.end - 1, each.text, value.source)
                )
        return sorted([*in_values, *check("".join(rest))], key=lambda each: each.start)

    def marks(self, numbers: Iterable[Number], href: Callable[[str], str]) -> "list[Mark]":
        """Return the marks for rendering the text. `href` gives the address of a source."""
        from jupyter_agent.rendering.prose import Mark

        taken = {at for each in self.values for at in range(each.start, each.end)}
        numbers = [each for each in numbers if each.start not in taken]
        sources = {each.source for each in self.values} | {each.source for each in numbers}
        hrefs = {each: each and href(each) for each in sources}
        marks = [Mark(each.start, each.end, hrefs[each.source]) for each in numbers]
        marks += (Mark(e.start, e.end, hrefs[e.source], True, e.was) for e in self.values)
        return sorted(marks, key=lambda each: each[:2])
