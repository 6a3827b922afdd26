"""The turn in progress, through which agents, summaries and replays ask, report and save."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from jupyter_agent.agent.history import History
from jupyter_agent.agent.messages import ToolSpec
from jupyter_agent.agent.model import ATTEMPTS, Reply, Request, TooLong, with_retries
from jupyter_agent.agent.providers.base import Model
from jupyter_agent.agent.providers.prices import context_window, why_unpriced
from jupyter_agent.agent.store import Store
from jupyter_agent.agent.turn import Listener, Notice, Turn
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import UserError
from jupyter_agent.project.settings import Settings

REPLY_TOKENS = {"high": 64_000, "xhigh": 64_000, "max": 128_000}  # Thinking counts toward them.
USUAL_REPLY_TOKENS = 32_000
SMALLEST_WINDOW = 2_000  # A server that reports fewer tokens has miscounted, and cut nothing.
SLOW_SECONDS = 20


class Stopped(UserError):
    """A turn that was ended before its answer: by a limit, a loop or a refusal."""


@dataclass
class ActiveTurn:
    turn: Turn
    model: Model
    settings: Settings
    store: Store
    listener: Listener

    _slow_notice_shown: bool = False

    @cached_property
    def window(self) -> int:
        return context_window(self.settings)

    def new_history(
        self, purpose: str, system: list[str], tools: Sequence[ToolSpec] = ()
    ) -> History:
        settings = self.settings
        history = History(
            purpose, settings.model, settings.role, system, [*tools], settings.provider
        )
        history.holds_data = self.settings.share == "sample"
        self.store.histories.append(history)
        return history

    def ask(
        self, history: History, attempts: int = ATTEMPTS, silence: float | None = None
    ) -> Reply:
        """Send a history, and return the reply without adding it."""
        cost = self.turn.usage.cost
        if cost is not None and cost >= self.settings.max_cost:
            raise Stopped(
                f"Stopped at ${cost:.2f}, as `max_cost` for a turn is ${self.settings.max_cost:g}.",
                hint="Ask to continue, or raise the setting.",
            )
        history.sent = len(history.messages)
        self.save()
        try:
            reply = self._request(history, attempts, silence)
        except TooLong as error:
            window = error.fields.get("window")
            if not window or window >= self.window:
                raise
            self.window = window  # The request may fit once it asks for a shorter reply.
            reply = self._request(history, attempts, silence)
        self.turn.scripted = reply.scripted
        self._check_reply(history, reply)
        return reply

    def _request(self, history: History, attempts: int, silence: float | None) -> Reply:
        settings, window = self.settings, self.window
        wanted = settings.max_tokens or REPLY_TOKENS.get(settings.effort, USUAL_REPLY_TOKENS)
        # vLLM refuses a request unless its longest possible reply also fits in the window.
        free = int(0.97 * window) - history.tokens  # The count is partly an estimate.
        room = min(window // 4, max(free, window // 16))
        cache = history.purpose not in ("summarizer", "rewriter")
        request = Request(
            history.system, history.tools, history.messages, min(wanted, room), cache, silence
        )
        listener = self.listener_of(history.purpose)

        def attempt() -> Reply:
            with self._notice_if_slow(history):
                return self.model.reply(request, listener, self._spend)

        return with_retries(attempt, listener, attempts)

    def _check_reply(self, history: History, reply: Reply) -> None:
        read = reply.usage.total_input_tokens
        if self.model.is_local and _was_cut(history, read, self.settings):
            cut = f"The model's server cut the request short: it read only {read:,} tokens."
            advice = "Give the model a larger window there, and set `context_window` to match."
            if self.settings.provider == "ollama":  # Another server may only be counting badly.
                self.listener_of(history.purpose).on_discard()
                raise TooLong(cut, hint=f"{advice} OLLAMA_CONTEXT_LENGTH=32768 does it in Ollama.")
            self.warn(f"{cut} {advice}")
        if read:
            history.read = (len(history.messages), read)
        if unpriced := why_unpriced(reply.usage, self.settings):
            self.warn_once(unpriced)
        if reply.stop_reason == "max_tokens" and not (reply.calls or reply.step.text):
            self.warn(
                "The model used a whole reply for thinking. Raise `max_tokens`, or lower `effort`."
            )

    @contextmanager
    def _notice_if_slow(self, history: History) -> Iterator[None]:
        """Tell the person if a local model is slow, since it has no time limit."""

        def say() -> None:
            self._slow_notice_shown = True
            text = (
                f"The model is still working through about {history.tokens:,} tokens. A local "
                "model can need many minutes, so there is no time limit. Interrupt to stop."
            )
            self.listener.on_notice(Notice(kind="note", text=text))

        # The copied context tells the kernel which cell the thread's output belongs to.
        timer = threading.Timer(SLOW_SECONDS, contextvars.copy_context().run, [say])
        timer.daemon = True
        try:
            if self.model.is_local and not self._slow_notice_shown:
                timer.start()
            yield
        finally:
            timer.cancel()

    def listener_of(self, purpose: str) -> Listener:
        return self.listener if purpose == "analyst" else _OnlyNotices(self.listener)

    def notify(self, kind: Literal["compaction", "replay", "note", "warning"], text: str) -> None:
        notice = Notice(kind=kind, text=text)
        if kind != "warning" or notice not in self.turn.steps:
            self.turn.steps.append(notice)
            self.listener.on_notice(notice)

    def warn(self, text: str) -> None:
        self.notify("warning", text)

    def warn_once(self, text: str) -> None:
        """Warn about the set-up, such as a broken skill, unless an earlier turn already has."""
        notice = Notice(kind="warning", text=text, of_setup=True)
        if not any(notice in turn.steps for turn in self.store.turns):
            self.turn.steps.append(notice)
            self.listener.on_notice(notice)

    def save(self) -> None:
        try:
            self.store.save()
        except (UserError, OSError) as error:  # A project that is read-only can still be asked.
            self.warn(f"This conversation is not being stored, so it cannot be resumed. {error}")

    def _spend(self, usage: Usage) -> None:
        self.turn.usage += usage


def _was_cut(history: History, read: int, settings: Settings) -> bool:
    """Whether a server that counted `read` tokens must have dropped some of the request."""
    # A first request has no earlier count to compare with. But a truncated one fills the window
    # exactly, and a window is usually a power of two.
    unknown = settings.provider == "ollama" and not (settings.context_window or history.read[0])
    fills_window = unknown and any(n.bit_count() == 1 for n in (read, read + 1))
    return SMALLEST_WINDOW <= read < (history.tokens if fills_window else history.fewest_tokens)


class _OnlyNotices(Listener):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def on_notice(self, notice: Notice) -> None:
        self._listener.on_notice(notice)
