"""A turn taken from its recording, and the recording of one that was not."""

from __future__ import annotations

import re
from collections.abc import Callable

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.answers import lasting_numbers
from jupyter_agent.agent.prompt import Prompt
from jupyter_agent.agent.recap import table_heads, tell_call, tell_calls
from jupyter_agent.agent.recordings import shelf
from jupyter_agent.agent.recordings.following import References
from jupyter_agent.agent.recordings.format import Recording, Work
from jupyter_agent.agent.recordings.own_runs import OwnRuns
from jupyter_agent.agent.recordings.recorder import Recorder, text_of
from jupyter_agent.agent.recordings.replay import Replay
from jupyter_agent.agent.recordings.results import digest
from jupyter_agent.agent.rewriter import rewrite
from jupyter_agent.agent.store import recent_turns
from jupyter_agent.agent.turn import CallStep, Notice, ReplyStep, Turn
from jupyter_agent.errors import UserError
from jupyter_agent.project.references import find_references
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context

OUTDATED = (
    "The results differ from the recorded ones, so the recorded answer is not shown. "
    "Any tables and figures above are current."
)


def _writings(recording: Recording) -> list[str]:
    """The reports and other files that a turn wrote. A report's text counts as the report."""
    names = []
    for step in recording.steps:
        if step.type == "call" and step.tool == "save_report":
            names.append(f"The report `{step.made}`")
        elif step.type == "file":
            report = re.match(r"analysis/reports/([^/]+)/", step.id)
            names.append(f"The report `{report[1]}`" if report else step.id)
    return list(dict.fromkeys(names))


