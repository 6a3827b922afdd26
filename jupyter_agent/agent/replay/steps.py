"""From a turn's calls, with all their false starts, to the work that is worth doing again."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.agent.replay.code_search import replay_kind
from jupyter_agent.agent.replay.compare import UNFINISHED, results_of, results_of_items
from jupyter_agent.agent.replay.portable import content_of
from jupyter_agent.agent.replay.references import BoundArguments, References
from jupyter_agent.databases.queries import QUERY_KEYS
from jupyter_agent.errors import UserError
from jupyter_agent.guard.approval_notes import ApprovalNotes
from jupyter_agent.project.nodes import COMMAND_FILE, nodes
from jupyter_agent.project.recordings import (
    CallWork,
    FileWork,
    NodeWork,
    Question,
    ReportWork,
    ScriptWork,
    Work,
    WorkflowWork,
)
from jupyter_agent.project.references import Reference
from jupyter_agent.project.reports import reports
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.project.workflows import DEFINITION_FILE, definition_id, workflows
from jupyter_agent.reports.numbers import check_numbers
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.records import producer
from jupyter_agent.tools.actions.queries import queries_of
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.effects import RunId

_NODE_FILE = re.compile(r"analysis/nodes/([^/]+)/")
_NOTES = "analysis/STATE.md"  # Working notes are a kind of memory.


@dataclass
class _Entry:
    step: Work
    results: str = ""
    scripts: list[Snapshot] = field(default_factory=list)
    workflow: tuple[str, bytes] | None = None
    runs: list[RunId] = field(default_factory=list)
    unclear: set[str] = field(default_factory=set)
    looked_at: Reference | None = None
    is_list: bool = False
    queried: str | None = None  # This is the result of a query that the model ran directly.
    superseded: bool = False


@dataclass
class KeptWork:
    steps: list[Work]
    results: list[str]
    """A digest for each step that has any."""
    runs: list[tuple[str, str]]
    unclear: set[str]
    """The references that a step's value equals, perhaps by chance."""


