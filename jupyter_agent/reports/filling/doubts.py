"""Values that have changed so much that the words around them may no longer fit."""

from dataclasses import dataclass

from jupyter_agent.errors import Quoting
from jupyter_agent.project.reports import Written
from jupyter_agent.reports.filling.paragraphs import Paragraph
from jupyter_agent.reports.filling.pieces import Basis, Piece
from jupyter_agent.wording import listed

LARGE_FACTOR = 5
# A recorded value is shown as data too, but has no run to link to.
_RECORDED = Basis(sources=("",))


@dataclass(frozen=True)
class Doubt:
    piece: Piece
    names: frozenset[str]
    change: str
    was: str  # Empty if the value itself was not kept.

    @property
    def warning(self) -> Quoting:
        names = listed((f"`{name}`" for name in sorted(self.names)), 3)
        row = f" of {self.piece.row}" if self.piece.row else ""
        was = f", and was {self.was} when the text was written" if self.was else ""
        return Quoting(
            f"Please check the wording: {names}{row} {self.change}. It is {self.piece.text}{was}.",
            f"Please check the wording around {names}.",
        )


def doubts_in(paragraph: Paragraph, written: Written) -> list[Doubt]:
    """Find the values that changed greatly.

    A value that a condition tests is skipped, since the text has wording for each case.
    """
    tested, found = paragraph.conditions.names, []
    for piece in paragraph.values:
        before = written.shown.get(piece.key)
        for term, now in piece.quantities.items():
            if not before or term not in before.numbers or now.names & tested:
                continue
            if change := _change(before.numbers[term], now.value):
                found.append(Doubt(piece, now.names, change, before.text))
                break
    return found


def marked(paragraph: Paragraph, doubts: list[Doubt]) -> list[Piece]:
    """Return the paragraph's pieces with a note about the doubts at the end.

    In a table that would make a new row, so there each note follows its value.
    """
    parts = list(paragraph.pieces)
    if not doubts:
        return parts
    if paragraph.wording.lstrip().startswith("|"):
        notes = {id(each.piece): _note([each], again=False) for each in doubts}
        return [each for part in parts for each in (part, *notes.get(id(part), ()))]
    end = ""
    while not parts[-1].is_value and not parts[-1].text.strip():
        end = parts.pop().text + end
    if not parts[-1].is_value:
        last = parts.pop().text
        parts.append(Piece(last.rstrip()))
        end = last[len(last.rstrip()) :] + end
    return [*parts, *_note(doubts, again=True), Piece(end)]


def _note(doubts: list[Doubt], *, again: bool) -> list[Piece]:
    """Return the "check the wording" note. `again` repeats each value before its old one."""
    parts: list[Piece] = []
    for doubt in (each for each in doubts if each.was):
        parts.append(Piece("; " if parts else ": "))
        if again:
            parts += Piece(doubt.piece.text, shows=doubt.piece.shows), Piece(" ")
        parts += Piece("was "), Piece(doubt.was, shows=_RECORDED)
    return [Piece(" **(check the wording"), *parts, Piece(")**")]


def _change(then: float, now: float) -> str:
    if then == now:
        return ""
    if min(then, now) < 0 < max(then, now):
        return "has changed sign"
    if abs(now) >= LARGE_FACTOR * abs(then):
        return "has grown fivefold or more" if then else "is no longer zero"
    if abs(then) >= LARGE_FACTOR * abs(now):
        return "has shrunk fivefold or more" if now else "has become zero"
    return ""
