"""What a run made: its `output.md`, tables and figures, and links to the rest."""

from pathlib import Path

from jupyter_agent.agent.turn import TABLE_SUFFIXES
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.files import document_block, figure_of, sheet_block
from jupyter_agent.rendering.block import Block, Link
from jupyter_agent.rendering.parts import heading_block, quiet_block
from jupyter_agent.reports.contents import FIGURES
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.effects import Effects, Output
from jupyter_agent.wording import size

MOST_TABLES = 4
MOST_FIGURES = 8
MOST_LINKS = 12
ROWS = 10


def result_blocks(cell: Cell, effects: Effects, ids: set[str] | None = None) -> list[Block]:
    """Nothing, for any call but a successful run. `ids` gets each output that shows."""
    outputs = effects.outputs or []
    # The nodes of a scattered step all name their outputs alike.
    several = len({each.analysis_node_id for each in outputs}) > 1
    blocks: list[Block] = []
    others: list[Link] = []
    embedded: set[Path] = set()
    room = {"document": 1, "table": MOST_TABLES, "figure": MOST_FIGURES, "other": 0}
    for output in sorted(outputs, key=lambda each: list(room).index(_kind(each))):
        kind, name = _kind(output), Path(output.path).name
        if several:
            name = f"{output.analysis_node_id}/{name}"
        shown = _shown(cell, output, name, embedded) if room[kind] else None
        if shown is None:
            others.append(cell.link(output.path, f"{name} ({size(output.size)})"))
        elif shown:
            blocks += shown
            room[kind] -= 1
            if ids is not None:
                ids.add(output.file_id)
    if others:
        more = len(others) - MOST_LINKS
        blocks.append(quiet_block(*others[:MOST_LINKS], f"and {more:,} more" if more > 0 else ""))
    return blocks


def _kind(output: Output) -> str:
    path = Path(output.path)
    if path.name == "output.md":
        return "document"
    if path.suffix.lower() in FIGURES:
        return "figure"
    is_table = output.role == "TABLE" or path.suffix.lower() in TABLE_SUFFIXES
    return "table" if is_table else "other"


def _shown(cell: Cell, output: Output, title: str, embedded: set[Path]) -> list[Block] | None:
    """None if it can't be shown; no blocks if `output.md` already shows it."""
    kind = _kind(output)
    try:
        real = cell.project.files.readable(output.file_id)
        if real in embedded:
            return []
        if kind == "document":
            body: Block | None = document_block(cell, real, embedded)
        else:
            body = figure_of(cell, real) if kind == "figure" else _table(cell, real)
    except (UserError, OSError):  # as when an old run has been cleaned away
        return None
    name = "" if output.name in (real.name, real.stem) else output.name
    return [heading_block(cell.link(real, title), name), body] if body else None


def _table(cell: Cell, real: Path) -> Block | None:
    from jupyter_agent.tables import TableError, preview_file

    try:
        first, *rest = preview_file(real, rows=ROWS).sheets
    except TableError:
        return None
    note = f"the first of {len(rest) + 1} sheets" if rest else ""
    # A guess about a script's own output is noise.
    sheet: Result = first.as_dict() | {"warnings": []}
    return sheet_block(sheet, note)
