"""Replaying a turn, and showing its recorded answer only while that is still true."""

from __future__ import annotations

import re
from functools import partial

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.answers import numbers_from_results, still_in_results
from jupyter_agent.agent.recap import describe_call, join_calls, table_heads
from jupyter_agent.agent.replay import copied, writings
from jupyter_agent.agent.replay.filling import (
    NOTHING_LEFT,
    GluedValues,
    rests_on,
    warn_and_show,
    without_tags,
)
from jupyter_agent.agent.replay.find import AskedPrompt
from jupyter_agent.agent.replay.references import CannotFollow
from jupyter_agent.agent.replay.run_again import Replay
from jupyter_agent.agent.rewriter import rewrite
from jupyter_agent.agent.store import recent_turns
from jupyter_agent.agent.turn import ReplyStep
from jupyter_agent.project.recordings import Recording
from jupyter_agent.reports.filling.template import Template
from jupyter_agent.runs.ranges import misfits
from jupyter_agent.wording import listed

OUTDATED = (
    "The results differ from the recorded ones, so the recorded answer is not shown. "
    "Any tables and figures shown are current."
)


def replay(asked: AskedPrompt, recording: Recording, active: ActiveTurn) -> None:
    turn = active.turn
    turn.replayed, turn.recording, turn.work = True, asked.key, recording.steps
    turn.model, turn.scripted = recording.model, recording.scripted
    source = f"It was recorded with {recording.model}"
    if recording.scripted:
        source = "Its replies were scripted, not a model's"
    active.notify("replay", f"Replay of {asked.key}. {source}. To ask again, add --fresh.")
    if recording.has_result and not recording.steps:  # Its answer may say that it mended a cell.
        active.notify("replay", "A replay changes no cell of the notebook.")
    asked.references.check(recording.fixed)
    keys = [each.trace.key for each in asked.before]
    if recording.after and keys and recording.after not in keys:
        active.warn(
            "This was recorded after another question than those above. "
            "If the prompt refers back to them, ask again with --fresh."
        )

    results = Replay(asked, recording, active).run()
    changes = [*asked.changes(recording), *copied.changed(asked, recording)]
    turn.trace.runs, turn.trace.results = asked.runs.now, asked.digest([*results, *changes])
    if turn.trace.results != recording.results:
        _refuse_cut_tables(asked, recording)
    if changes:
        active.warn(
            f"The recorded answer rested on {listed(changes)}, which has changed since. "
            "Ask again with --fresh."
        )
    turn.steps.append(reply := _answer(asked, recording, active, bool(changes)))
    active.listener.on_reply(reply)


def _refuse_cut_tables(asked: AskedPrompt, recording: Recording) -> None:
    """Stop if a recorded cell range covers only a part of the new table."""
    for warning in misfits(asked.ctx.project, asked.runs.now):
        if warning not in recording.cuts:
            raise CannotFollow(
                f"The replay cannot follow the new data, so its results are wrong. {warning}"
            )


def _answer(
    asked: AskedPrompt, recording: Recording, active: ActiveTurn, has_changes: bool
) -> ReplyStep:
    turn, written = active.turn, recording.written
    answer = asked.runs.follow("\n".join(recording.answer), recording.uses)
    turns, turn.trace.written = [*asked.before, turn], written
    earlier = rests_on(asked, written) if written else []
    changed = (turn.trace.results, earlier) != (recording.results, recording.rests_on)
    changed = changed or not still_in_results(
        without_tags(answer, written), recording.checked, turns
    )
    writings.restore_bases(asked.ctx, recording, changed=changed)
    for doubt in writings.outdated_warnings(asked.ctx, recording) if changed else ():
        active.warn(doubt)

    def rewritten_answer(old: str) -> str:
        # A turn that only wrote files has no new results, and a new answer would suggest that the
        # files were rewritten too.
        if (writings.wrote(recording) and not turn.calls) or active.settings.replay != "auto":
            return ""
        if copied.changed(asked, recording):  # The new results answer last month's question.
            return ""
        # If what the turn read has changed, an earlier rewrite no longer applies.
        kept = "" if has_changes else _rewritten_before(asked, active, earlier)
        new = kept or _rewrite(asked, active, old)
        turn.rewritten, turn.trace.checked = bool(new), numbers_from_results(new, turns)
        turn.trace.rewrite, turn.trace.rests_on = new, earlier
        return new

    if written is None or has_changes:
        turn.outdated = changed
        return ReplyStep(
            text=(rewritten_answer(without_tags(answer, written)) or OUTDATED)
            if changed
            else answer
        )
    steps, given = GluedValues(asked, turn.trace.runs).steps, asked.references.parameters
    fill = partial(Template(answer).fill, written, steps, changed=changed, parameters=given)
    judged = fill()
    if judged.stale and (new := rewritten_answer("\n\n".join(judged.stale)).strip()):
        parts = re.split(r"\n\s*\n", new)
        judged = fill(rewritten=parts if len(parts) == len(judged.stale) else [new])
    otherwise = OUTDATED if changed else NOTHING_LEFT
    return ReplyStep(text=answer, filled=warn_and_show(judged, active, otherwise))


def _rewritten_before(asked: AskedPrompt, active: ActiveTurn, earlier: list[str]) -> str:
    """Return an earlier rewrite for these same results, so that Run All pays for it only once."""
    turn = active.turn
    for other in recent_turns(asked.ctx.project, holding=turn.trace.results):
        same = (other.trace.key, other.trace.results) == (turn.trace.key, turn.trace.results)
        same &= other.rewritten and other.trace.rests_on == earlier
        text = other.trace.rewrite or other.text
        if same and still_in_results(text, other.trace.checked, [*asked.before, turn]):
            turn.model, turn.scripted = other.model, other.scripted
            active.notify("replay", "The answer is one that was rewritten for these results.")
            return text
    return ""


def _rewrite(asked: AskedPrompt, active: ActiveTurn, old: str) -> str:
    heads = (table_heads(asked.ctx.project, each.effects) for each in asked.outcomes)
    tables = [f"[first rows of {name}]\n{rows}" for each in heads for name, rows in each.items()]
    return rewrite(
        active,
        asked.ctx.checkpoint,
        asked.prompt,
        earlier_turn=asked.previous.trace.recap if asked.previous else "",
        old_answer=old,
        new_results=join_calls([*map(describe_call, asked.outcomes), *tables]),
    )
