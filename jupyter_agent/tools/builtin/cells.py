"""Reading, editing and inserting the cells of the notebook."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field

from jupyter_agent.errors import UserError
from jupyter_agent.guard.browsers import NO_PAGE, NoPage
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.tools.actions.previews import diff_preview
from jupyter_agent.tools.arguments import Name
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context, Notebook
from jupyter_agent.tools.definition import builtin
from jupyter_agent.tools.effects import Effects
from jupyter_agent.tools.images import read_image
from jupyter_agent.tools.limits import RESULT_BYTES, json_size
from jupyter_agent.tools.screen import Screen, ScreenCell
from jupyter_agent.wording import clip, counted, shortened

MOST_FIGURES = 4
# This stays under the dispatcher's limit, which could otherwise cut a cell that is marked as fully
# seen.
BUDGET = RESULT_BYTES - 2000
# Each pair limits a cell's source and its output. They are tried in order until all the cells fit.
LENGTHS = ((20_000, 6000), (20_000, 1000), (4000, 1000), (1200, 500), (400, 200), (80, 80), (0, 0))
OUTLINE = LENGTHS[-3:]
_NOT_ISOLATED = (
    "A cell is not isolated: when it runs, it can reach your variables, files and network."
)


@builtin(
    "read",
    replay="cells",
    label="Read the notebook",
    evidence=("cells",),
    subagents=("explore", "review"),
    needs_notebook=True,
    structural=("cells",),  # Under `share = "schema"`, the tool itself leaves data out.
    core=("cells",),
)
def read_cells(
    ctx: Context,
    cells: Annotated[list[Name], Field(max_length=200)] | None = None,
    outputs: bool | None = None,
) -> Result:
    """Read the notebook as it is on the screen. With no arguments it gives an outline.

    Args:
        cells: Ids of the cells to read whole, with their outputs, figures and tracebacks.
        outputs: Without `cells`, true reads every cell's.
    """
    notebook, checkpoint = ctx.notebook, ctx.checkpoint
    assert notebook is not None
    screen = notebook.screen()
    ids = [screen.find(name).id for name in cells] if cells else [c.id for c in screen.cells]
    with_outputs = bool(cells) if outputs is None else outputs
    if with_outputs and checkpoint.shares_data:
        screen = notebook.screen(detailed=[each for each in ids if each != screen.asker])
    chosen = [cell for cell in screen.cells if cell.id in ids]
    lengths = LENGTHS if cells or with_outputs else OUTLINE
    described = _fit_to_budget(screen, chosen, checkpoint, lengths, with_outputs)
    for cell, entry in described:
        if entry.get("source", "") == cell.source:
            ctx.seen_cells[cell.id] = cell.source
    shown = [cell for cell, _ in described]
    figures = list(islice(_figures(shown), MOST_FIGURES)) if checkpoint.shares_data else []
    remarks = [
        not screen.live and "These are the cells that the kernel ran: no page shows it the rest.",
        not checkpoint.shares_data and "Sources and outputs may hold data, and are withheld.",
        any(entry.get("cut") for _, entry in described) and "For what is cut, read fewer cells.",
        len(shown) < len(chosen) and f"The {len(chosen) - len(shown)} farthest cells are left out.",
        with_outputs
        and checkpoint.shares_data
        and sum(1 for cell in shown for _ in cell.images()) > len(figures)
        and f"Only the first {counted(len(figures), 'figure')} could be attached.",
    ]
    result: Result = {"cells": [entry for _, entry in described], "total": len(screen.cells)}
    if message := " ".join(each for each in remarks if each):
        result["message"] = message
    return result | ({"images": figures} if with_outputs and figures else {})


def _fit_to_budget(
    screen: Screen,
    cells: list[ScreenCell],
    checkpoint: Checkpoint,
    lengths: tuple[tuple[int, int], ...],
    with_outputs: bool,
) -> list[tuple[ScreenCell, Result]]:
    """Return each cell with its entry, shortened to fit the budget.

    If the shortest entries do not fit, the cells farthest from the prompt are dropped.
    """
    names = screen.names()
    texts = {
        cell.id: (checkpoint.data(cell.source), checkpoint.data(cell.printed())) for cell in cells
    }

    def entry(cell: ScreenCell, source_length: int, output_length: int) -> Result:
        status = "this prompt" if cell.id == screen.asker else cell.status
        found: Result = {"id": names[cell.id], "type": cell.type, "status": status}
        source, printed = texts[cell.id]
        if cell.error:
            found["exception_type"] = cell.error["ename"]
        if not checkpoint.shares_data:
            found["lines"] = len(cell.source.splitlines())
        else:
            found["source"] = source_length and clip(source, source_length)
            found["cut"] = len(source) > source_length
        if not (with_outputs and checkpoint.shares_data and output_length):
            found["has_output"] = bool(cell.outputs)
        elif cell.id != screen.asker:
            found["output"] = clip(printed, output_length)
            found["traceback"] = cell.error and cell.traceback(checkpoint, output_length)
            found["cut"] |= len(printed) > output_length
        return {key: value for key, value in found.items() if value}

    for pair in lengths:
        entries = {cell.id: entry(cell, *pair) for cell in cells}
        if json_size(list(entries.values())) <= BUDGET:
            break
    size = json_size(list(entries.values()))
    for cell in reversed(screen.nearest_first()):
        if size > BUDGET and cell.id in entries:
            size -= json_size(entries.pop(cell.id))
    return [(cell, entries[cell.id]) for cell in cells if cell.id in entries]


def _figures(cells: list[ScreenCell]) -> Iterator[dict[str, str]]:
    for data in (image for cell in cells for image in cell.images() if image):
        with suppress(ValueError):  # The result says how many could be attached.
            yield read_image(io.BytesIO(base64.b64decode(data)))[0]


@builtin(
    replay="never",
    label="Edit the cell {cell}",
    drafting="Writing code…",
    needs_notebook=True,
    always_asks="it changes your notebook",
    core=("cell", "code"),
)
def edit_cell(ctx: Context, cell: Name, code: Name) -> Action:
    """Replace the source of a cell that you have read whole, as when mending its error. The person
    is always asked. You cannot run it.

    Args:
        cell: Its id.
        code: All of its new source.
    """
    notebook = ctx.notebook
    assert notebook is not None
    screen = _open_screen(notebook)
    found = screen.find(cell)
    _check_editable(ctx, screen, found)
    if code == found.source:
        raise UserError("The cell has that source already.")

    def perform(run: bool) -> Done:
        if not screen.live:
            notebook.propose(_cell_label(ctx, found), code)
            message = "No cell can be edited here, so the person is shown your code to copy."
            return Done({"changed": False, "message": message}, Effects(notes=["not edited"]))
        notebook.edit_cell(found, code, run)
        ctx.seen_cells[found.id] = code
        return _changed(screen.names()[found.id], "edited", run)

    summary = f"{'Edit' if screen.live else 'Suggest new code for'} {_cell_label(ctx, found)}"
    diff = diff_preview("", found.source, code)
    return _action(summary, diff, code, perform, screen.live, found.type)


def _check_editable(ctx: Context, screen: Screen, cell: ScreenCell) -> None:
    suggest = "Tell the person what to change, or insert a new cell."
    if cell.id == screen.asker:
        raise UserError("That is the cell of this prompt, which cannot be edited while it runs.")
    if ctx.checkpoint.data(cell.source) != cell.source:
        raise UserError(
            "Some of that cell is kept from the model, and an edit would lose it.", hint=suggest
        )
    if cell.queued:
        raise UserError("That cell is waiting to run with its present code.", hint=suggest)
    if (seen := ctx.seen_cells.get(cell.id)) is None:
        raise UserError(
            "The model has not seen all of that cell, so it may not edit it.",
            hint=f"Read it alone with read_cells. If it is still cut: {suggest.lower()}",
        )
    if seen != cell.source:
        raise UserError(
            "The cell was changed meanwhile, so it is not edited.",
            hint="Read it again with read_cells, and keep what the person wrote.",
        )


@builtin(
    replay="never",
    drafting="Writing code…",
    needs_notebook=True,
    always_asks="it changes your notebook",
)
def insert_cell(
    ctx: Context, code: Name, cell_type: Literal["code", "markdown"] = "code", after: str = ""
) -> Action:
    """Add a cell, when the person wants code or text to keep or edit. They are always asked. You
    cannot run it. To mend a cell, use edit_cell.

    Args:
        after: The id of the cell that it follows. By default, the cell of this prompt.
    """
    notebook = ctx.notebook
    assert notebook is not None
    screen = _open_screen(notebook)
    above = screen.find(after) if after and screen.live else None

    def perform(run: bool) -> Done:
        cell_id = notebook.insert_cell(code, cell_type, above.id if above else "", run)
        if not cell_id:
            message = "It is offered as a code cell below this one. Some programs ignore that."
            return Done({"message": message})
        ctx.seen_cells[cell_id] = code
        return _changed(cell_id, "inserted", run)

    kind = "cell" if cell_type == "code" else "Markdown cell"
    summary = f"Insert a {kind} below" + (f" {_cell_label(ctx, above)}" if above else "")
    preview = Preview("New cell", code, "python" if cell_type == "code" else "markdown")
    return _action(summary, preview, code, perform, screen.live, cell_type)


def _open_screen(notebook: Notebook) -> Screen:
    screen = notebook.screen()
    if screen.closed:
        raise NoPage(NO_PAGE)
    return screen


def _action(
    summary: str,
    preview: Preview,
    code: str,
    perform: Callable[[bool], Done],
    live: bool,
    cell_type: str,
) -> Action:
    is_code = cell_type == "code"
    hashed = {"cell": code.encode(errors="replace")}
    plan = Plan(frozenset(), summary, (preview,), hashed, isolation=_NOT_ISOLATED * is_code)
    and_run = partial(perform, True) if live and is_code else None
    return Action(plan, partial(perform, False), and_run)


def _changed(cell_id: str, how: str, run: bool) -> Done:
    then = "It will run once your turn has ended." if run else "It has not been run."
    result = {"cell_id": cell_id, "changed": True, "message": f"The cell is {how}. {then}"}
    return Done(result, Effects(notes=["to run when the turn ends"] if run else []))


def _cell_label(ctx: Context, cell: ScreenCell) -> str:
    """Name a cell as the person sees it: by its execution count and its first words."""
    start = " ".join(ctx.checkpoint.data(cell.source, instead="").split())
    number = f"cell [{cell.count}]" if cell.count else "the cell"
    return f"{number} “{shortened(start, 40)}”" if start else number
