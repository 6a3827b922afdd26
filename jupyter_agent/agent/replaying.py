"""A turn taken from its recording, and the recording of one that was not."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from jupyter_agent.agent.exchange import Exchange
from jupyter_agent.agent.history import Head, History, text_block
from jupyter_agent.agent.layers import render
from jupyter_agent.agent.messages_api import connect, may_connect
from jupyter_agent.agent.model import ModelError
from jupyter_agent.agent.prompt import Prompt
from jupyter_agent.agent.recap import tell_call, tell_calls
from jupyter_agent.agent.recordings import shelf
from jupyter_agent.agent.recordings.following import References
from jupyter_agent.agent.recordings.format import Recording
from jupyter_agent.agent.recordings.recorder import Recorder
from jupyter_agent.agent.recordings.replay import Replay
from jupyter_agent.agent.recordings.results import digest
from jupyter_agent.agent.turn import CallStep, ReplyStep, Turn
from jupyter_agent.errors import UserError
from jupyter_agent.project.references import find_references
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context

REWRITE_SILENCE = 15  # Seconds. A batch should not hang on a model that it can do without.
OUTDATED = (
    "The results differ from the recorded ones, so the recorded answer is not shown. "
    "The tables and figures are current."
)


class Take:
    """One prompt at its place in a conversation, to be replayed or else recorded."""

    def __init__(self, ctx: Context, prompt: Prompt, before: list[Turn]) -> None:
        self._ctx, self._prompt = ctx, prompt
        self._before = [turn for turn in before if turn.status == "done"]
        follows = self._before and not find_references(prompt.text)
        self._previous = self._before[-1] if follows else None
        self._after = self._previous.trace.key if self._previous else ""
        self.key = shelf.recording_id(prompt.text, self._after)
        self.references = References(ctx, prompt.text, (turn.prompt for turn in self._before))
        self._recorder = Recorder(ctx, self.references)
        self._calls: list[str] = []
        self._unrecordable = ""

    def find(self, fresh: bool) -> Recording | None:
        """Its recording, if that is to be replayed."""
        project = self._ctx.project
        replay = project.settings.replay
        if fresh and replay == "only":
            raise UserError('--fresh asks the model, which `replay = "only"` rules out.')
        if fresh or replay == "off":
            return None
        recording = shelf.load(project, self.key, self._prompt.text)
        if recording is None and replay == "only":
            after = ", after the turn before it," if self._previous else ""
            raise UserError(
                f"This prompt{after} has no recording in {project.root / shelf.FOLDER}.",
                hint='Ask it once with `replay = "auto"`, and keep that folder with the notebook.',
            )
        return recording

    def note(self, outcome: Outcome) -> None:
        """Follows the calls of a live turn."""
        self._calls.append(tell_call(outcome))
        try:
            self._recorder.add(outcome)
        except (UserError, OSError) as error:  # Its node or its output has just been removed.
            self._unrecordable = str(error)

    def record(self, exchange: Exchange) -> None:
        ctx, turn = self._ctx, exchange.turn
        turn.work, results = self._recorder.finish()
        turn.trace.results = self._digest(results)
        settings = ctx.project.settings
        if settings.replay == "off" or "readonly" in (ctx.mode, settings.role) or not turn.text:
            return
        recording = Recording(
            prompt=turn.prompt.split("\n"),
            after=self._after,
            model=turn.model,
            scripted=turn.scripted,
            steps=turn.work,
            fixed=self.references.fixed(turn.work),
            results=turn.trace.results,
            answer=ctx.redactor.text(turn.text).split("\n"),
        )
        try:
            if self._unrecordable:
                raise UserError(self._unrecordable)
            shelf.save(ctx.project, self.key, recording)
        except UserError as error:
            exchange.warn(f"This turn was not recorded. {error}")
            return
        turn.recording = self.key
        for each in recording.fixed:
            if "$" in each.reference or each.reference.startswith("@var:"):
                exchange.warn(f"A replay will stop if {each.reference} changes: {each.reason}.")

    def replay(self, recording: Recording, exchange: Exchange) -> None:
        turn = exchange.turn
        turn.replayed, turn.recording, turn.work = True, self.key, recording.steps
        turn.model, turn.scripted = recording.model, recording.scripted
        source = "Its replies were scripted, not a model's" if turn.scripted else ""
        label = [f"Replay of {self.key}", source or f"It was recorded with {recording.model}"]
        exchange.notify("replay", ". ".join(label) + ".")
        self.references.check(recording.fixed)

        def note(outcome: Outcome) -> None:
            self._calls.append(tell_call(outcome))
            turn.steps.append(CallStep.of(outcome))
            exchange.save()

        runs = {
            run["analysis_node_id"]: run["run_id"]
            for earlier in self._before
            for run in earlier.runs
            if run.get("success") and "analysis_node_id" in run
        }
        replay = Replay(self._ctx, runs, note, self._sayer(exchange))
        for step in recording.steps:
            replay.do(step)
        turn.trace.results = self._digest(replay.results)
        turn.outdated = turn.trace.results != recording.results
        answer = "\n".join(recording.answer)
        if turn.outdated:
            for step in recording.steps:
                if step.type == "file" or (step.type == "call" and step.tool == "save_report"):
                    name = step.id if step.type == "file" else f"The report `{step.made}`"
                    exchange.warn(f"{name} was written for the recorded results, not these.")
            answer = self._rewrite(answer, exchange) or OUTDATED
        turn.steps.append(reply := ReplyStep(text=self._ctx.redactor.text(answer)))
        exchange.listener.on_reply(reply)

    def recap(self, turn: Turn) -> str:
        """What a model needs in order to go on from this turn without having seen it."""
        checkpoint = self._ctx.checkpoint
        # A recorded answer may quote data that a model was allowed to see then, and is not now.
        answer = checkpoint.data(turn.text) if turn.replayed else turn.text
        asked = [f"{s.question} {s.answer}" for s in turn.work if s.type == "question"]
        scripts = [f"`{s.id}`" for s in turn.work if s.type == "script"]
        lines = [
            f"The person asked: {turn.prompt}",
            f"You asked them: {checkpoint.data(' '.join(asked))}" if asked else "",
            f"Scripts used: {', '.join(dict.fromkeys(scripts))}" if scripts else "",
            tell_calls(self._calls),
            f"You answered: {answer}" if turn.status == "done" else "It ended early.",
        ]
        return checkpoint.text("\n".join(filter(None, lines)))

    def _sayer(self, exchange: Exchange) -> Callable[[str], None]:
        return lambda text: exchange.notify("replay", self._ctx.redactor.text(text))

    def _digest(self, results: list[str]) -> str:
        """A follow-up's answer also rests on the results before it, even if it made no call."""
        earlier = self._previous.trace.results if self._previous else ""
        return digest([earlier, self.references.values, results])

    def _rewrite(self, old: str, exchange: Exchange) -> str:
        settings, checkpoint = exchange.settings, self._ctx.checkpoint
        usable = settings.replay == "auto" and checkpoint.shares_data
        if not usable or not may_connect(settings.base_url):
            return ""
        history = History(Head("rewriter", settings.model, settings.role, [render("rewriter")], []))
        parts = {
            "earlier_turn": self._previous.trace.recap if self._previous else "",
            "old_answer": old,
            "new_results": tell_calls(self._calls),
        }
        texts = (f"<{name}>\n{text}\n</{name}>" for name, text in parts.items() if text)
        history.add_user([*(text_block(checkpoint.text(t)) for t in texts), *self._prompt.blocks])
        exchange.records.histories.append(history)
        try:
            with connect(settings.base_url or None, REWRITE_SILENCE) as model:
                reply = dataclasses.replace(exchange, model=model, attempts=1).ask(history)
        except ModelError as error:
            exchange.warn(f"The answer could not be rewritten. {error.message}")
            return ""
        if reply.stop_reason != "end_turn" or not reply.step.text.strip():
            return ""
        exchange.turn.model = settings.model
        exchange.notify("replay", "The results have changed, so the model rewrote the answer.")
        return reply.step.text
