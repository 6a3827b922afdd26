"""The model's side of a turn: its replies as they stream, and the footer."""

import re
from collections.abc import Callable
from itertools import takewhile

from jupyter_agent.agent.turn import CallStep, Listener, Notice, ReplyStep, Step, Turn
from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.redaction import redact
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.output import Slot
from jupyter_agent.notebook.views.calls import call_block
from jupyter_agent.notebook.views.files import markdown_block, unheld_blocks
from jupyter_agent.notebook.views.results import result_blocks
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import heading_block, quiet_block, step_block
from jupyter_agent.reports.filling.template import Filled
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.registry import builtin_tool

LONGEST_THOUGHT = 120
_LAST_WORD = re.compile(r"[!-~]*\Z")


class Replies(Listener):
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._output = cell.output
        self._streamed = {"thinking": "", "text": ""}
        self._slots: dict[str, Slot] = {}
        self._replies: list[Slot] = []  # of each whole reply that had text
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
            self._cell.warn(notice.text)
        else:
            self._output.add(step_block("aside", notice.text))
        self.wait()

    def on_end(self, turn: Turn) -> None:
        # Whatever is left was cut off, perhaps in the middle of a credential.
        self._finish({kind: _whole_words(text) for kind, text in self._streamed.items()})
        # Its numbers are known only now. It is several replies if the first was cut off.
        count = sum(isinstance(step, ReplyStep) and bool(step.text.strip()) for step in _end(turn))
        if turn.numbers and 0 < count <= len(self._replies):
            first, *rest = self._replies[-count:]
            first.show(_answer(self._cell, turn))
            for slot in rest:
                self._output.give_back(slot)
        if turn.usage.requests or turn.replayed:
            self._output.add(footer(self._cell, turn))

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
            self._finish({"thinking": self._streamed["thinking"]})  # which belongs above
        if kind not in self._slots:
            self._slots[kind] = self._output.slot()
        return self._slots[kind]

    def _block(self, kind: str, text: str) -> Block:
        if kind == "thinking":
            return _thought(text)
        return markdown_block(self._cell, self._fill(text) or text)


def show_turn(cell: Cell, turn: Turn) -> None:
    """A turn that is over, from its records."""
    cell.output.add(heading_block(turn.prompt))
    for step in turn.steps[: len(turn.steps) - len(_end(turn))]:
        if isinstance(step, CallStep):
            cell.output.add(call_block(cell, step), *result_blocks(cell, step.effects))
        elif isinstance(step, ReplyStep) and step.text.strip():
            cell.output.add(markdown_block(cell, step.shown))
    cell.output.add(_answer(cell, turn), footer(cell, turn))


def footer(cell: Cell, turn: Turn) -> Block:
    model = f"{turn.model} (scripted replies)" if turn.scripted else turn.model
    asked = [model, str(turn.usage)] if turn.usage.requests else ["no model was asked"]
    return quiet_block(
        "" if turn.status == "done" else turn.status,
        "replayed" if turn.replayed else "",
        *asked,
        cell.link(turn.recording, "recording") if turn.recording else "",
    )


def _end(turn: Turn) -> list[Step]:
    """The steps after the last call, which hold the answer."""
    return list(takewhile(lambda step: not isinstance(step, CallStep), reversed(turn.steps)))


def _answer(cell: Cell, turn: Turn) -> Block:
    shown = redact(turn.text)  # the digits of a credential are not listed as a number
    numbers = [number for number in turn.numbers if number.text in shown]
    marked = markdown_block(cell, turn.shown, numbers)
    return Block.join([marked, *unheld_blocks(numbers)])


def _whole_words(text: str) -> str:
    """Half of a credential cannot be recognised, so the word that is still coming is held back."""
    last = _LAST_WORD.search(text, max(0, len(text) - 2000))
    return text[: last.start()] if last else text


def _thought(text: str) -> Block:
    line = " ".join(redact(text).replace("**", "").split())
    if len(line) <= LONGEST_THOUGHT:
        return step_block("aside", line)
    return step_block("aside", f"{line[:LONGEST_THOUGHT]}…", folded=[Preview("", text)])
