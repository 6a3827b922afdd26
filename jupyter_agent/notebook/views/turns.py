"""A turn in its cell: step by step while it goes on, and with the answer first once it is over."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from jupyter_agent.agent.turn import CallStep, Listener, Notice, ReplyStep, Step, Turn
from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.redaction import redact
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.output import Slot, Terminal
from jupyter_agent.notebook.views.calls import call_block
from jupyter_agent.notebook.views.files import markdown_block, unheld_blocks
from jupyter_agent.notebook.views.results import result_blocks
from jupyter_agent.notebook.views.steps import Steps
from jupyter_agent.notebook.widgets.frontend import Live, cell_id, has_page, notify
from jupyter_agent.rendering.block import Block, Link
from jupyter_agent.rendering.parts import (
    folded_block,
    heading_block,
    quiet_block,
    step_block,
    warning_block,
)
from jupyter_agent.reports.filling.filled import Filled
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.registry import builtin_tool
from jupyter_agent.wording import counted

LONGEST_THOUGHT = 120
_LAST_WORD = re.compile(r"[!-~]*\Z")


class Replies(Listener):
    def __init__(self, cell: Cell) -> None:
        self.steps = Steps(cell, between=self.wait)
        self._cell = cell
        self._output = cell.output
        self._first = len(cell.output.slots)  # What the cell showed before the turn stays as it is.
        self._warnings: list[Slot] = []
        self._streamed = {"thinking": "", "text": ""}
        self._slots: dict[str, Slot] = {}
        self._replies: list[Slot] = []  # The slot of each complete reply that had text.
        self._replaying = False
        self._fill: Callable[[str], Filled | None] = lambda text: None
        self.wait()

    def wait(self) -> None:
        self._output.meanwhile(
            step_block("running", "Replaying…" if self._replaying else "Thinking…")
        )

    def on_text(self, delta: str) -> None:
        self._stream("text", delta)

    def on_values(self, fill: Callable[[str], Filled | None]) -> None:
        self._fill = fill

    def on_thinking(self, delta: str) -> None:
        self._stream("thinking", delta)

    def on_drafting(self, tool: str) -> None:
        self._finish(self._streamed)
        self._output.meanwhile(step_block("running", (builtin_tool(tool) or Tool).drafting))

    def on_reply(self, reply: ReplyStep) -> None:
        self._fill = lambda text: reply.filled
        self._finish({"thinking": reply.thinking, "text": reply.text})
        if reply.text.strip():
            self._replies.append(self._slots["text"])
        self._forget()

    def on_discard(self) -> None:
        for slot in self._slots.values():
            self._output.give_back(slot)
        self._forget()

    def on_notice(self, notice: Notice) -> None:
        self._replaying |= notice.kind == "replay"
        if notice.kind == "warning":
            self._warnings += self._output.add(warning_block(notice.text))
        else:
            self._output.add(step_block("aside", notice.text))
        self.wait()

    def on_end(self, turn: Turn) -> None:
        # Whatever is left was cut off, perhaps in the middle of a credential.
        self._finish({kind: _whole_words(text) for kind, text in self._streamed.items()})
        # The answer is several replies if the first was cut off.
        count = sum(isinstance(step, ReplyStep) and bool(step.text.strip()) for step in _end(turn))
        answer = self._replies[max(0, len(self._replies) - count) :]
        if isinstance(self._output, Terminal):  # A terminal cannot be laid out again.
            said = [step.text for step in turn.steps if isinstance(step, Notice)]
            late = [warning_block(text) for text in _warnings(turn) if text not in said]
            self._output.add(*late, *_unheld(turn), *footer(self._cell, turn))
        else:
            self._lay_out(turn, answer)

    def _lay_out(self, turn: Turn, answer: list[Slot]) -> None:
        slots = self._output.shown_since(self._first)
        results = [slot for each in self.steps.results.values() for slot in each]
        steps = [slot for slot in slots if slot not in (*self._warnings, *answer, *results)]
        if turn.status == "done":
            made = [slot.content for slot in slots if slot in results]
            blocks = _finished(self._cell, turn, made, [_static_block(slot) for slot in steps])
        else:  # How far it got is what matters.
            blocks = [*map(_static_block, slots), *footer(self._cell, turn)]
        if has_page():
            notify("answer", asker=cell_id(), outputs=len(self._output.slots))
        for slot in slots:  # Emptied first, so that a block that moves is never shown twice.
            self._output.give_back(slot)
        self._output.add(*blocks)

    def _stream(self, kind: str, delta: str) -> None:
        text = self._streamed[kind] = self._streamed[kind] + delta
        if self._output.live and (kind in self._slots or _whole_words(text).strip()):
            self._slot(kind).soon(lambda: self._block(kind, _whole_words(text)))

    def _finish(self, texts: dict[str, str]) -> None:
        for kind, text in texts.items():
            if text.strip():
                self._slot(kind).show(self._block(kind, text))

    def _forget(self) -> None:
        self._streamed, self._slots = {"thinking": "", "text": ""}, {}

    def _slot(self, kind: str) -> Slot:
        if kind == "text" and "thinking" not in self._slots:
            self._finish({"thinking": self._streamed["thinking"]})  # The thinking goes above.
        if kind not in self._slots:
            self._slots[kind] = self._output.slot()
        return self._slots[kind]

    def _block(self, kind: str, text: str) -> Block:
        if kind == "thinking":
            return _thought(text)
        return markdown_block(self._cell, self._fill(text) or text)


def show_turn(cell: Cell, turn: Turn) -> None:
    """Show a finished turn from its records."""
    steps: list[Block] = []
    for step in turn.steps[: len(turn.steps) - len(_end(turn))]:
        if isinstance(step, CallStep):
            steps.append(call_block(cell, step))
        elif isinstance(step, ReplyStep) and step.text.strip():
            steps.append(markdown_block(cell, step.shown))
    latest = {c.effects.subject: c.effects for c in turn.calls if c.effects.outputs is not None}
    made = [block for effects in latest.values() for block in result_blocks(cell, effects)]
    cell.output.add(heading_block(turn.prompt), *_finished(cell, turn, made, steps))


def _finished(cell: Cell, turn: Turn, made: list[Block], steps: list[Block]) -> list[Block]:
    """Warnings, the answer, the tables and figures that it rests on, and one line for the rest."""
    answer = markdown_block(cell, turn.shown, turn.numbers)
    top = [*map(warning_block, _warnings(turn)), *_unheld(turn), answer]
    if not turn.calls:
        return [*top, *steps, *footer(cell, turn)]
    endings = Counter(filter(None, map(_ending, turn.calls)))
    notes = [*(f"{count} {how}" for how, count in endings.items()), *_facts(cell, turn)]
    return [*top, *made, folded_block(counted(len(turn.calls), "step"), notes, steps)]


def _warnings(turn: Turn) -> list[str]:
    of_setup = (step.text for step in turn.steps if isinstance(step, Notice) and step.of_setup)
    return [*of_setup, *turn.warnings]


def _unheld(turn: Turn) -> list[Block]:
    shown = redact(turn.text)  # the digits of a credential are not listed as a number
    return unheld_blocks([number for number in turn.numbers if number.text in shown])


def _ending(call: CallStep) -> str:
    if call.effects.left_going:
        return "still running"
    return "denied" if call.denied else "" if call.ok or call.view == "question" else "failed"


def _static_block(slot: Slot) -> Block:
    """What a slot shows, with no widget."""
    content: Block | Live = slot.content
    if isinstance(content, Block):
        return content
    from jupyter_agent.notebook.widgets.parts import close

    close(content.widget)
    return content.static


def footer(cell: Cell, turn: Turn) -> list[Block]:
    return [quiet_block(*_facts(cell, turn))] if turn.usage.requests or turn.replayed else []


def _facts(cell: Cell, turn: Turn) -> list[str | Link]:
    model = f"{turn.model} (scripted replies)" if turn.scripted else turn.model
    asked = [model, str(turn.usage)] if turn.usage.requests else ["no model was asked"]
    return [
        "" if turn.status == "done" else turn.status,
        "replayed" if turn.replayed else "",
        "answer rewritten for new results" if turn.rewritten else "",
        *asked,
        cell.link(turn.recording, "recording") if turn.recording else "",
    ]


def _end(turn: Turn) -> list[Step]:
    """The steps after the last call, which hold the answer."""
    return list(takewhile(lambda step: not isinstance(step, CallStep), reversed(turn.steps)))


def _whole_words(text: str) -> str:
    """Drop the last, unfinished word, since half of a credential would escape redaction."""
    last = _LAST_WORD.search(text, max(0, len(text) - 2000))
    return text[: last.start()] if last else text


def _thought(text: str) -> Block:
    line = " ".join(redact(text).replace("**", "").split())
    if len(line) <= LONGEST_THOUGHT:
        return step_block("aside", line)
    return step_block("aside", f"{line[:LONGEST_THOUGHT]}…", folded=[Preview("", text)])