class Take:
    """One prompt at its place in a conversation, to be replayed or else recorded."""

    def __init__(self, ctx: Context, prompt: Prompt, before: list[Turn]) -> None:
        self._ctx, self._prompt = ctx, prompt
        self._before = [turn for turn in before if turn.status == "done"]
        # A prompt that names nothing is taken to be about the turn or the error before it.
        names_nothing = not find_references(prompt.text)
        self._previous = self._before[-1] if self._before and names_nothing else None
        self._after = self._previous.trace.key if self._previous else ""
        self.key = shelf.recording_id(prompt.text, self._after)
        self.references = References(ctx, prompt.text, self._before)
        self._recorder = Recorder(ctx, self.references)
        self._runs = OwnRuns(ctx, ((turn.trace.key, turn.trace.runs) for turn in self._before))
        error = ctx.notebook.last_error() if ctx.notebook else None
        self._error = digest([type(error).__name__, str(error)]) if error and names_nothing else ""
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
        # "Why did that fail?" is another question after another error.
        other_error = recording and self._error and recording.error not in ("", self._error)
        if other_error and replay == "auto":
            return None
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

    def record(self, exchange: ActiveTurn) -> None:
        ctx, turn = self._ctx, exchange.turn
        kept = self._recorder.finish()
        self._runs.now += kept.runs
        turn.work, turn.trace.runs = kept.steps, kept.runs
        turn.trace.results = self._digest(kept.results)
        settings = ctx.project.settings
        if settings.replay == "off" or "readonly" in (ctx.mode, settings.role) or not turn.text:
            return
        recording = Recording(
            prompt=turn.prompt.split("\n"),
            after=self._after or self._built_on(turn.work),
            error="" if kept.runs else self._error,
            model=turn.model,
            scripted=turn.scripted,
            steps=turn.work,
            fixed=self.references.fixed(turn.work),
            uses=self._runs.uses("\n".join([*map(text_of, turn.work), turn.text]), turn.prompt),
            results=turn.trace.results,
            answer=ctx.redactor.text(turn.text).split("\n"),
            checked=self._held(ctx.redactor.text(turn.text), turn),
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

    def replay(self, recording: Recording, exchange: ActiveTurn) -> None:
        turn = exchange.turn
        turn.replayed, turn.recording, turn.work = True, self.key, recording.steps
        turn.model, turn.scripted = recording.model, recording.scripted
        source = "Its replies were scripted, not a model's" if turn.scripted else ""
        label = [f"Replay of {self.key}", source or f"It was recorded with {recording.model}"]
        exchange.notify("replay", ". ".join(label) + ".")
        self.references.check(recording.fixed)
        if recording.after and self._before and not self._follows(recording.after):
            exchange.warn(
                "This was recorded after another question than those above. "
                "If the prompt refers back to them, ask again with --fresh."
            )

        def note(outcome: Outcome) -> None:
            self._calls.append(tell_call(outcome))
            turn.steps.append(CallStep.of(outcome))
            exchange.save()

        results = Replay(self._ctx, recording, self._runs, note, self._sayer(exchange)).run()
        turn.trace.runs, turn.trace.results = self._runs.now, self._digest(results)
        answer = self._runs.follow("\n".join(recording.answer), recording.uses)
        same = turn.trace.results == recording.results
        turn.outdated = not (same and self._still_holds(answer, recording.checked, turn))
        if turn.outdated:
            writings = _writings(recording)
            for name in writings:
                exchange.warn(
                    f"{name} was written for the recorded results, not these. "
                    "To have it written again, ask with --fresh."
                )
            # A turn that only wrote has no new results, and a new answer would pass for a new text.
            answer = "" if writings and not turn.calls else self._new_answer(answer, exchange)
            turn.rewritten, turn.trace.checked = bool(answer), self._held(answer, turn)
            answer = answer or OUTDATED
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

    def _sayer(self, exchange: ActiveTurn) -> Callable[[str], None]:
        def say(text: str) -> None:
            notice = Notice(kind="replay", text=self._ctx.redactor.text(text))
            if notice not in exchange.turn.steps:
                exchange.notify("replay", notice.text)

        return say

    def _digest(self, results: list[str]) -> str:
        """A follow-up's answer also rests on the results before it, even if it made no call."""
        earlier = self._previous.trace.results if self._previous else ""
        return digest([earlier, self.references.contents, results])

    def _built_on(self, steps: list[Work]) -> str:
        """The turn whose script this one runs, as after "do the same for" another file."""
        reused = {step.id for step in steps if step.type == "script" and not step.written}
        for turn in self._before:
            if any(step.type == "script" and step.id in reused for step in turn.work):
                return turn.trace.key
        return ""

    def _follows(self, key: str) -> bool:
        return any(turn.trace.key == key for turn in self._before)

    def _held(self, answer: str, turn: Turn) -> list[str]:
        numbers = lasting_numbers(answer, [*self._before, turn])
        return list(dict.fromkeys(each.text for each in numbers if each.source is not None))

    def _still_holds(self, answer: str, checked: list[str], turn: Turn) -> bool:
        """A log is not compared whole, as it has times in it. What the answer took from it is."""
        numbers = lasting_numbers(answer, [*self._before, turn])
        return not any(each.source is None and each.text in checked for each in numbers)

    def _new_answer(self, old: str, exchange: ActiveTurn) -> str:
        """An answer to new results. Once it is written, the next Run All does not pay for it."""
        turn = exchange.turn
        if exchange.settings.replay != "auto":
            return ""
        same = turn.trace.key, turn.trace.results
        for other in recent_turns(self._ctx.project, holding=turn.trace.results):
            fits = other.rewritten and (other.trace.key, other.trace.results) == same
            if fits and self._still_holds(other.text, other.trace.checked, turn):
                turn.model, turn.scripted = other.model, other.scripted
                exchange.notify("replay", "The answer is one that was rewritten for these results.")
                return other.text
        heads = (table_heads(self._ctx.project, call.effects) for call in exchange.turn.calls)
        tables = [
            f"[first rows of {name}]\n{rows}" for each in heads for name, rows in each.items()
        ]
        return rewrite(
            exchange,
            self._ctx.checkpoint,
            self._prompt,
            earlier_turn=self._previous.trace.recap if self._previous else "",
            old_answer=old,
            new_results=tell_calls([*self._calls, *tables]),
        )
