"""Filling a text in, and judging each of its paragraphs when the results have changed."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from jinja2 import nodes

from jupyter_agent.errors import Quoting
from jupyter_agent.project.reports import EMBED, Shown, Written
from jupyter_agent.rendering.prose import Mark, escaped
from jupyter_agent.reports.filling import literals, syntax
from jupyter_agent.reports.filling.paragraphs import GAP, Paragraph, paragraphs
from jupyter_agent.reports.filling.pieces import Piece, pieces
from jupyter_agent.reports.filling.sandbox import TooMuch
from jupyter_agent.reports.filling.values import Bindings, Step, bind
from jupyter_agent.reports.numbers import Number, check_numbers
from jupyter_agent.wording import counted, listed

LONGEST = 200_000
FOLD = 5
_ITEM = re.compile(r"[ \t]*(?:[-*+]|\d+[.)])[ \t]+")


@dataclass(frozen=True)
class Value:
    """A value at `text[start:end]`, with the file id of its run's log and what it was before."""

    start: int
    end: int
    source: str
    was: str = ""


@dataclass
class Filled:
    """A text as it is shown. It is Markdown but for its values, which stand in it as they are."""

    text: str = ""
    values: list[Value] = field(default_factory=list)

    @property
    def markdown(self) -> str:
        return escaped(self.text, self.marks([], lambda source: ""))

    def numbers(self, check: Callable[[str], list[Number]]) -> list[Number]:
        """Its numbers. Those that are no values are left to `check`."""
        rest, own = list(self.text), []
        for value in self.values:
            start, end = value.start, value.end
            rest[start:end] = GAP * (end - start)
            for each in check_numbers(f"{GAP}{self.text[start:end]}", {}):
                own.append(
                    Number(start + each.start - 1, start + each.end - 1, each.text, value.source)
                )
        return sorted([*own, *check("".join(rest))], key=lambda each: each.start)

    def marks(self, numbers: Iterable[Number], href: Callable[[str], str]) -> list[Mark]:
        """`href` gives the address of a source."""
        taken = {at for each in self.values for at in range(each.start, each.end)}
        numbers = [each for each in numbers if each.start not in taken]
        sources = {each.source for each in self.values} | {each.source for each in numbers}
        hrefs = {each: each and href(each) for each in sources}
        marks = [Mark(each.start, each.end, hrefs[each.source]) for each in numbers]
        marks += (Mark(e.start, e.end, hrefs[e.source], True, e.was) for e in self.values)
        return sorted(marks, key=lambda each: each[:2])


@dataclass
class Judged:
    filled: Filled = field(default_factory=Filled)
    problems: list[Quoting] = field(default_factory=list)  # Why a paragraph could not be filled.
    stale: list[str] = field(default_factory=list)  # The paragraphs withheld for their wording.
    doubts: list[Quoting] = field(default_factory=list)
    rewritten: bool = False

    @property
    def outdated(self) -> bool:
        return bool(self.problems or self.stale)

    @property
    def warnings(self) -> list[Quoting]:
        found = [
            Quoting(
                *(f"A part of the text is withheld, because {e}." for e in (p.text, p.discreet))
            )
            for p in {each.text: each for each in self.problems}.values()
        ]
        if self.stale and not self.rewritten:
            which = f"{counted(len(self.stale), 'part')} of the text"
            found.append(Quoting.of(f"Withheld, as written for other results: {which}."))
        return [*found, *self.doubts]


class Template:
    def __init__(self, text: str, *, unfinished: bool = False) -> None:
        too_long = syntax.Section([], f"it is over {LONGEST:,} characters long")
        fits = len(text) <= LONGEST
        self._sections = syntax.sections(text, unfinished=unfinished) if fits else [too_long]

    @staticmethod
    def is_one(text: str, steps: Iterable[Step]) -> bool:
        """Where nothing was glued, braces are more likely to be LaTeX or code than placeholders."""
        glued = any(step.values for step in steps)
        return syntax.has_tags(text) if glued else syntax.only_marks_fixed(text)

    @property
    def wording(self) -> str:
        """The words of all of its branches."""
        parts: list[str] = []
        for section in self._sections:
            for output in nodes.Template(section.body).find_all(nodes.Output):
                for each in output.nodes:
                    is_text = isinstance(each, nodes.TemplateData)
                    parts += GAP * (not is_text), syntax.own_words(each)
                parts.append(" ")
        return "".join(parts).replace(syntax.FIXED, "")

    def written(
        self,
        groups: Sequence[Sequence[Step]],
        results: literals.Results,
        asked: str = "",
        parameters: Iterable[Any] = (),
    ) -> Written:
        """What to keep of the results that it is written for. `groups` is as for `bind`."""
        bindings, wording = self.bind(groups), self.wording
        shown = {
            each.key: Shown(text=each.text, numbers=[e and e.value for e in each.quantities])
            for paragraph in self._paragraphs(bindings, chain(*groups))
            for each in paragraph.values
        }
        given = literals.parameters_in(wording, parameters)
        found = [e for e in literals.results_in(wording, results, asked) if e not in given]
        return Written(steps=bindings, shown=shown, results=found, parameters=given)

    def bind(self, groups: Sequence[Sequence[Step]]) -> Bindings:
        return bind(self._sections, groups)

    def fill_from(self, groups: Sequence[Sequence[Step]]) -> Judged:
        """With the results that it is written for."""
        return self.fill(Written(steps=self.bind(groups)), chain(*groups))

    def fill(
        self,
        written: Written,
        steps: Iterable[Step],
        *,
        changed: bool = False,
        parameters: Iterable[Any] = (),
        rewritten: Sequence[str] = (),
    ) -> Judged:
        """`changed` says that the results are not those that it was written for.

        `parameters` are today's. `rewritten` has new paragraphs for those that are `stale`.
        """
        judged = Judged(rewritten=bool(rewritten))
        still = literals.parameters_in(self.wording, parameters) if written.parameters else []
        old = [*written.results, *(each for each in written.parameters if each not in still)]
        found, new = self._paragraphs(written.steps, steps), iter(rewritten)
        parts: list[Piece] = []
        for paragraph, following in zip(found, [*found[1:], Paragraph()], strict=True):
            if problems := paragraph.problems:
                judged.problems += problems
                parts.append(Piece(_what_stays(paragraph, following)))
            elif changed and _is_stale(paragraph, old):
                judged.stale.append(paragraph.text.strip())
                parts.append(Piece(_what_stays(paragraph, following, next(new, ""))))
            else:
                doubts = list(_doubts(paragraph, written)) if changed else []
                judged.doubts += (_warning(*each) for each in doubts)
                parts += _marked(paragraph, doubts)
        judged.filled = _joined(parts, written.shown if changed else {})
        return judged

    def _paragraphs(self, bindings: Bindings, steps: Iterable[Step]) -> list[Paragraph]:
        try:
            return paragraphs(pieces(self._sections, bindings, steps))
        except TooMuch:
            problem = Quoting.of("its template takes too long, or makes too much text")
            return [Paragraph([Piece(problem=problem)])]


