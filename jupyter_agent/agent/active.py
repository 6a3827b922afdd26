"""A turn under way. Its agents, summaries and replay ask, report and save through this."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jupyter_agent.agent.history import History
from jupyter_agent.agent.messages import ToolSpec
from jupyter_agent.agent.model import ATTEMPTS, SILENCE, Model, Reply, Request, reply_with_retries
from jupyter_agent.agent.store import Store
from jupyter_agent.agent.turn import Listener, Notice, Turn
from jupyter_agent.agent.usage import Usage, context_window
from jupyter_agent.errors import UserError
from jupyter_agent.project.settings import Settings


class Stopped(UserError):
    """A turn that was ended before its answer: by a limit, a loop or a refusal."""


@dataclass
class ActiveTurn:
    turn: Turn
    model: Model
    settings: Settings
    store: Store
    listener: Listener

    @property
    def window(self) -> int:
        return self.settings.context_window or context_window(self.settings.model)

    def new_history(
        self, purpose: str, system: list[str], tools: Sequence[ToolSpec] = ()
    ) -> History:
        history = History(purpose, self.settings.model, self.settings.role, system, list(tools))
        history.holds_data = self.settings.share == "sample"
        self.store.histories.append(history)
        return history

    def ask(self, history: History, attempts: int = ATTEMPTS, silence: float = SILENCE) -> Reply:
        """Send a history, and return the reply without adding it."""
        cost = self.turn.usage.cost
        if cost is not None and cost >= self.settings.max_cost:
            raise Stopped(
                f"Stopped at ${cost:.2f}, as `max_cost` for a turn is ${self.settings.max_cost:g}.",
                hint="Ask to continue, or raise the setting.",
            )
        request = Request(
            history.system,
            history.tools,
            history.messages,
            max_tokens=min(self.settings.max_tokens, self.window // 4),
            cache=history.purpose not in ("summarizer", "rewriter"),
            silence=silence,
        )
        history.sent = len(history.messages)
        self.save()
        listener = self.listener_of(history.purpose)
        reply = reply_with_retries(self.model, request, listener, self._spend, attempts)
        self.turn.scripted = reply.scripted
        return reply

    def listener_of(self, purpose: str) -> Listener:
        return self.listener if purpose == "analyst" else _OnlyNotices(self.listener)

    def notify(self, kind: Literal["compaction", "replay", "note", "warning"], text: str) -> None:
        notice = Notice(kind=kind, text=text)
        if kind != "warning" or notice not in self.turn.steps:
            self.turn.steps.append(notice)
            self.listener.on_notice(notice)

    def warn(self, text: str) -> None:
        self.notify("warning", text)

    def save(self) -> None:
        try:
            self.store.save()
        except (UserError, OSError) as error:  # A project that is read-only can still be asked.
            self.warn(f"This conversation is not being stored, so it cannot be resumed. {error}")

    def _spend(self, usage: Usage) -> None:
        self.turn.usage += usage


class _OnlyNotices(Listener):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def on_notice(self, notice: Notice) -> None:
        self._listener.on_notice(notice)
