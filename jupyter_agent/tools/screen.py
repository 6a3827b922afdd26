"""A notebook's cells as the model is told of them, and which of them it has seen whole."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from jupyter_agent.errors import UserError
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.wording import clip, without_colours

CellType = Literal["code", "markdown", "raw"]
IMAGES = ("image/png", "image/jpeg")
_PROMPT = re.compile(r"^\s*%%?agent\b", re.MULTILINE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LIBRARY_LINES = re.compile(r"^(File .*/site-packages/.*\n)(?:[- >]+\d+.*\n)+", re.MULTILINE)
_SHORT = 8


@dataclass(frozen=True)
class ScreenCell:
    id: str
    source: str
    type: CellType = "code"
    count: int | None = None  # This is its execution count.
    queued: bool = False
    edited: bool = False  # Its source has changed since its outputs were made.
    outputs: list[dict[str, Any]] = field(default_factory=list)  # as nbformat has them

    @property
    def is_prompt(self) -> bool:
        return self.type == "code" and bool(_PROMPT.match(self.source))

    @property
    def error(self) -> dict[str, Any] | None:
        return next((each for each in self.outputs if each["output_type"] == "error"), None)

    @property
    def status(self) -> str:
        if self.queued:
            return "waiting to run"
        if self.edited:
            return "edited since it ran"
        if self.error:
            return "failed"
        return "not run" if self.type == "code" and self.count is None else ""

    def traceback(self, checkpoint: Checkpoint, longest: int) -> str:
        error = self.error or {}
        last = f"{error['ename']}: {error['evalue']}"
        text = without_colours("\n".join(error["traceback"])).strip().lstrip("-\n") or last
        # A library's own lines would crowd out those of the cell.
        text = _LIBRARY_LINES.sub(r"\1", text)
        # Redact before cutting, since half of a credential would not be recognized.
        return clip(checkpoint.data(text, instead=error["ename"]), longest)

    def printed(self) -> str:
        """Return the text of the cell's outputs, without its error."""
        return "\n".join(text for text in map(_text, self.outputs) if text)

    def images(self) -> Iterator[str]:
        """Yield the cell's images in base64. An image that the page did not send is ""."""
        for data in (output.get("data", {}) for output in self.outputs):
            yield from [data[kind] for kind in IMAGES if kind in data][:1]


@dataclass(frozen=True)
class Screen:
    cells: list[ScreenCell]
    asker: str = ""  # the id of the cell that is running
    # If no page reports the cells, this is false. The cells are then those that the kernel ran, and
    # cannot be edited.
    live: bool = False
    closed: bool = False  # A page reported the cells earlier, and has since closed.

    def find(self, name: str) -> ScreenCell:
        """Return the cell that has this id, or whose long id starts with it."""
        found = [cell for cell in self.cells if cell.id == name] or [
            cell for cell in self.cells if len(name) >= _SHORT and cell.id.startswith(name)
        ]
        if len(found) != 1:
            raise UserError(
                f"The notebook has {'more than one' if found else 'no'} cell `{name}`.",
                hint="read_cells with no arguments lists the ids.",
            )
        return found[0]

    def names(self) -> dict[str, str]:
        """Map each id to the name that the model sees. JupyterLab's long ids are shortened."""
        short = {c.id: c.id[:_SHORT] if _UUID.fullmatch(c.id) else c.id for c in self.cells}
        return short if len(set(short.values())) == len(short) else {each: each for each in short}

    def nearest_first(self) -> list[ScreenCell]:
        """Return the cells above the running one, nearest first, and then those below it."""
        ids = [cell.id for cell in self.cells]
        place = ids.index(self.asker) if self.asker in ids else len(ids)
        return [*reversed(self.cells[:place]), *self.cells[place + 1 :]]


class SeenCells(defaultdict[str, dict[str, str]]):
    """The source of each cell as the model last saw it in full, by conversation and cell id."""

    def __init__(self) -> None:
        super().__init__(dict)


def _text(output: dict[str, Any]) -> str:
    if output["output_type"] in ("stream", "error"):
        return without_colours(output.get("text", "")).rstrip("\n")
    data = output["data"]
    if any(kind in data for kind in IMAGES):
        return "[a figure]"
    text = data.get("text/markdown") or data.get("text/plain")
    return str(text or ("" if "text/plain" in data else f"[{', '.join(data)}]"))
