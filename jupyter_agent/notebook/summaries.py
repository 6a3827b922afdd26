"""Sending a magic's result to a batch, so that the batch need not parse the cell's HTML."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.display import display

from jupyter_agent.agent.replay.answer import OUTDATED
from jupyter_agent.agent.replay.writings import reports_written
from jupyter_agent.agent.turn import Turn
from jupyter_agent.batch.summary import IN_BATCH, KEY, Summary
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.printed import log_pieces
from jupyter_agent.project.references import Reference, find_references
from jupyter_agent.rendering.prose import prose_block
from jupyter_agent.reports import contents
from jupyter_agent.reports.body import Body
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.numbers import unheld
from jupyter_agent.reports.page import ROOM
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.reports.warnings import warnings_behind
from jupyter_agent.runs.records import producer
from jupyter_agent.tools.effects import RunId
from jupyter_agent.wording import listed

_WITHHELD = "*The answer was written for other results, and is left out.*"


@contextmanager
def summarized(cell: Cell) -> Iterator[None]:
    """Send a summary of the magic that runs inside this block. Outside a batch, do nothing."""
    if IN_BATCH not in os.environ:
        yield
        return
    _send("")
    summary = Summary()
    try:
        yield
        if isinstance(cell.result, Turn):
            _add_turn(cell, summary, cell.result)
        elif cell.result:
            _add_reference(cell, summary, cell.result)
    finally:
        _send(summary.to_json())


def _send(content: str) -> None:
    display({"text/plain": ""}, raw=True, metadata={KEY: content})


def _add_turn(cell: Cell, summary: Summary, turn: Turn) -> None:
    redact = cell.redactor.text
    summary.question, summary.scripted = redact(_readable_prompt(cell, turn.prompt)), turn.scripted
    summary.warnings += map(redact, turn.warnings)
    summary.usual += map(redact, turn.trace.usual)
    summary.edited += turn.trace.edited
    if turn.text == OUTDATED:
        summary.answer = prose_block(_WITHHELD).html
    elif turn.text:
        marks = turn.shown.marks(turn.numbers, lambda source: "")
        summary.answer = prose_block(turn.text, marks=marks).html
        if numbers := unheld(turn.numbers):
            summary.warnings.append(f"No result holds what is marked: {listed(numbers, 10)}.")
    for effects in turn.final_effects:
        summary.runs += effects.runs
        summary.ran += effects.runs
        if effects.left_going:
            summary.warnings.append(f"{effects.subject} is still running, and has no result here.")
        pieces = log_pieces(cell, effects)
        # What a script showed comes in its own order, before the files that it only wrote.
        order = [f"/output/{each.path}" for each in pieces if not isinstance(each, str)]
        ids = [each.file_id for each in effects.outputs or ()]
        summary.files += [each for end in order for each in ids if each.endswith(end)]
        summary.files += [each for each in ids if each not in summary.files][:200]
        if not turn.prompt:
            summary.printed = redact("\n".join(each for each in pieces if isinstance(each, str)))
    for report_id in dict.fromkeys(reports_written(turn.work)):
        summary.files = []  # The report already shows the files that matter.
        _add_report(cell, summary, report_id)


def _add_reference(cell: Cell, summary: Summary, reference: Reference) -> None:
    """What `%agent_show` showed is part of the report, unless it is a preview or a status."""
    if reference.kind == "report":
        _add_report(cell, summary, reference.id)
    elif reference.kind == "file":
        ctx = cell.context()
        file_id = cell.project.files.id_of(ctx.readable(str(reference)))
        made_by = producer(file_id)
        if made_by or contents.kind_of(file_id) in ("figure", "chart", "document"):
            summary.files.append(file_id)
            summary.runs += [RunId(*made_by)] if made_by else []
            behind = warnings_behind(cell.project, [file_id])
            summary.warnings += (cell.redactor.text(each.text) for each in behind)


def _add_report(cell: Cell, summary: Summary, report_id: str) -> None:
    opened = OpenReport.saved(Status(cell.project), report_id, cell.context().own_runs)
    body = Body(ReportText(opened, cell.redactor), ROOM)
    summary.reports.append(body.block().html)
    summary.warnings += map(cell.redactor.text, body.notices)
    summary.runs += (RunId(run.node_id, run.id) for run in body.opened.runs)


def _readable_prompt(cell: Cell, prompt: str) -> str:
    """Return the prompt with each reference replaced by its short value, or else its name."""
    for reference in sorted(find_references(prompt), key=lambda each: -len(each.id)):
        value = cell.namespace.variables.get(reference.variable or "")
        is_plain = isinstance(value, str | int | float | os.PathLike) and len(str(value)) < 200
        name = str(value) if is_plain else reference.variable or reference.id
        typed = rf"@{reference.kind}:[\"'“]?{re.escape(reference.id)}[\"'”]?"
        prompt = name.join(re.split(typed, prompt))
    return " ".join(prompt.split())
