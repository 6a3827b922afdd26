"""A template's output, cut into the paragraphs, headings and list items that are judged alone."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt

from jupyter_agent.errors import Quoting
from jupyter_agent.reports.filling.filled import GAP
from jupyter_agent.reports.filling.pieces import Basis, Piece
from jupyter_agent.reports.filling.syntax import FIXED

_BLANK = re.compile(r"\s+")
_STARTS = {
    *("code_block", "fence", "heading_open", "hr"),
    *("list_item_open", "paragraph_open", "table_open"),
}


@dataclass
class Paragraph:
    """A paragraph, heading or list item, with the blank lines after it."""

    pieces: list[Piece] = field(default_factory=list)
    fixed: bool = False

    @property
    def wording(self) -> str:
        """Its own words, with a gap for each value."""
        return "".join(map(_wording, self.pieces))

    @property
    def text(self) -> str:
        return "".join(each.text if each.problem is None else "…" for each in self.pieces)

    @property
    def values(self) -> list[Piece]:
        return [each for each in self.pieces if each.is_value]

    @property
    def problems(self) -> list[Quoting]:
        return [each.problem for each in self.pieces if each.problem]

    @property
    def conditions(self) -> Basis:
        found = Basis()
        for each in self.pieces:
            if not _wording(each).isspace():
                found |= each.under
        return found


def paragraphs(pieces: Iterable[Piece]) -> list[Paragraph]:
    parts = [
        replace(piece, text=text) if text != piece.text else piece
        for piece in pieces
        for text in ([piece.text] if piece.is_value else _lines(piece.text))
    ]
    wordings = [_wording(each).replace(FIXED, "") for each in parts]
    whole = "".join(wordings)
    lines = whole.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    tokens = (each for each in _parser().parse(whole) if each.type in _STARTS)
    starts = sorted({0, *(offsets[each.map[0]] for each in tokens if each.map)})
    found = [Paragraph() for _ in starts]
    for part, at in zip(parts, accumulate(map(len, wordings), initial=0), strict=False):
        paragraph = found[bisect_right(starts, at) - 1]
        if part.text == FIXED and not part.is_value:
            _mark_fixed(found, starts, whole, at)
        # A condition that gave nothing, on a line of its own, belongs to no paragraph.
        elif _wording(part) or lines[bisect_right(offsets, at) - 1].strip():
            paragraph.pieces.append(part)
    return found


def _mark_fixed(found: list[Paragraph], starts: list[int], whole: str, at: int) -> None:
    """Apply a `{# fixed #}` mark, if it is before a paragraph's first word or stands alone."""
    if (blank := _BLANK.match(whole, at)) and whole.endswith("\n\n" if at > 1 else "", 0, at):
        at = blank.end()
    index = bisect_right(starts, at) - 1
    if not any(each.isalpha() for each in whole[starts[index] : at]):
        found[index].fixed = True


def _lines(text: str) -> list[str]:
    return re.findall(f"{FIXED}|[^\n{FIXED}]*\n|[^\n{FIXED}]+", text.replace("\r", " ")) or [""]


def _wording(piece: Piece) -> str:
    return GAP if piece.is_value or piece.problem else piece.text


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