def _is_stale(paragraph: Paragraph, old: list[str]) -> bool:
    wording = paragraph.wording
    if literals.written_out(wording + "".join(each.says for each in paragraph.pieces), old):
        return True
    if paragraph.fixed or paragraph.values or paragraph.conditions.sources:
        return False
    # A rule, or a figure without a caption, says nothing that could be out of date.
    return any(each.isalnum() for each in re.sub(EMBED, r"\g<caption>", wording))


def _what_stays(paragraph: Paragraph, following: Paragraph, new: str = "") -> str:
    """Of a paragraph that is withheld: its figures and tables, and its place in a list."""
    wording = paragraph.wording
    embeds = (
        each for each in re.finditer(EMBED, wording) if GAP not in each[0].rpartition("](")[2]
    )
    shown = [f"![]({each[0].rpartition('](')[2]}" for each in embeds]
    end = wording[len(wording.rstrip()) :]
    item, inner = _ITEM.match(wording), _ITEM.match(following.wording)
    if kept := "\n\n".join(filter(None, [new, *shown])):
        return kept + end
    if item and inner and len(inner[0]) > len(item[0]) + 1:
        return f"{item[0]}…{end}"
    return "" if item and end.count("\n") < 2 else "\n"


def _doubts(paragraph: Paragraph, written: Written) -> Iterator[tuple[Piece, str, Shown]]:
    """Each value that has changed so much that the words around it may no longer fit."""
    tested = paragraph.conditions.names
    for piece in paragraph.values:
        if not (before := written.shown.get(piece.key)):
            continue
        pairs = zip(piece.quantities, before.numbers, strict=False)
        changes = (
            _change(then, now.value)
            for now, then in pairs
            if now and then is not None and not now.names & tested
        )
        if change := next(filter(None, changes), ""):
            yield piece, change, before


def _change(then: float, now: float) -> str:
    if then == now:
        return ""
    if min(then, now) < 0 < max(then, now):
        return "has changed sign"
    if abs(now) >= FOLD * abs(then):
        return "has grown fivefold or more" if then else "is no longer zero"
    if abs(then) >= FOLD * abs(now):
        return "has shrunk fivefold or more" if now else "has become zero"
    return ""


def _warning(piece: Piece, change: str, before: Shown) -> Quoting:
    assert piece.shows
    names = listed((f"`{name}`" for name in sorted(piece.shows.names)), 3)
    was = f", and was {before.text} when the text was written" if before.text else ""
    return Quoting(
        f"Please check the wording: {names} {change}. It is {piece.text}{was}.",
        f"Please check the wording around {names}.",
    )


def _marked(paragraph: Paragraph, doubts: list[tuple[Piece, str, Shown]]) -> list[Piece]:
    """A note follows the paragraph. In a table, where it would be a new row, it follows a value."""
    if not doubts:
        return paragraph.pieces

    def note(some: list[tuple[Piece, str, Shown]]) -> list[Piece]:
        parts = [Piece(" **(check the wording")]
        for piece, _, before in some:
            now, then = (Piece(text, shows=piece.shows) for text in (piece.text, before.text))
            parts += [Piece(": " if len(parts) == 1 else "; "), now, Piece(" was "), then]
        return [*parts, Piece(")**")] if some else []

    parts = list(paragraph.pieces)
    if paragraph.wording.lstrip().startswith("|"):
        return [e for p in parts for e in (p, *note([d for d in doubts if d[0] is p]))]
    end = ""
    while not parts[-1].is_value and not parts[-1].text.strip():
        end = parts.pop().text + end
    if not parts[-1].is_value:
        last = parts.pop().text
        parts.append(Piece(last.rstrip()))
        end = last[len(last.rstrip()) :] + end
    return [*parts, *note(doubts), Piece(end)]


def _joined(parts: list[Piece], shown: dict[str, Shown]) -> Filled:
    text, values = "", []
    for part in parts:
        if part.shows and part.is_value:
            before = shown.get(part.key)
            was = before.text if before else ""
            values.append(Value(len(text), len(text) + len(part.text), part.shows.sources[0], was))
            text += part.text
        elif part.text.strip() or not (text.endswith("\n\n") or not (text or values)):
            text += part.text
    end = max([len(text.rstrip()), *(each.end for each in values[-1:])])
    return Filled(text[:end], values)
