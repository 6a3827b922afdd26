"""From a turn's calls, with all their false starts, to the work that is worth doing again."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from jupyter_agent.agent.recordings.following import FILE_ARGUMENTS, References
from jupyter_agent.agent.recordings.format import (
    CallWork,
    FileWork,
    NodeTool,
    NodeWork,
    Question,
    ReportWork,
    ScriptWork,
    Work,
    WorkflowWork,
)
from jupyter_agent.agent.recordings.own_runs import runs_of
from jupyter_agent.agent.recordings.portable import content_of
from jupyter_agent.agent.recordings.results import results_of, results_of_items
from jupyter_agent.agent.turn import CallStep
from jupyter_agent.errors import UserError
from jupyter_agent.guard.remembered import Remembered
from jupyter_agent.project.nodes import COMMAND_FILE, nodes
from jupyter_agent.project.reports import reports
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.project.workflows import DEFINITION_FILE, definition_id, workflows
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.records import following_latest, producer
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.registry import all_tools

# Changes to memory, the mode or the notebook, and what only a model has a use for.
NEVER_REPLAYED = frozenset(
    {
        "forget_memory",
        "get_skill",
        "insert_cell",
        "load_skill_resource",
        "recall_memory",
        "run_subagent",
        "save_memory",
        "set_permission_mode",
        "stop_analysis_node",
    }
)
# Finding one's way about. Kept only where the answer rests on nothing else.
_BROWSING = frozenset(
    {
        "get_analysis_node",
        "get_container_template",
        "get_dataset",
        "get_report_context",
        "get_script",
        "get_workflow",
        "list_container_templates",
        "list_files",
        "list_project_scripts",
        "list_resources",
        "project_status",
        "verify_audit_chain",
    }
)
MAKERS = {"create_dataset": "dataset", "save_report": "report"}


@dataclass
class _Entry:
    step: Work
    results: str = ""
    scripts: list[Snapshot] = field(default_factory=list)
    workflow: tuple[str, bytes] | None = None
    runs: list[tuple[str, str]] = field(default_factory=list)
    browsing: bool = False
    superseded: bool = False


@dataclass
class Kept:
    steps: list[Work]
    results: list[str]
    """A digest for each step that has any."""
    runs: list[tuple[str, str]]


class Recorder:
    def __init__(self, ctx: Context, references: References) -> None:
        self._ctx, self._references = ctx, references
        self._entries: list[_Entry] = []
        self._written: list[str] = []
        self._saved_workflows: list[str] = []
        self._read_reports: list[str] = []

    def add(self, outcome: Outcome) -> None:
        """Call it as each call ends, since a later one may change the node or the script."""
        tool, result = outcome.call.tool, outcome.whole
        if not CallStep.of(outcome).ok or tool in NEVER_REPLAYED:
            if result.get("status") in ("failed", "cancelled"):  # One that was left going, too.
                node = result.get("analysis_node_id")
                self._entries = [
                    each
                    for each in self._entries
                    if each.results != "unfinished" or getattr(each.step, "id", "") != node
                ]
        elif tool in get_args(NodeTool):
            self._add_node(outcome)
        elif tool in ("create_script", "update_script"):
            self._written.append(result["script_id"])
        elif tool == "save_workflow":
            self._saved_workflows.append(result["workflow_id"])
        elif tool in ("write_file", "edit_file"):
            self._add_file(outcome)
        elif tool == "ask_user":
            step = Question(question=outcome.call.arguments["question"], answer=result["answer"])
            self._entries.append(_Entry(step))
        else:
            if tool == "get_report_context":
                self._read_reports.append(result["report_id"])
            self._add_call(outcome)

    def finish(self) -> Kept:
        project = self._ctx.project
        current = [each for each in self._entries if not each.superseded]
        named = "".join(text_of(each.step) for each in current)
        entries = [
            each
            for each in self._entries
            if not each.superseded or any(run in named for _, run in each.runs)
        ]
        entries = [each for each in entries if not each.browsing] or entries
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
        # What was written and not run, or edited after its last run.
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
        results = [each.results for each in entries if each.results]
        return Kept(steps, results, [run for each in entries for run in each.runs])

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
        project, node_id = self._ctx.project, outcome.whole["analysis_node_id"]
        node, code = nodes(project).get(node_id), outcome.plan.code
        asked = outcome.whole.get("request_param", node.request_param)
        node = node.model_copy(update={"request_param": self._references.bind(asked)})
        step = NodeWork(
            tool=cast(NodeTool, outcome.call.tool),
            id=node_id,
            node=node,
            run="analysis_node" in outcome.plan.operations,
            operations=outcome.plan.needs,
        )
        if node.type == "agent":
            step.command = content_of(self._ctx, COMMAND_FILE, next(iter(code.values())))
        self._supersede(step)
        self._entries.append(self._entry(step, outcome))

    def _supersede(self, new: NodeWork | CallWork) -> None:
        """Leave out an earlier go with the same parameters, unless another step built on it."""
        subject, values = _subject(new)
        current = [each for each in self._entries if not each.superseded]
        for at, old in reversed(list(enumerate(current))):
            old_subject, old_values = _subject(old.step)
            if old_subject != subject:
                continue
            if old_values is None or old_values == values:
                users = [e for e in current[at + 1 :] if re.search(subject, text_of(e.step))]
                if not any(getattr(each.step, "operations", None) for each in users):
                    for each in (old, *users):
                        each.superseded = True
            return

    def _add_file(self, outcome: Outcome) -> None:
        assert outcome.plan
        [(file_id, data)] = outcome.plan.code.items()
        if file_id.startswith("analysis/scripts/") and file_id.count("/") >= 3:
            self._written.append(file_id.split("/")[2])
        elif file_id != "analysis/STATE.md":  # Working notes are a kind of memory.
            step = FileWork(id=file_id, content=content_of(self._ctx, file_id, data))
            self._entries = [
                each
                for each in self._entries
                if not (isinstance(each.step, FileWork) and each.step.id == file_id)
            ]
            self._entries.append(_Entry(step))

    def _add_call(self, outcome: Outcome) -> None:
        assert outcome.plan
        tool, arguments = outcome.call.tool, dict(outcome.call.arguments)
        read = str(outcome.whole.get("file_id", "")) if outcome.plan.only_reads else ""
        browsing = tool in _BROWSING or read.startswith(("analysis/scripts/", "analysis/STATE"))
        if read.startswith("analysis/nodes/") and not self._is_a_result(read):
            return
        for key in arguments.keys() & set(FILE_ARGUMENTS):
            arguments |= self._references.bind({key: self._portable(arguments[key])}, True)
        if tool == "run_workflow" and arguments.get("request_param"):
            arguments["request_param"] = self._references.bind(arguments["request_param"])
        elif takes_values(self._ctx, tool):
            arguments = self._references.bind(arguments)
        step = CallWork(
            tool=tool,
            arguments=arguments,
            operations=outcome.plan.needs,
            code_hash=outcome.plan.code_hash if takes_values(self._ctx, tool) else "",
            made=outcome.whole[f"{MAKERS[tool]}_id"] if tool in MAKERS else "",
        )
        entry = self._entry(step, outcome)
        entry.browsing = browsing
        if tool == "run_workflow":
            workflow_id = arguments["workflow_id"] = outcome.whole["workflow_id"]
            step.arguments = {k: v for k, v in arguments.items() if k != "timeout_seconds"}
            entry.workflow = workflow_id, outcome.plan.code[definition_id(workflow_id)]
            self._supersede(step)
        elif outcome.plan.needs and arguments != outcome.call.arguments:
            # The person approved these arguments, which a replay passes in their recorded form.
            remembered = Remembered(self._ctx.project)
            if remembered.has(tool, outcome.plan, outcome.call.arguments):
                remembered.add(tool, outcome.plan, arguments)
        self._entries.append(entry)

    def _entry(self, step: Work, outcome: Outcome) -> _Entry:
        assert outcome.plan
        files: dict[str, dict[str, bytes]] = {}
        for file_id, data in outcome.plan.code.items():
            if file_id.startswith("analysis/scripts/"):
                _, _, script_id, name = file_id.split("/", 3)
                files.setdefault(script_id, {})[name] = data
        catalog = scripts(self._ctx.project)
        used = [Snapshot(each, catalog.get(each), files[each]) for each in files]
        ran = runs_of(outcome.whole) if "analysis_node" in outcome.plan.operations else []
        return _Entry(step, results_of(self._ctx, outcome), used, runs=ran)

    def _is_a_result(self, file_id: str) -> bool:
        """As opposed to a log, or to what a run that failed left behind."""
        made_by = producer(file_id)
        if made_by is None:
            return False
        with suppress(UserError):
            return not made_by[1] or get_run(self._ctx.project, made_by[1]).status == "success"
        return False

    def _portable(self, value: Any) -> Any:
        """A file by its id, and the latest run's output by the id that follows its node."""
        if not isinstance(value, str) or not value or "$" in value or value.startswith("@var:"):
            return value
        files, named = self._ctx.project.files, self._ctx.file_id(value)
        file_id = following_latest(self._ctx.project, files.normal_id(named))
        return value if file_id == named else file_id


def takes_values(ctx: Context, tool: str) -> bool:
    """Whether a tool knows nothing of references, so that a replay must resolve them for it."""
    return tool == "get_weather" or not getattr(all_tools(ctx).get(tool), "builtin", False)


def text_of(step: Work) -> str:
    return json.dumps(step.model_dump(), ensure_ascii=False)


def _subject(step: Work) -> tuple[str, dict[str, Any] | None]:
    """A pattern for what a step runs, as other steps name it; and its parameters, if it runs."""
    if isinstance(step, NodeWork):
        pattern = rf"(nodes/|@analysis_node:){re.escape(step.id)}(?![\w.-])"
        return pattern, step.node.request_param if step.run else None
    if isinstance(step, CallWork) and step.tool == "run_workflow":
        pattern = rf"(nodes/|@analysis_node:){re.escape(step.arguments['workflow_id'])}\."
        return pattern, step.arguments.get("request_param") or {}
    return "", None
