"""Calls as they happen: a line for each, the log of a run, and then what it made."""

import base64
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.agent.turn import CallStep
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.output import Slot
from jupyter_agent.notebook.views.calls import call_block
from jupyter_agent.notebook.views.files import show_table
from jupyter_agent.notebook.views.results import result_blocks
from jupyter_agent.notebook.views.workflow_graph import workflow_blocks
from jupyter_agent.notebook.widgets.frontend import in_lab
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.code import log_text
from jupyter_agent.rendering.parts import figure_block, step_block
from jupyter_agent.rendering.tables import sheet_block
from jupyter_agent.tools.calls import Call, Outcome, Progress
from jupyter_agent.tools.context import Observer
from jupyter_agent.wording import duration

LIVE_LINES = 12
# A run that is over sooner is not worth importing ipywidgets for.
SECONDS_BEFORE_CARD = 1
SECONDS_BETWEEN_CARDS = 0.25


class Ongoing:
    """Shows the progress of one call or run, in a slot of its own."""

    def __init__(self, cell: Cell, summary: str, since: float | None = None) -> None:
        self.last = Progress("")
        self._cell = cell
        self._summary = summary
        self._since = since or time.time()
        self._slot: Slot | None = None
        self._card: Any = None
        self._card_updated = 0.0

    def update(self, progress: Progress) -> None:
        self.last = progress
        if not self._cell.output.live:
            return
        self._slot = self._slot or self._cell.output.slot()
        if self._card is None and self._needs_card(progress):
            from jupyter_agent.notebook.widgets.run_card import RunCard

            self._card = RunCard(self._cell.project, progress.analysis_node_id, progress.run_id)
            self._card.update(self._block(progress).html)
            self._slot.show(self._card.widget)
        if self._card is None:
            self._slot.soon(lambda: self._block(progress))
        elif time.monotonic() > self._card_updated + SECONDS_BETWEEN_CARDS:
            self._card_updated = time.monotonic()
            self._card.update(self._block(progress).html)

    def end(self, block: Block) -> None:
        (self._slot or self._cell.output.slot()).show(block)
        if self._card:
            self._card.close()

    def _needs_card(self, progress: Progress) -> bool:
        lasting = time.time() - self._since > SECONDS_BEFORE_CARD
        return lasting and bool(progress.run_id) and in_lab(self._cell.shell)

    def _block(self, progress: Progress) -> Block:
        seconds = int(time.time() - self._since)
        log = [Preview("", log_text(progress.log, LIVE_LINES))] if progress.log.strip() else []
        elapsed = duration(seconds).replace(".0 ", " ") if seconds else ""
        notes = [progress.status, elapsed] if self._cell.at_frontend else []
        graph = workflow_blocks(progress.details)
        # A terminal can't redraw a graph, and gets the line that says the same.
        if graph and self._cell.at_frontend:
            return Block.join([step_block("running", self._summary, notes), *graph])
        return step_block("running", self._summary, notes, remarks=[progress.message], shown=log)


@dataclass
class _Delegation:
    call_id: str
    lines: list[str] = field(default_factory=list)


class Steps(Observer):
    """Shows each call in the cell as it happens.

    `typed` is true for a magic's own calls. `between` is called whenever no call is left running.
    """

    def __init__(
        self, cell: Cell, *, typed: bool = False, between: Callable[[], None] = lambda: None
    ) -> None:
        self._cell = cell
        # These slots have the tables and figures that an answer may rely on. Only a node's latest
        # are kept.
        self.results: dict[object, list[Slot]] = {}
        self._typed = typed
        self._on_idle = between
        self._ongoing: dict[str, Ongoing] = {}
        self._delegation: _Delegation | None = None
        self._shown: set[str] = set()  # These outputs are in the cell, so they need no preview.

    def started(self, call: Call, plan: Plan) -> None:
        summary = call.label
        if self._delegation:
            self._delegation.lines.append(summary)
            self._ongoing[self._delegation.call_id].update(Progress("", summary))
            return
        ongoing = self._ongoing[call.id] = Ongoing(self._cell, summary)
        if call.view == "nested":
            self._delegation = _Delegation(call.id)
        # A question shows itself, and a typed run is soon followed by its progress.
        if call.view != "question" and not self._typed:
            ongoing.update(Progress(""))
        self._open_terminal(call, plan)

    def progressed(self, call: Call, progress: Progress) -> None:
        if ongoing := self._ongoing.get(call.id):
            ongoing.update(progress)

    def finished(self, outcome: Outcome) -> None:
        cell, call, result = self._cell, outcome.call, outcome.whole
        inner: list[str] = []
        if self._delegation:
            if self._delegation.call_id != call.id:
                return
            inner, self._delegation = self._delegation.lines, None
        ongoing = self._ongoing.pop(call.id, None)
        if self._typed and ongoing is None:  # it never started, and the cell's error says why
            return
        step = CallStep.of(outcome)
        # The result of an interrupted call has no log and no graph.
        last = ongoing.last if ongoing else Progress("")
        if last.log and outcome.error:
            effects = step.effects.model_copy(update={"log": last.log})
            step = step.model_copy(update={"effects": effects})
        block = call_block(cell, step, outcome.plan, typed=self._typed, inner=inner)
        graph = workflow_blocks(result) if call.view == "graph" else []
        graph = graph or workflow_blocks(last.details)
        (ongoing or Ongoing(cell, "")).end(Block.join([block, *graph]))
        if ongoing:
            self._open_terminal(call, outcome.plan)
        if self._typed:
            cell.output.add(*result_blocks(cell, outcome.effects, typed=True))
        elif call.view == "table" and "sheets" in result:
            another_view = call.arguments.get("sheet") or call.arguments.get("options")
            if another_view or outcome.effects.id_of("file") not in self._shown:
                show_table(cell, result, call.arguments)
        elif call.view == "rows" and outcome.ok:
            self.results[call.view] = cell.output.add(sheet_block(result))  # the last query
        elif call.view == "figures":
            self.results[call.id] = cell.output.add(*map(_figure, result.get("images", [])))
        elif outcome.effects.outputs is not None:
            self.results.pop("rows", None)  # A query before a run was only a first look.
            blocks = result_blocks(cell, outcome.effects, self._shown)
            self.results[outcome.effects.subject] = cell.output.add(*blocks)
        if not self._ongoing:
            self._on_idle()

    def _open_terminal(self, call: Call, plan: Plan | None) -> None:
        shared = call.arguments.get("persistent") or call.arguments.get("wait") is False
        if call.view == "terminal" and shared and plan and in_lab(self._cell.shell):
            from jupyter_agent.notebook.widgets.terminal import open_terminal

            open_terminal(self._cell.project, plan.template)


def _figure(image: dict[str, str]) -> Block:
    return figure_block("drawn by run_python", image["media_type"], base64.b64decode(image["data"]))