class StepCollector:
    def __init__(self, ctx: Context, references: References) -> None:
        self._ctx, self._references = ctx, references
        self._entries: list[_Entry] = []
        self._written: list[str] = []
        self._saved_workflows: list[str] = []
        self._read_reports: list[str] = []

    @property
    def subjects(self) -> set[Reference]:
        """The scripts that the turn wrote or ran."""
        used = (script.id for each in self._entries for script in each.scripts)
        return {Reference("script", each) for each in (*self._written, *used)}

    def add(self, outcome: Outcome) -> list[str]:
        """Add a call as soon as it ends, since a later one may change its node or script.

        Return the references that the call may or may not have been meant to follow.
        """
        effects, count = outcome.effects, len(self._entries)
        kind = outcome.tool.replay if outcome.tool else "never"
        if not outcome.ok or kind == "stop":  # An unfinished run of that node is dropped too.
            self._entries = [
                each
                for each in self._entries
                if each.results != UNFINISHED
                or getattr(each.step, "id", None) != effects.id_of("analysis_node")
            ]
            return []
        match kind:
            case "node":
                self._add_node(outcome)
            case "script":
                self._written.append(effects.script_id)
            case "workflow":
                self._saved_workflows.append(effects.id_of("workflow"))
            case "file":
                self._add_file(outcome)
            case "question":
                question = outcome.call.arguments["question"]
                self._entries.append(_Entry(Question(question=question, answer=effects.notes[0])))
            case "never" | "cells":
                pass
            case _:
                self._add_call(outcome)
        return sorted(name for each in self._entries[count:] for name in each.unclear)

    def drop_exploratory_queries(self, answer: str) -> None:
        """Leave out the queries that only prepared for a run, and gave the answer no number."""
        last_run = max((at for at, each in enumerate(self._entries) if each.runs), default=0)
        for each in self._entries[:last_run]:
            if each.queried is not None:
                numbers = check_numbers(answer, {"": each.queried})
                each.superseded = all(number.source is None for number in numbers)

    def finish(self, depends_on: Collection[Reference], *, with_lists: bool) -> KeptWork:
        """Return the work to record.

        A call that only looks at something is kept if that is in `depends_on`.
        """
        project = self._ctx.project
        entries = [e for e in self._kept() if e.looked_at is None or e.looked_at in depends_on]
        if not with_lists:
            entries = [each for each in entries if not each.is_list] or entries
        steps: list[Work] = []
        latest: dict[tuple[str, str], Work] = {}

        def add(step: ScriptWork | WorkflowWork) -> None:
            if latest.get((step.type, step.id)) != step:
                latest[step.type, step.id] = step
                steps.append(step)

        for each in entries:
            for script in each.scripts:
                add(self._script(script))
            if each.workflow:
                add(self._workflow(*each.workflow))
            steps.append(each.step)
        # Add what was written and never run, or was edited after its last run.
        for script_id in self._written:
            with suppress(UserError):
                add(self._script(read_script(project, script_id)))
        for each_id in self._saved_workflows:
            with suppress(UserError):
                add(self._workflow(each_id, workflows(project).get(each_id).to_json().encode()))
        for report_id in dict.fromkeys(self._read_reports):
            with suppress(UserError):
                items = [e for e in reports(project).get(report_id).items if not e.content]
                steps.append(ReportWork(items=items, results=results_of_items(self._ctx, items)))
        return KeptWork(
            steps,
            [each.results for each in entries if each.results],
            self.runs(),
            {name for each in entries for name in each.unclear},
        )

    def runs(self) -> list[tuple[str, str]]:
        """Return the runs so far that a replay would repeat."""
        return [(node, run) for each in self._kept() for node, run in each.runs]

    def _kept(self) -> list[_Entry]:
        named = "".join(text_of(each.step) for each in self._entries if not each.superseded)
        return [
            each
            for each in self._entries
            if not each.superseded or any(run in named for _, run in each.runs)
        ]

    def _script(self, script: Snapshot) -> ScriptWork:
        files = {name: content_of(self._ctx, name, data) for name, data in script.files.items()}
        written = script.id in self._written
        return ScriptWork(id=script.id, written=written, script=script.script, files=files)

    def _workflow(self, workflow_id: str, data: bytes) -> WorkflowWork:
        written = workflow_id in self._saved_workflows
        definition = content_of(self._ctx, DEFINITION_FILE, data)
        return WorkflowWork(id=workflow_id, written=written, definition=definition)

    def _add_node(self, outcome: Outcome) -> None:
        assert outcome.plan
        node_id = outcome.effects.id_of("analysis_node")
        node, code = nodes(self._ctx.project).get(node_id), outcome.plan.code
        # Another call of the same reply may have changed the node since.
        asked = outcome.effects.request_param
        bound = self._references.bind(node.request_param if asked is None else asked)
        step = NodeWork(
            tool=outcome.call.tool,
            id=node_id,
            node=node.model_copy(update={"request_param": bound.values}),
            run="analysis_node" in outcome.plan.operations,
            operations=outcome.plan.needs,
            queries=queries_of(outcome.plan),
        )
        replaces = bool(outcome.tool and outcome.tool.makes == "script")
        if replaces:
            self._written.append(node.script_id)
        if node.type == "agent":
            step.command = content_of(self._ctx, COMMAND_FILE, next(iter(code.values())))
        self._supersede(step, replaces=replaces)
        self._append(step, outcome, bound.unclear)

    def _supersede(self, new: NodeWork | CallWork, *, replaces: bool = False) -> None:
        """Drop an earlier attempt with the same parameters, unless another step built on it.

        A step that `replaces` its script may also add, drop or rename an input.
        """
        subject, values = _subject(new)
        replaces = replaces and not re.search(subject, text_of(new))
        current = [each for each in self._entries if not each.superseded]
        for at, old in reversed(list(enumerate(current))):
            old_subject, old_values = _subject(old.step)
            if old.unclear and self._is_mended_by(old.step, new):
                old_values = values
            elif old_subject != subject:
                continue
            if old_values in (None, values) or (
                replaces and _one_includes_other(old_values, values)
            ):
                users = [e for e in current[at + 1 :] if re.search(old_subject, text_of(e.step))]
                if not any(getattr(each.step, "operations", None) for each in users):
                    for each in (old, *users):
                        each.superseded = True
            return

    def _is_mended_by(self, old: Work, new: Work) -> bool:
        """Return whether the new step repeats the old one, with references in place of values."""
        (was, then), (now, values) = _subject(old), _subject(new)
        if isinstance(old, NodeWork) and isinstance(new, NodeWork):
            was, now = old.node.script_id, new.node.script_id
        resolved = self._references.resolved
        return was == now and resolved(then or {}) == resolved(values or {})

    def _add_file(self, outcome: Outcome) -> None:
        assert outcome.plan
        [(file_id, data)] = outcome.plan.code.items()
        if outcome.effects.script_id:
            self._written.append(outcome.effects.script_id)
        elif file_id != _NOTES:
            step = FileWork(id=file_id, content=content_of(self._ctx, file_id, data))
            self._entries = [
                each
                for each in self._entries
                if not (isinstance(each.step, FileWork) and each.step.id == file_id)
            ]
            self._entries.append(_Entry(step))

    def _add_call(self, outcome: Outcome) -> None:
        tool, plan, effects = outcome.tool, outcome.plan, outcome.effects
        assert tool and plan
        bind, arguments = self._references.bind, dict(outcome.call.arguments)
        bound = BoundArguments({}, set())
        is_query = tool.replay == "call" and bool(queries_of(plan))
        if tool.takes_values:
            bound = bind(arguments)
        elif is_query:
            bound = bind({key: arguments[key] for key in QUERY_KEYS if key in arguments})
        elif (name := tool.file_argument) in arguments:
            bound = bind({name: self._portable(arguments[name])}, files_only=True)
        elif tool.replay == "run workflow" and arguments.get("request_param"):
            request, unclear = bind(arguments["request_param"])
            bound = BoundArguments({"request_param": request}, unclear)
        step = CallWork(
            tool=tool.name,
            arguments=arguments | bound.values,
            operations=plan.needs,
            queries=queries_of(plan),
            code_hash="" if tool.code or tool.replay == "run workflow" else plan.code_hash,
            made=effects.subject.id if tool.replay == "make" and effects.subject else "",
        )
        if subject := looked_at(self._ctx, outcome):
            step.compared = False
            self._entries.append(_Entry(step, looked_at=subject))
            return
        if tool.replay == "run workflow":
            step.arguments["workflow_id"] = workflow_id = effects.id_of("workflow")
            step.arguments.pop("timeout_seconds", None)
            self._supersede(step)
            definition = plan.code[definition_id(workflow_id)]
            self._append(step, outcome, bound.unclear).workflow = workflow_id, definition
            return
        if tool.replay == "report":
            self._read_reports.append(effects.id_of("report"))
        is_list = tool.replay in ("list", "report") or effects.id_of("file") == _NOTES
        entry = self._append(step, outcome, bound.unclear)
        entry.is_list, entry.queried = is_list, outcome.evidence if is_query else None
        if plan.needs and step.arguments != arguments:
            # The person approved these arguments, which a replay passes in their recorded form.
            remembered = ApprovalNotes(self._ctx.project)
            if remembered.has(tool.name, plan, arguments):
                remembered.add(tool.name, plan, step.arguments)

    def _append(self, step: Work, outcome: Outcome, unclear: set[str]) -> _Entry:
        assert outcome.plan
        files: dict[str, dict[str, bytes]] = {}
        for file_id, data in outcome.plan.code.items():
            if file_id.startswith("analysis/scripts/"):
                _, _, script_id, name = file_id.split("/", 3)
                files.setdefault(script_id, {})[name] = data
        catalog = scripts(self._ctx.project)
        used = [Snapshot(each, catalog.get(each), files[each]) for each in files]
        ran = outcome.effects.runs if "analysis_node" in outcome.plan.operations else []
        entry = _Entry(step, results_of(self._ctx, outcome), used, runs=ran, unclear=unclear)
        self._entries.append(entry)
        return entry

    def _portable(self, value: Any) -> Any:
        """Return a file's id. An output of a latest run gets the id that follows its node."""
        if not isinstance(value, str) or not value or "$" in value or value.startswith("@var:"):
            return value
        named = self._ctx.file_id(value)
        file_id = self._ctx.following_latest(self._ctx.project.files.normal_id(named))
        return value if file_id == named else file_id


