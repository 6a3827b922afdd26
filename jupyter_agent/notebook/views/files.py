"""Files: a table's preview, a figure, Markdown and text."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import redact
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.remedies import remedy_lines_block
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.documents import as_markdown
from jupyter_agent.rendering.parts import (
    data_address,
    figure_block,
    heading_block,
    quiet_block,
    warning_block,
)
from jupyter_agent.rendering.prose import prose_block
from jupyter_agent.rendering.tables import dialect_line, sheet_block
from jupyter_agent.reports.contents import FIGURES
from jupyter_agent.reports.filling.filled import Filled
from jupyter_agent.reports.numbers import Number, unheld
from jupyter_agent.tools.calls import Result
from jupyter_agent.wording import size

# What is shown is saved in the notebook, which must stay quick to open.
LARGEST_FIGURE = 4 * 10**6
LARGEST_EMBEDDED = 12 * 10**6
LONGEST_DOCUMENT = 200_000
MOST_SHEETS = 8


def show_table(cell: Cell, result: Result, arguments: Mapping[str, Any]) -> None:
    """Show the result of `read_file_by_id`."""
    link = cell.link(result["file_path"], result["file_id"])
    blocks = [heading_block(link, result["format"], size(result["size"]))]
    for sheet in result["sheets"][:MOST_SHEETS]:
        if len(result["sheets"]) > 1:
            blocks.append(heading_block(sheet["name"]))
        blocks.append(sheet_block(sheet, dialect_line(sheet["dialect"])))
        if "remedies" in sheet:
            name = sheet["name"] if len(result["sheets"]) > 1 or arguments.get("sheet") else ""
            options = arguments.get("options") or {}
            blocks.append(remedy_lines_block(result["file_id"], name, options, sheet["remedies"]))
    if rest := [sheet["name"] for sheet in result["sheets"][MOST_SHEETS:]]:
        blocks.append(quiet_block(f"More sheets: {', '.join(rest)}"))
    if cell.at_frontend:
        from jupyter_agent.notebook.widgets.preview import live_preview

        cell.output.slot().show(live_preview(cell.context(), result, Block.join(blocks), arguments))
    else:
        cell.output.add(*blocks)


def figure_from_file(real: Path) -> Block | None:
    """Return an image file as a block, or None if it is too large or a browser cannot show it."""
    media_type = FIGURES.get(real.suffix.lower())
    if media_type and (content := _read_image(real)):
        return figure_block(real.name, media_type, content)
    return None


def document_block(cell: Cell, real: Path, embedded: set[Path] | None = None) -> Block:
    """Render a Markdown file with its figures, and add their real paths to `embedded`."""
    with real.open(encoding="utf-8-sig", errors="replace") as file:
        text = redact(file.read(LONGEST_DOCUMENT + 10_000))
    embedded = set() if embedded is None else embedded
    bytes_left = LARGEST_EMBEDDED

    def embed(target: str) -> str:
        nonlocal bytes_left
        path = _readable(cell, real.parent, target)
        if path is None or path.suffix.lower() not in FIGURES or bytes_left <= 0:
            return ""
        if not (content := _read_image(path)):
            return ""
        bytes_left -= len(content)
        embedded.add(path)
        return data_address(FIGURES[path.suffix.lower()], content)

    block = prose_block(
        as_markdown(text[:LONGEST_DOCUMENT]), lambda to: _href(cell, real.parent, to), embed
    )
    if len(text) <= LONGEST_DOCUMENT:
        return block
    return Block.join([block, quiet_block("The rest is in", cell.link(real))])


def markdown_block(cell: Cell, text: str | Filled, numbers: Sequence[Number] = ()) -> Block:
    """Render Markdown whose links are relative to the project's root."""
    shown = Filled(text) if isinstance(text, str) else text
    root, marks = cell.project.root, shown.marks(numbers, lambda source: cell.link(source).href)
    return prose_block(shown.text, lambda to: _href(cell, root, to), marks=marks)


def unheld_blocks(numbers: Sequence[Number]) -> list[Block]:
    """Return a warning that lists the numbers found in no result, if there are any."""
    if not (texts := unheld(numbers)):
        return []
    shown = "; ".join(texts[:10]) + (f" and {len(texts) - 10} more" if len(texts) > 10 else "")
    which = "this number" if len(texts) == 1 else "these numbers"
    return [warning_block(f"No result holds {which}: {shown}")]


def _read_image(real: Path) -> bytes:
    if not real.is_file() or real.stat().st_size > LARGEST_FIGURE:
        return b""
    return real.read_bytes()


def _href(cell: Cell, folder: Path, target: str) -> str:
    path = _readable(cell, folder, target)
    return cell.link(path).href if path else ""


def _readable(cell: Cell, folder: Path, target: str) -> Path | None:
    try:
        return cell.project.files.readable(os.path.normpath(folder / target))
    except (UserError, OSError):
        return None
