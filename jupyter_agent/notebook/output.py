"""Where blocks go: a notebook's cell, a terminal, or one output below a form."""

import contextvars
import secrets
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, cast

from IPython.core.getipython import get_ipython

from jupyter_agent.rendering.block import Block

# The server stops a kernel's output past 1,000 messages a second.
SECONDS_BETWEEN_FRAMES = 0.08
NOTHING = Block("", "")


class Slot:
    """One output, whose content can be replaced."""

    def __init__(self, output: "Output") -> None:
        self.id = secrets.token_hex(8)
        self.content: Any = None  # None until it has a place in the cell
        self.metadata: dict[str, str] = {}
        self._output = output
        self._painted = 0.0
        self._next: Callable[[], Block] | None = None
        self._timer: threading.Timer | None = None

    def show(self, content: Any) -> None:
        """Show a block now; or a widget, or a MIME bundle."""
        with self._output.lock:
            self.settle()
            self._output.publish(self, content)
            self.content, self._painted = content, time.monotonic()

    def soon(self, make: Callable[[], Block]) -> None:
        """Show a transient state in a live output. Of rapid updates, only the last is shown."""
        if not self._output.live:
            return
        with self._output.lock:
            wait = self._painted + SECONDS_BETWEEN_FRAMES - time.monotonic()
            self._next = make
            if wait <= 0 or self.content is None:
                self._paint()
            elif self._timer is None:
                # The context tells the kernel which cell the thread speaks for.
                self._timer = threading.Timer(wait, contextvars.copy_context().run, [self._paint])
                self._timer.daemon = True
                self._timer.start()

    def settle(self) -> None:
        """Drop the passing state that was about to be shown."""
        with self._output.lock:
            if self._timer:
                self._timer.cancel()
            self._next = self._timer = None

    def _paint(self) -> None:
        with self._output.lock:
            if self._next and (block := self._next()) != self.content:
                self.show(block)
            self.settle()
            self._painted = time.monotonic()


class Output:
    """A cell's outputs. Each block has its own, so one that a person has unfolded stays so."""

    def __init__(self, *, live: bool) -> None:
        self.live = live  # whether passing states are shown
        self.lock = threading.RLock()
        self.slots: list[Slot] = []
        self._spare: list[Slot] = []
        self._styled: Slot | None = None
        # These are saved now, since `run_python` replaces them while it captures its code's output.
        self._shell = cast(Any, get_ipython())
        self._publisher, self._stream = self._shell.display_pub, sys.stdout

    def slot(self) -> Slot:
        """The place for what comes next."""
        if self._spare:
            return self._spare.pop(0)
        self.slots.append(Slot(self))
        return self.slots[-1]

    def add(self, *blocks: Block) -> list[Slot]:
        """Add blocks as one output, but for figures, which stand alone."""
        together: list[Block] = []
        slots: list[Slot] = []
        for block in (*blocks, None):
            if block is None or block.image:
                for content in filter(None, [together and Block.join(together), block]):
                    slots.append(self.slot())
                    slots[-1].show(content)
                together = []
            else:
                together.append(block)
        return slots

    def shown_since(self, start: int) -> list[Slot]:
        return [s for s in self.slots[start:] if s.content is not None and s not in self._spare]

    def meanwhile(self, block: Block) -> None:
        """Say what is going on, until the next block takes the place."""
        if self.live:
            slot = self.slot()
            slot.show(block)
            self._spare.insert(0, slot)

    def give_back(self, slot: Slot) -> None:
        """Empty a slot, for the next block: the kernel's protocol cannot remove an output."""
        if slot.content is not None:
            slot.show(NOTHING)
        self._spare = [each for each in self.slots if each is slot or each in self._spare]

    def close(self) -> None:
        for slot in self.slots:
            slot.settle()
        for slot in self._spare:
            if slot.content not in (None, NOTHING):
                slot.show(NOTHING)

    def publish(self, slot: Slot, content: Any) -> None:
        if self._styled in (None, slot):
            is_html = isinstance(content, Block) and not content.image
            self._styled = slot if is_html else None
            content = content.styled() if is_html else content
        format_ = self._shell.display_formatter.format
        data, metadata = (content, {}) if isinstance(content, dict) else format_(content)
        transient, update = {"display_id": slot.id}, slot.content is not None
        # Otherwise, after an interrupt while it is sent, the next block would appear beside it.
        slot.content = content
        self._publisher.publish(data, metadata | slot.metadata, transient=transient, update=update)


class Terminal(Output):
    """Output to a terminal, which cannot be redrawn, so only the new part of each state prints."""

    def __init__(self) -> None:
        super().__init__(live=True)
        self._mid_line: Slot | None = None

    def meanwhile(self, block: Block) -> None:
        pass

    def give_back(self, slot: Slot) -> None:
        slot.settle()

    def close(self) -> None:
        super().close()
        self.end_line()

    def end_line(self) -> None:
        if self._mid_line:
            print(file=self._stream, flush=True)
        self._mid_line = None

    def publish(self, slot: Slot, content: Any) -> None:
        before, text = slot.content.text if slot.content else "", content.text
        # A log's start scrolls away, so look for the end of what was printed.
        seen = 0 if text.startswith(before) else text.rfind(before[-200:])
        if before and seen >= 0:
            text = text[seen + len(before[-200:]) :] if seen else text[len(before) :]
            if self._mid_line is not slot:
                text = text.removeprefix("\n")
        if not text:
            return
        if self._mid_line is not slot or seen < 0:
            self.end_line()
        self._stream.write(text)
        self._stream.flush()
        self._mid_line = slot


class Panel(Output):
    """Output that all goes into one slot of a finished cell, since a click cannot add outputs."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(live=True)
        self._slot = slot

    def publish(self, slot: Slot, content: Any) -> None:
        if not isinstance(content, Block):  # a run's card, which stands alone while it lasts
            self._slot.show(content)
            return
        blocks = (content if each is slot else each.content for each in self.slots)
        self._slot.show(Block.join(each for each in blocks if isinstance(each, Block)))
