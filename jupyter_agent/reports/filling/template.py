"""Filling a text in, and judging each of its paragraphs when the results have changed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from jinja2 import nodes

from jupyter_agent.errors import Quoting
from jupyter_agent.project.reports import EMBED, Shown, Written
from jupyter_agent.reports.filling import literals, syntax
from jupyter_agent.reports.filling.doubts import doubts_in, marked
from jupyter_agent.reports.filling.filled import GAP, Filled, Value
from jupyter_agent.reports.filling.paragraphs import Paragraph, paragraphs
from jupyter_agent.reports.filling.pieces import Piece, pieces
from jupyter_agent.reports.filling.sandbox import TooMuch
from jupyter_agent.reports.filling.values import Bindings, Step, bind
from jupyter_agent.wording import counted

LONGEST = 200_000
MOST_DOUBTS = 5
_ITEM = re.compile(r"[ \t]*(?:[-*+]|\d+[.)])[ \t]+")


@dataclass
class Judged:
    """A filled text, with what was withheld from it and what is in doubt."""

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
        wording = "A part of the text is withheld, because {}."
        problems = {each.text: each for each in self.problems}.values()
        found = [
            Quoting(wording.format(each.text), wording.format(each.discreet)) for each in problems
        ]
        if (count := len(self.stale)) and not self.rewritten:
            parts = f"{count:,} parts of the text are" if count > 1 else "A part of the text is"
            were = "they were" if count > 1 else "it was"
            found.append(Quoting.of(f"{parts} withheld, because {were} written for other results."))
        doubts = list({each.text: each for each in self.doubts}.values())
        if rest := doubts[MOST_DOUBTS:]:
            more = f"Please check the wording around {counted(len(rest), 'more value')}."
            doubts[MOST_DOUBTS:] = [Quoting.of(more)]
        return [*found, *doubts]


class Template:
    def __init__(self, text: str, *, unfinished: bool = False) -> None:
        too_long = syntax.Section([], f"it is over {LONGEST:,} characters long")
        fits = len(text) <= LONGEST
        self._sections = syntax.sections(text, unfinished=unfinished) if fits else [too_long]

    @staticmethod
    def is_one(text: str, steps: Iterable[Step]) -> bool:
        """Whether a text is a template. If nothing was glued, braces are probably LaTeX or code."""
        glued = any(step.values for step in steps)
        return syntax.has_tags(text) if glued else syntax.only_marks_fixed(text)

    @property
    def wording(self) -> str:
        """The template's literal text, from all of its branches."""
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
        """Return a record of the results that the template is written for, to compare later.

        `groups` is as for `bind`.
        """
        bindings, wording = self.bind(groups), self.wording
        shown = {
            each.key: Shown(
                text=each.text, numbers={name: e.value for name, e in each.quantities.items()}
            )
            for paragraph in self._paragraphs(bindings, chain(*groups))
            for each in paragraph.values
        }
        given = literals.parameters_in(wording, parameters)
        found = [e for e in literals.results_in(wording, results, asked) if e not in given]
        return Written(steps=bindings, shown=shown, results=found, parameters=given)

    def bind(self, groups: Sequence[Sequence[Step]]) -> Bindings:
        return bind(self._sections, groups)

    def fill_from(self, groups: Sequence[Sequence[Step]]) -> Judged:
        """Fill the template with the results that it was written for."""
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
        """Fill the template, withholding the paragraphs that no longer hold.

        `changed` says that the results differ from those that it was written for. `parameters` are
        today's. `rewritten` has new paragraphs for those that are `stale`.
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
                doubts = doubts_in(paragraph, written) if changed else []
                judged.doubts += (each.warning for each in doubts)
                parts += marked(paragraph, doubts)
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
    """Return what remains of a withheld paragraph: its figures, tables and list marker."""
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