def looked_at(ctx: Context, outcome: Outcome) -> Reference | None:
    """Return what a call inspected. A script's file counts as the script, and a log as its node."""
    effects, kind = outcome.effects, outcome.tool and outcome.tool.replay
    if not outcome.ok or kind not in ("look", "preview"):
        return None
    if effects.script_id:
        return Reference("script", effects.script_id)
    file_id = effects.id_of("file")
    if (node := _NODE_FILE.match(file_id)) and not _is_a_result(ctx, file_id):
        return Reference("analysis_node", node[1])
    return effects.subject if kind == "look" else None


def _is_a_result(ctx: Context, file_id: str) -> bool:
    """Return whether a file is a successful run's output, and not a log or a failed run's file."""
    made_by = producer(file_id)
    if made_by is None:
        return False
    with suppress(UserError):
        return not made_by[1] or get_run(ctx.project, made_by[1]).status == "success"
    return False


def text_of(step: Work) -> str:
    return json.dumps(step.model_dump(), ensure_ascii=False)


def _one_includes_other(one: dict[str, Any] | None, other: dict[str, Any] | None) -> bool:
    """Return whether either dict has all the other's values, under whatever names."""
    fewer, more = sorted((list((each or {}).values()) for each in (one, other)), key=len)
    return all(value in more for value in fewer)


def _subject(step: Work) -> tuple[str, dict[str, Any] | None]:
    """Return a pattern that matches mentions of what a step runs, and the step's parameters.

    The parameters are None if it does not run.
    """
    if isinstance(step, NodeWork):
        pattern = rf"(nodes/|@analysis_node:){re.escape(step.id)}(?![\w.-])"
        return pattern, step.node.request_param if step.run else None
    if isinstance(step, CallWork) and replay_kind(step) == "run workflow":
        pattern = rf"(nodes/|@analysis_node:){re.escape(step.arguments['workflow_id'])}\."
        return pattern, step.arguments.get("request_param") or {}
    return "", None
