"""One kernel's exchange with the model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from jupyter_agent.agent.exchange import Exchange
from jupyter_agent.agent.history import History
from jupyter_agent.agent.loop import Loop
from jupyter_agent.agent.messages_api import connect
from jupyter_agent.agent.prompt import read_prompt
from jupyter_agent.agent.repeats import Errors
from jupyter_agent.agent.store import Records
from jupyter_agent.agent.subagents import run_subagent
from jupyter_agent.agent.thread import Thread
from jupyter_agent.agent.turn import Listener, Silent, Turn
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import UserError
from jupyter_agent.guard.requests import Person
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context, Notebook, Observer, Permissions


class Conversation:
    """Making one is free: nothing is imported, written or sent before the first prompt."""

    def __init__(self, project: ProjectFolder) -> None:
        self.project = project
        self.permissions = Permissions()
        self._records = Records(project)
        self._errors = Errors()

    @classmethod
    def resume(cls, project: ProjectFolder) -> Self:
        """Continue this user's last conversation. What was granted in it is not carried over."""
        conversation = cls(project)
        conversation._records = Records.latest(project)
        for turn in conversation.turns:
            if turn.status == "running":  # Its process was killed.
                conversation._end_early(turn, KeyboardInterrupt())
        return conversation

    @property
    def turns(self) -> list[Turn]:
        return self._records.turns

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self.turns), Usage())

    def sent(self) -> list[dict[str, Any]]:
        """All that left the machine: the last request of each history, which holds the others."""
        return [
            {
                "purpose": history.head.purpose,
                "model": history.head.model,
                "system": history.head.system,
                "tools": history.head.tools,
                "messages": history.messages[: history.sent],
            }
            for history in self._records.histories
            if history.sent
        ]

    def configure(self, values: Mapping[str, Any]) -> None:
        """Change settings from the next turn on."""
        self.project.configure(values)
        if "mode" in values and self.project.settings.role == "admin":
            self.permissions.mode = None  # Or a mode set by the tool would hide this one.

    def ask(
        self,
        prompt: str,
        *,
        listener: Listener | None = None,
        observer: Observer | None = None,
        person: Person | None = None,
        notebook: Notebook | None = None,
        fresh: bool = False,
    ) -> Turn:
        """Take one turn. Whatever is raised, the conversation can go on afterwards.

        A bad reference or a missing key is raised before there is a turn. After that, the turn is
        in `turns`, and the listener hears of its end, however it ends.

        `fresh` rules out a replay.
        """
        settings = self.project.settings
        ctx = Context(
            self.project,
            "model",
            permissions=self.permissions,
            person=person,
            notebook=notebook,
            observer=observer or Observer(),
        )
        read = read_prompt(ctx, prompt)
        with connect(settings.base_url or None) as model:
            turn = Turn(prompt=read.text, model=settings.model)
            exchange = Exchange(model, settings, self._records, turn, listener or Silent())
            ctx = dataclasses.replace(ctx, delegate=partial(run_subagent, exchange))
            try:
                self.turns.append(turn)
                thread = Thread(ctx, exchange, "analyst", read, self._history)
                Loop(ctx, exchange, thread, turn, self._errors).run()
                if not turn.text:
                    exchange.warn("The model ended its turn without an answer.")
                turn.status = "done"
            except BaseException as error:
                self._end_early(turn, error)
                raise
            finally:
                exchange.save()
                exchange.listener.on_end(turn)
        return turn

    @property
    def _history(self) -> History | None:
        histories = reversed(self._records.histories)
        return next((each for each in histories if each.head.purpose == "analyst"), None)

    def _end_early(self, turn: Turn, error: BaseException) -> None:
        if isinstance(error, Exception):
            turn.status = "failed"
            turn.error = str(error) if isinstance(error, UserError) else type(error).__name__
        else:
            turn.status = "interrupted"
        if history := self._history:
            # Not the error's own words, which have not passed the outbound checkpoint.
            history.end_early("It was stopped." if turn.error else "The person interrupted it.")
