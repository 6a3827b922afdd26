"""What a script tells through its log: its warnings, what it showed, and where it stopped."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from jupyter_agent.errors import Quoting
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.logs import read_log
from jupyter_agent.runs.records import RUN_ID, Run
from jupyter_agent.runs.runtimes.entry import LOG_IS_CUT

MOST_WARNINGS = 20
LONGEST_MESSAGE = 600
# This is a script warning's data-free wording. It also identifies such warnings in a record.
SCRIPT_WARNED = "The script gave a warning, whose words may hold data."

_PIECE = 2**20
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "Disc quota exceeded")
_WARNING = re.compile(
    r"^WARNING:(?:root:)?(?P<line>.*)\n"
    # Without our starters, a warning has Python's own format, which quotes the source line.
    rf"|^.*/(?:{RUN_ID.pattern}|ipykernel_\d+)/\S+\.py:\d+: \w+: (?P<python>.*)\n +.*\bwarn\(",
    re.MULTILINE,
)
_SHOWN = re.compile(r"\[output/([^\n]{1,300})\]\n((?:\| .*\n)*)")
# A figure that was shown gets another name when the script writes over its file.
_MOVED = re.compile(r"(figure-\d+\.\w+) was output/(.+)")
_STOPPED = re.compile(r"^Stopped at line (\d+): (\w+): ?", re.MULTILINE)


@dataclass(frozen=True)
class Shown:
    """The place in a log where a cell showed something."""

    path: str  # within output/
    text: str  # what stands for it in the log

    def __str__(self) -> str:
        return self.text.rstrip() or f"[output/{self.path}]"


@dataclass(frozen=True)
class Scan:
    """What a whole log tells."""

    warnings: list[tuple[str, str]]  # in both wordings
    shown: list[str]  # the outputs, in order
    no_room: bool  # whether a write failed on a full disk


def scan(project: ProjectFolder, run: Run) -> Scan:
    warnings: dict[str, None] = {}
    shown: dict[str, None] = {}
    no_room = is_cut = False
    for text in _pieces(project, run):
        no_room = no_room or any(words in text for words in _NO_ROOM)
        is_cut = is_cut or f"\n[{LOG_IS_CUT}]\n" in text
        if len(warnings) <= MOST_WARNINGS and ("WARNING:" in text or "warn(" in text):
            said = (
                (each["line"] or each["python"] or "").strip() for each in _WARNING.finditer(text)
            )
            warnings |= {_short(each): None for each in said if each}
        for each in _SHOWN.finditer(text):
            if not (moved := _MOVED.fullmatch(each[1])):
                shown[each[1]] = None
            elif moved[1] not in shown:  # Pieces overlap, so a line may be met twice.
                shown = {moved[1] if name == moved[2] else name: None for name in shown}
    kept = list(warnings)[:MOST_WARNINGS]
    if len(warnings) > MOST_WARNINGS:
        kept.append("The script gave more warnings than these. Its log has them all.")
    cut = [(LOG_IS_CUT, LOG_IS_CUT)] if is_cut else []
    return Scan([*((text, SCRIPT_WARNED) for text in kept), *cut], list(shown), no_room)


def script_warnings(run: Run) -> list[Quoting]:
    """The script's own warnings, without those about its inputs. `run.warnings` has both."""
    return [Quoting(text, discreet) for text, discreet in run.warnings if discreet == SCRIPT_WARNED]


def split(log: str) -> Iterator[str | Shown]:
    """A log's printed text and what was shown between it, without the line that ends a failure."""
    if stops := list(_STOPPED.finditer(log)):
        log = log[: stops[-1].start()]
    end = 0
    pieces: list[str | Shown] = []
    for match in _SHOWN.finditer(log):
        pieces.append(log[end : match.start()])
        if moved := _MOVED.fullmatch(match[1]):
            old, new = Shown(moved[2], ""), Shown(moved[1], "")
            pieces = [new if each == old else each for each in pieces]
        else:
            pieces.append(Shown(match[1], re.sub(r"(?m)^\| ", "", match[2])))
        end = match.end()
    yield from pieces
    yield log[end:]


def stopped_at(log: str) -> Quoting | None:
    """The line and the exception at which a starter says that the script stopped."""
    if not (stops := list(_STOPPED.finditer(log))):
        return None
    place = f"line {stops[-1][1]}: {stops[-1][2]}"
    message = _short(log[stops[-1].end() :])
    said = f"{place}: {message}" if message else place
    return Quoting(said if said.endswith((".", "?", "…")) else f"{said}.", f"{place}.")


def _short(text: str) -> str:
    """Shorten text to one line. It cuts between words, as half a credential escapes redaction."""
    return textwrap.shorten(text[: 10 * LONGEST_MESSAGE], LONGEST_MESSAGE, placeholder="…")


def _pieces(project: ProjectFolder, run: Run) -> Iterator[str]:
    """Yield the log in overlapping pieces, so that no match is cut in two."""
    offset, carried = 0, ""
    while (piece := read_log(project, run, offset, _PIECE))[1] > offset:
        text, offset = carried + piece[0], piece[1]
        yield text
        carried = text[-8192:].partition("\n")[2] if len(text) > 8192 else text
    yield f"{carried}\n"
