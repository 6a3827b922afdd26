"""Whether a live turn is recorded, and what its answer then depends on."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.answers import numbers_from_results
from jupyter_agent.agent.replay import copied, files
from jupyter_agent.agent.replay.compare import state_of
from jupyter_agent.agent.replay.filling import rests_on, without_tags
from jupyter_agent.agent.replay.find import AskedPrompt
from jupyter_agent.agent.replay.portable import fingerprint
from jupyter_agent.agent.replay.steps import StepCollector, looked_at, text_of
from jupyter_agent.agent.replay.writings import bases_of
from jupyter_agent.agent.turn import ReplyStep, Turn
from jupyter_agent.errors import Denied, UserError
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.recordings import Recording, Work
from jupyter_agent.project.references import Reference, find_references
from jupyter_agent.project.scripts import read_files, scripts
from jupyter_agent.runs.ranges import misfits
from jupyter_agent.tools.calls import Outcome

PASS_THE_REFERENCE = (
    "That call was given a value equal to {0}, so a later run cannot tell whether to follow it. "
    'If the value does come from there, make the call again with "{0}" in its place.'
)


@dataclass(frozen=True)
class _FailedCall:
    """A call that was denied, stopped, skipped or failed."""

    outcome: Outcome
    reply: int  # the number of the reply that made it

    def is_resolved_by(self, later: Outcome, reply: int) -> bool:
        """Return whether a later successful call makes up for this one.

        It must do as much as the failed call would have: reading the log of a failed run mends
        nothing.
        """
        failed = self.outcome
        if _impact(failed) == 0 and failed.call.view != "question":
            return reply > self.reply or _impact(later) == 2
        if reply == self.reply:
            return False
        if isinstance(failed.error, Denied) and later.tool and later.tool.needs.always_asks:
            return True  # The person agreed to something else in its place, such as a new cell.
        is_aside = _is_aside(later) and not _is_aside(failed)
        return _impact(later) >= max(_impact(failed), 1) and not is_aside

    def __str__(self) -> str:
        outcome = self.outcome
        if outcome.call.view == "question":
            return "a question that was not answered"
        if isinstance(outcome.error, Denied):
            return "a step that was denied"
        stopped = outcome.ok or outcome.effects.status == "cancelled"
        return "a run that was stopped" if stopped else "a step that failed"


class Recorder:
    """Follows the calls of a live turn, and then saves its recording."""

    def __init__(self, asked: AskedPrompt, turn: Turn) -> None:
        self._asked, self._turn, self._ctx = asked, turn, asked.ctx
        self._steps = StepCollector(asked.ctx, asked.references)
        self._failed_calls: list[_FailedCall] = []
        self._read: list[Reference] = []
        self._problem = ""

    def runs(self) -> list[tuple[str, str]]:
        return self._steps.runs()

    def add(self, outcome: Outcome) -> str:
        """Note a call that has ended, and return anything that the model should be told."""
        self._asked.outcomes.append(outcome)
        reply = sum(isinstance(step, ReplyStep) for step in self._turn.steps)
        if not outcome.ok or (outcome.tool and outcome.tool.replay == "stop"):
            self._failed_calls.append(_FailedCall(outcome, reply))
        else:
            self._failed_calls = [
                e for e in self._failed_calls if not e.is_resolved_by(outcome, reply)
            ]
        try:
            self._note_version(outcome)
            self._read += filter(None, [looked_at(self._ctx, outcome)])
            return " ".join(map(PASS_THE_REFERENCE.format, self._steps.add(outcome)))
        except (UserError, OSError) as error:  # Its node or its output has just been removed.
            self._problem = str(error)
            return ""

    def add_read(self, outcome: Outcome) -> str:
        """Note a sub-agent's call. A replay skips it, but the answer rests on what it read."""
        if outcome.ok and outcome.effects.subject:
            self._read.append(looked_at(self._ctx, outcome) or outcome.effects.subject)
        return ""

    def finish(self, active: ActiveTurn) -> None:
        asked, ctx, turn = self._asked, self._ctx, self._turn
        acted = any(each.ok and _impact(each) for each in asked.outcomes)
        depends_on = self._depends_on(acted)
        self._steps.drop_exploratory_queries(without_tags(turn.template, turn.trace.written))
        kept = self._steps.finish(depends_on, with_lists=asked.names_nothing and not acted)
        asked.runs.now += kept.runs
        turn.work, turn.trace.runs = kept.steps, kept.runs
        turn.trace.results = asked.digest(kept.results)
        settings = ctx.project.settings
        if settings.replay == "off" or "readonly" in (ctx.mode, settings.role) or not turn.text:
            return
        if self._failed_calls:
            active.notify(
                "note",
                f"This turn was not recorded, because it ended on {self._failed_calls[-1]}. "
                + self._next_run_note(),
            )
            return
        kinds = {each.tool.replay for each in asked.outcomes if each.ok and each.tool}
        is_about_cells = not acted and (asked.names_nothing or "cells" in kinds)
        written = turn.trace.written
        has_values = bool(written and written.shown)
        kept_calls = [e for e in asked.outcomes if not {*e.effects.runs}.isdisjoint(kept.runs)]
        recording = Recording(
            prompt=turn.prompt.split("\n"),
            after=asked.after or self._built_on(turn.work),
            error="" if kept.runs else asked.error,
            cells=asked.cells if is_about_cells else None,
            model=turn.model,
            scripted=turn.scripted,
            has_result=acted or has_values or bool(kinds & {"call", "look", "report", "question"}),
            steps=turn.work,
            fixed=asked.references.fixed(turn.work, kept.unclear),
            copied=copied.in_work(asked, turn.work),
            uses=asked.runs.uses("\n".join([*map(text_of, turn.work), turn.template]), turn.prompt),
            read={str(each): state_of(ctx, each) for each in depends_on},
            failed=self._failed_nodes(),
            cuts=misfits(ctx.project, kept.runs),
            results=turn.trace.results,
            answer=turn.template.split("\n"),
            checked=numbers_from_results(
                without_tags(turn.template, written), [*asked.before, turn]
            ),
            written=written,
            rests_on=rests_on(asked, written) if written else [],
            reports=bases_of(ctx.project, turn.work),
            checks=asked.profiles.to_record(ctx, kept_calls, tables=settings.checks != "off"),
        )
        try:
            if self._problem:
                raise UserError(self._problem)
            files.save(ctx, asked.key, recording)
        except UserError as error:
            active.warn(f"This turn was not recorded. {error}")
            return
        turn.recording = asked.key
        if recording.copied:
            active.notify("note", copied.note(recording))
        for each in recording.fixed:
            if "$" in each.reference or each.reference.startswith("@var:"):
                active.warn(f"A replay will stop if {each.reference} changes: {each.reason}.")

    def _note_version(self, outcome: Outcome) -> None:
        """Note a script's fingerprint, so that a replay does not take it for a person's edit."""
        project, effects = self._ctx.project, outcome.effects
        script_id = effects.script_id if _impact(outcome) else ""
        if outcome.tool and outcome.tool.makes == "script" and effects.run_id:
            script_id = nodes(project).get(effects.id_of("analysis_node")).script_id
        if script_id in scripts(project):
            self._turn.trace.wrote.append(fingerprint(read_files(project, script_id)))

    def _next_run_note(self) -> str:
        with suppress(UserError):
            if files.load(self._ctx.project, self._asked.key):
                return "Its earlier recording stays."
        return "Running it again asks the model again."

    def _depends_on(self, acted: bool) -> list[Reference]:
        """Return what the turn read or is about, and did not itself write or run."""
        named = [] if acted else find_references(self._turn.prompt)
        read = [*self._read, *(each for each in named if each.kind not in ("file", "var"))]
        own = self._steps.subjects | {
            each.effects.subject for each in self._asked.outcomes if _impact(each)
        }
        return [
            each
            for each in dict.fromkeys(read)
            # A workflow's nodes have ids that start with its own.
            if each not in own and Reference("workflow", each.id.partition(".")[0]) not in own
        ]

    def _failed_nodes(self) -> list[str]:
        effects = (each.effects for each in self._asked.outcomes if _impact(each))
        last = {each.id_of("analysis_node"): each.ok for each in effects if each.run_id}
        return [node for node, ok in last.items() if not ok]

    def _built_on(self, steps: list[Work]) -> str:
        """Return the key of the earlier turn whose script this one reuses, or ""."""
        reused = {step.id for step in steps if step.type == "script" and not step.written}
        for turn in self._asked.before:
            if any(step.type == "script" and step.id in reused for step in turn.work):
                return turn.trace.key
        return ""


def _impact(outcome: Outcome) -> int:
    """Return 0 for a call that only reads, 1 for one that writes, and 2 for one that runs."""
    plan = outcome.plan or (outcome.tool.needs if outcome.tool else None)
    if plan is None or plan.only_reads:
        return 0
    return 2 if set(plan.needs) - {"write"} else 1


def _is_aside(outcome: Outcome) -> bool:
    """Return whether a call is outside the analysis, as saving a memory is."""
    tool = outcome.tool
    return bool(tool and tool.replay == "never" and not tool.needs.always_asks)
