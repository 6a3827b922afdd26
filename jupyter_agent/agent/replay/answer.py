"""A replayed turn, and its answer: the recorded one only for as long as that is true."""

from __future__ import annotations

import re

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.answers import held_numbers, still_held
from jupyter_agent.agent.recap import table_heads, tell_call, tell_calls
from jupyter_agent.agent.replay.find import Asked
from jupyter_agent.agent.replay.references import CannotFollow
from jupyter_agent.agent.replay.run_again import Replay
from jupyter_agent.agent.rewriter import rewrite
from jupyter_agent.agent.store import recent_turns
from jupyter_agent.agent.turn import ReplyStep
from jupyter_agent.project.recordings import Recording
from jupyter_agent.runs.ranges import misfits
from jupyter_agent.tools.builtin.reports import save_report
from jupyter_agent.wording import listed

OUTDATED = (
    "The results differ from the recorded ones, so the recorded answer is not shown. "
    "Any tables and figures above are current."
)


def replay(asked: Asked, recording: Recording, active: ActiveTurn) -> None:
    turn = active.turn
    turn.replayed, turn.recording, turn.work = True, asked.key, recording.steps
    turn.model, turn.scripted = recording.model, recording.scripted
    source = f"It was recorded with {recording.model}"
    if recording.scripted:
        source = "Its replies were scripted, not a model's"
    active.notify("replay", f"Replay of {asked.key}. {source}. To ask again, add --fresh.")
    asked.references.check(recording.fixed)
    keys = [each.trace.key for each in asked.before]
    if recording.after and keys and recording.after not in keys:
        active.warn(
            "This was recorded after another question than those above. "
            "If the prompt refers back to them, ask again with --fresh."
        )

    results = Replay(asked, recording, active).run()
    changes = asked.changes(recording)
    turn.trace.runs, turn.trace.results = asked.runs.now, asked.digest([*results, *changes])
    if turn.trace.results != recording.results:
        _refuse_cut_tables(asked, recording)
    if changes:
        active.warn(
            f"The recorded answer rested on {listed(changes)}, which has changed since. "
            "Ask again with --fresh."
        )
    turn.steps.append(reply := ReplyStep(text=_answer(asked, recording, active, bool(changes))))
    active.listener.on_reply(reply)


def _refuse_cut_tables(asked: Asked, recording: Recording) -> None:
    """A range that was right for the recorded table may take only a part of this one."""
    for warning in misfits(asked.ctx.project, asked.runs.now):
        if warning not in recording.cuts:
            raise CannotFollow(
                f"The replay cannot follow the new data, so its results are wrong. {warning}"
            )


def _answer(asked: Asked, recording: Recording, active: ActiveTurn, has_changes: bool) -> str:
    turn, turns = active.turn, [*asked.before, active.turn]
    answer = asked.runs.follow("\n".join(recording.answer), recording.uses)
    if turn.trace.results == recording.results and still_held(answer, recording.checked, turns):
        return answer
    turn.outdated = True
    writings = _writings(recording)
    for name in writings:
        active.warn(
            f"{name} was written for the recorded results, not these. "
            "To have it written again, ask with --fresh."
        )
    # A turn that only wrote has no new results, and a new answer would pass for a new text.
    if (writings and not turn.calls) or active.settings.replay != "auto":
        return OUTDATED
    # An answer that was rewritten for an earlier state of what it read is of no use now.
    answer = ("" if has_changes else _rewritten_before(asked, active)) or _rewrite(
        asked, active, answer
    )
    turn.rewritten, turn.trace.checked = bool(answer), held_numbers(answer, turns)
    return answer or OUTDATED


def _writings(recording: Recording) -> list[str]:
    """The reports and other files that a turn wrote. A report's text counts as the report."""
    names = []
    for step in recording.steps:
        if step.type == "call" and step.tool == save_report.name:
            names.append(f"The report `{step.made}`")
        elif step.type == "file":
            report = re.match(r"analysis/reports/([^/]+)/", step.id)
            names.append(f"The report `{report[1]}`" if report else step.id)
    return list(dict.fromkeys(names))


def _rewritten_before(asked: Asked, active: ActiveTurn) -> str:
    """Once an answer is written for new results, the next Run All does not pay for it."""
    turn = active.turn
    for other in recent_turns(asked.ctx.project, holding=turn.trace.results):
        same = (other.trace.key, other.trace.results) == (turn.trace.key, turn.trace.results)
        turns = [*asked.before, turn]
        if same and other.rewritten and still_held(other.text, other.trace.checked, turns):
            turn.model, turn.scripted = other.model, other.scripted
            active.notify("replay", "The answer is one that was rewritten for these results.")
            return other.text
    return ""


def _rewrite(asked: Asked, active: ActiveTurn, old: str) -> str:
    heads = (table_heads(asked.ctx.project, each.effects) for each in asked.outcomes)
    tables = [f"[first rows of {name}]\n{rows}" for each in heads for name, rows in each.items()]
    return rewrite(
        active,
        asked.ctx.checkpoint,
        asked.prompt,
        earlier_turn=asked.previous.trace.recap if asked.previous else "",
        old_answer=old,
        new_results=tell_calls([*map(tell_call, asked.outcomes), *tables]),
    )
