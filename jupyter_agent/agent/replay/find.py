"""Finding the recording for a prompt at its place in a conversation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from jupyter_agent.agent.prompt import Prompt
from jupyter_agent.agent.replay import files
from jupyter_agent.agent.replay.compare import changed_since, digest, shown_cells
from jupyter_agent.agent.replay.own_runs import ConversationRuns
from jupyter_agent.agent.replay.profiles import Profiles
from jupyter_agent.agent.replay.references import References
from jupyter_agent.agent.turn import Turn
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.recordings import FOLDER, Recording
from jupyter_agent.project.references import find_references
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context


class AskedPrompt:
    """A prompt with its context: its references' values, and the turns and cells before it.

    It is made before the turn, which may change those.
    """

    def __init__(self, ctx: Context, prompt: Prompt, before: list[Turn], accept: bool) -> None:
        self.profiles = Profiles()
        self.ctx, self.prompt = dataclasses.replace(ctx, before_runs=self.profiles.note), prompt
        self.accept = accept  # If set, a replay makes the current tables the baseline.
        self.before = [turn for turn in before if turn.status == "done"]
        # A prompt that names nothing is taken to be about the turn, cells or error before it.
        self.names_nothing = not find_references(prompt.text)
        self.previous = self.before[-1] if self.before and self.names_nothing else None
        self.after = self.previous.trace.key if self.previous else ""
        self.key = files.recording_id(prompt.text, self.after)
        self.references = References(ctx, prompt.text, self.before)
        self.runs = ConversationRuns(ctx, ((e.trace.key, e.trace.runs) for e in self.before))
        self.cells = shown_cells(ctx)
        error = ctx.notebook.last_error() if ctx.notebook and self.names_nothing else None
        self.error = digest([type(error).__name__, str(error)]) if error else ""
        self.outcomes: list[Outcome] = []  # These are the turn's calls so far, live or replayed.
        self.findings: list[Quoting] = []  # These come from a replay's checks on new data.

    def changes(self, recording: Recording) -> list[str]:
        """Name each thing, other than runs, that the recorded answer rested on and that changed."""
        found = changed_since(self.ctx, recording)
        if self.error and recording.error not in ("", self.error):
            found.append("the notebook's last error")
        then, now = recording.cells, self.cells
        # A kernel that was started afresh has run each cell only once, and so may show fewer.
        if then is not None and now is not None and (now[-1:] != then[-1:] or {*now} - {*then}):
            found.append("the cells above")
        return found

    def digest(self, results: list[str]) -> str:
        """Digest a turn's results.

        A follow-up includes the previous turn's, since its answer rests on them even if it made no
        call.
        """
        earlier = self.previous.trace.results if self.previous else ""
        return digest([earlier, self.references.contents, results])


def find_recording(
    asked: AskedPrompt, *, fresh: bool, has_model: Callable[[], bool]
) -> Recording | None:
    """Return the recording to replay, or None if the model is to be asked."""
    project = asked.ctx.project
    replay = project.settings.replay
    if fresh and replay == "only":
        raise UserError('--fresh asks the model, which `replay = "only"` rules out.')
    if fresh or replay == "off":
        return None
    recording = files.load(project, asked.key, asked.prompt.text)
    if recording is None and replay == "only":
        after = ", after the turn before it," if asked.previous else ""
        raise UserError(
            f"This prompt{after} has no recording in {project.root / FOLDER}.",
            hint='Ask it once with `replay = "auto"`, and keep that folder with the notebook.',
        )
    if recording and replay == "auto" and _should_ask_again(asked, recording) and has_model():
        return None
    return recording


def _should_ask_again(asked: AskedPrompt, recording: Recording) -> bool:
    if not recording.has_result and asked.ctx.person:
        # An answer with no results may be a refusal whose cause the person has since removed.
        return True
    # With no work to do again, a question about something that has changed is a new question.
    other_error = asked.error and recording.error not in ("", asked.error)
    return bool(other_error or (not recording.acts and asked.changes(recording)))
