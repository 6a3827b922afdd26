"""One kernel's conversation. Each turn is replayed from its recording, or given to the agent."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Collection, Mapping
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import Any, Self

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.answers import check_answer
from jupyter_agent.agent.history import History
from jupyter_agent.agent.loop import Agent
from jupyter_agent.agent.messages import note
from jupyter_agent.agent.prompt import Prompt, describe_tables, read_prompt
from jupyter_agent.agent.providers import model_for
from jupyter_agent.agent.recap import recap
from jupyter_agent.agent.repeats import Errors
from jupyter_agent.agent.replay.find import AskedPrompt, find_recording
from jupyter_agent.agent.store import Store
from jupyter_agent.agent.subagents import run_subagent
from jupyter_agent.agent.turn import Listener, Trace, Turn
from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import Denied, UserError
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.guard.requests import Person
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import user_name
from jupyter_agent.project.layers import conversation_layer
from jupyter_agent.project.presence import attending
from jupyter_agent.reports.numbers import Number, unheld
from jupyter_agent.tools.context import Context, Notebook, Observer, Permissions

# The settings that decide what may be done, and what leaves the machine for where.
_AUDITED = frozenset({"mode", "role", "allow", "share", "provider", "base_url"})


class Conversation:
    """A sequence of turns. Nothing is imported, written or sent before the first prompt."""

    def __init__(self, project: ProjectFolder) -> None:
        self.project = project
        self.permissions = Permissions()
        self._store = Store(project)
        self._errors = Errors()

    @classmethod
    def resume(
        cls, project: ProjectFolder, turn_id: str = "", cell_ids: Collection[str] = ()
    ) -> Self:
        """Continue the conversation that `Store.latest` finds. Its grants are not carried over."""
        conversation = cls(project)
        conversation._store = Store.latest(project, turn_id, cell_ids)
        for turn in conversation._store.turns:
            if turn.status == "running":  # Its process was killed.
                conversation._end_early(turn, KeyboardInterrupt())
        return conversation

    @property
    def turns(self) -> list[Turn]:
        """The turns in the order of their cells. A cell that ran again has only its latest turn."""
        return list({turn.trace.cell or turn.id: turn for turn in self._store.turns}.values())

    @property
    def last(self) -> Turn | None:
        """The turn that was taken most recently."""
        return self._store.turns[-1] if self._store.turns else None

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self._store.turns), Usage())

    def sent(self) -> list[History]:
        """Return all that was sent to the model.

        That is the last request of each history, since it contains the earlier ones.
        """
        return [
            dataclasses.replace(history, messages=history.messages[: history.sent])
            for history in self._store.histories
            if history.sent
        ]

    def configure(self, values: Mapping[str, Any]) -> None:
        """Change settings from the next turn on."""
        if not _AUDITED.isdisjoint(values):
            self._audit_settings(values)
        self.project.configure(values)
        if "mode" in values and self.project.settings.role == "admin":
            # Otherwise a mode set by the tool would override this one.
            self.permissions.mode = None

    def _audit_settings(self, values: Mapping[str, Any]) -> None:
        """Audit a change of settings before it applies, so that leaving `audit` mode is logged."""
        ctx = Context(self.project, "magic", permissions=self.permissions)
        changes = ", ".join(f"{key}={value}" for key, value in values.items() if key in _AUDITED)
        entry = {
            "way_in": ctx.way_in,
            "conversation_id": ctx.conversation_id,
            "mode": ctx.mode,
            "tool": "agent_config",
            "summary": ctx.redactor.text(f"Set {changes}"),
        }
        chain = AuditChain(self.project)
        try:
            conversation_layer(values, self.project.settings)
        except Denied as error:
            chain.append(
                **entry, decision="deny", rule="role", reason=error.message, outcome="refused"
            )
            raise
        try:
            chain.append(
                **entry,
                decision="allow",
                rule="confirmed",
                decided_by=user_name(),
                outcome="success",
            )
        # A read-only project has no audit log, but must still allow sharing less.
        except UserError:
            if ctx.mode == "audit":
                raise

    def ask(
        self,
        prompt: str,
        *,
        listener: Listener | None = None,
        observer: Observer | None = None,
        person: Person | None = None,
        notebook: Notebook | None = None,
        fresh: bool = False,
        accept: bool = False,
        cell: str = "",
    ) -> Turn:
        """Take one turn. Whatever is raised, the conversation can go on afterwards.

        A bad reference or a missing key is raised before there is a turn. After that, the turn is
        in `turns`, and the listener hears of its end, however it ends.

        `fresh` ignores and replaces the prompt's recording. `cell` names the prompt's place in a
        notebook: a later turn at the same place replaces this one. With `accept`, a replay makes
        the current tables the baseline for later checks.
        """
        # This import and those below are late, since a notebook that only runs scripts needs no
        # template engine.
        from jupyter_agent.agent.replay.answer import replay

        settings = self.project.settings
        ctx = Context(
            self.project,
            "model",
            permissions=self.permissions,
            own_scripts=dict(self.last.trace.scripts) if self.last else {},
            person=person,
            notebook=notebook,
            observer=observer or Observer(),
        )
        read = read_prompt(ctx, prompt)
        before = list(takewhile(lambda turn: not cell or turn.trace.cell != cell, self.turns))
        asked = AskedPrompt(ctx, read, before, accept)
        trace = Trace(
            started=time.time(),
            notebook=self.project.notebook,
            cell=cell,
            key=asked.key,
            holds_data=settings.share == "sample",
        )
        turn = Turn(prompt=read.text, model=settings.model, trace=trace)
        with closing(model_for(settings)) as model, attending(self.project.home, turn.id):
            recording = find_recording(asked, fresh=fresh, has_model=model.is_set_up)
            if not recording:
                model.connect()
            active = ActiveTurn(turn, model, settings, self._store, listener or Listener())
            try:
                self._store.turns.append(turn)
                if recording:
                    replay(asked, recording, active)
                else:
                    self._ask_the_model(asked, before, active)
                if not turn.text:
                    active.warn("The model ended its turn without an answer.")
                turn.numbers = _check_numbers(asked, [*before, turn])
                turn.status = "done"
            except BaseException as error:
                self._end_early(turn, error)
                raise
            finally:
                turn.trace.scripts = ctx.own_scripts
                turn.trace.recap = recap(ctx.checkpoint, turn, asked.outcomes, asked.findings)
                active.save()
                active.listener.on_end(turn)
        return turn

    def _ask_the_model(self, asked: AskedPrompt, before: list[Turn], active: ActiveTurn) -> None:
        from jupyter_agent.agent.replay.filling import LiveAnswer
        from jupyter_agent.agent.replay.record import Recorder

        recorder = Recorder(asked, active.turn)
        delegate = partial(run_subagent, active, recorder.add_read)
        ctx = dataclasses.replace(asked.ctx, delegate=delegate)
        prompt, turn = asked.prompt, active.turn
        if tables := describe_tables(ctx, prompt.text):
            turn.trace.tables, (*told, typed) = tables, prompt.parts
            prompt = Prompt(prompt.text, [*told, note(tables), typed])
        agent = Agent(ctx, active, "analyst", prompt, turn, self._errors, recorder.add)
        agent.run(self._history, before, LiveAnswer(asked, active, recorder.runs))
        recorder.finish(active)

    @property
    def _history(self) -> History | None:
        histories = reversed(self._store.histories)
        return next((each for each in histories if each.purpose == "analyst"), None)

    def _end_early(self, turn: Turn, error: BaseException) -> None:
        if isinstance(error, Exception):
            turn.status = "failed"
            turn.error = str(error) if isinstance(error, UserError) else type(error).__name__
        else:
            turn.status = "interrupted"
        history = self._history
        if history and turn.id in history.turns:
            # The error's own text is left out, because it has not passed the outbound checkpoint.
            history.end_early("It was stopped." if turn.error else "The person interrupted it.")


def _check_numbers(asked: AskedPrompt, turns: list[Turn]) -> list[Number]:
    """Check an answer's numbers.

    A replayed turn has not read the tables that its prompt names, so they are read now if a number
    is found nowhere else.
    """
    ctx, given = asked.ctx, _quotable_text(asked, turns[-1])
    numbers = check_answer(ctx.project, turns, given)
    unread = [each for each in turns if each.replayed and not each.trace.tables]
    if not (unread and unheld(numbers)):
        return numbers
    for turn in unread:
        turn.trace.tables = describe_tables(ctx, turn.prompt)
    return check_answer(ctx.project, turns, given)


def _quotable_text(asked: AskedPrompt, turn: Turn) -> str:
    """Return the text whose numbers need no source: the prompt's values, and nearby code."""
    given, notebook = [str(asked.references.values)], asked.ctx.notebook
    if notebook and not turn.trace.runs:
        given += [*notebook.recent_cells(), str(notebook.last_error() or "")]
        given += asked.ctx.seen_cells.values()
    return "\n".join(given)
