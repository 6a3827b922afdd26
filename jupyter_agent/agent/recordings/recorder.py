"""From a turn's calls, with all their false starts, to the work that is worth doing again."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast, get_args

from jupyter_agent.agent.recordings.following import FILE_ARGUMENTS, References
from jupyter_agent.agent.recordings.format import (
    CallWork,
    FileWork,
    NodeTool,
    NodeWork,
    Question,
    ScriptWork,
    Work,
)
from jupyter_agent.agent.recordings.portable import content_of
from jupyter_agent.agent.recordings.results import results_of
from jupyter_agent.agent.turn import CallStep
from jupyter_agent.errors import UserError
from jupyter_agent.project.nodes import COMMAND_FILE, nodes
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.records import in_run, producer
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
MAKERS = {"create_dataset": "dataset", "save_report": "report", "save_workflow": "workflow"}


@dataclass
class _Entry:
    step: Work
    results: str = ""
    script: Snapshot | None = None
    browsing: bool = False


class Recorder:
    def __init__(self, ctx: Context, references: References) -> None:
        self._ctx, self._references = ctx, references
        self._entries: list[_Entry] = []
        self._written: list[str] = []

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
        elif tool in ("write_file", "edit_file"):
            self._add_file(outcome)
        elif tool == "ask_user":
            step = Question(question=outcome.call.arguments["question"], answer=result["answer"])
            self._entries.append(_Entry(step))
        else:
            self._add_call(outcome)

    def finish(self) -> tuple[list[Work], list[str]]:
        """The steps, and a digest of the results of each that has any."""
        entries = [each for each in self._entries if not each.browsing] or self._entries
        steps: list[Work] = []
        latest: dict[str, Snapshot] = {}

        def add_script(script: Snapshot) -> None:
            if latest.get(script.id) != script:
                latest[script.id] = script
                files = {n: content_of(self._ctx, n, data) for n, data in script.files.items()}
                written = script.id in self._written
                steps.append(
                    ScriptWork(id=script.id, written=written, script=script.script, files=files)
                )

        ran = {each.script.id for each in entries if each.script}
        for script_id in self._written:  # First those that only a workflow, or nothing, ran.
            if script_id not in ran:
                with suppress(UserError):
                    add_script(read_script(self._ctx.project, script_id))
        for each in entries:
            if each.script:
                add_script(each.script)
            steps.append(each.step)
        for script_id in self._written:  # And edits after the last run.
            with suppress(UserError):
                add_script(read_script(self._ctx.project, script_id))
        return steps, [each.results for each in entries if each.results]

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
        script = None
        if node.type == "agent":
            step.command = content_of(self._ctx, COMMAND_FILE, next(iter(code.values())))
        else:
            files = {file_id.split("/", 3)[3]: data for file_id, data in code.items()}
            script = Snapshot(node.script_id, scripts(project).get(node.script_id), files)
        self._drop_superseded(step)
        self._entries.append(_Entry(step, results_of(self._ctx, outcome), script))

    def _drop_superseded(self, new: NodeWork) -> None:
        """An earlier go at the same node and parameters, unless another step built on it."""
        for at in reversed(range(len(self._entries))):
            old = self._entries[at].step
            if not isinstance(old, NodeWork) or old.id != new.id:
                continue
            if not old.run or (new.run and old.node.request_param == new.node.request_param):
                users = [each for each in self._entries[at + 1 :] if _mentions(each.step, new.id)]
                if not any(getattr(each.step, "operations", None) for each in users):
                    gone = [self._entries[at], *users]
                    self._entries = [e for e in self._entries if not any(e is g for g in gone)]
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
            code_hash=outcome.plan.code_hash,
            made=outcome.whole[f"{MAKERS[tool]}_id"] if tool in MAKERS else "",
        )
        results = results_of(self._ctx, outcome)
        self._entries.append(_Entry(step, results, browsing=browsing))

    def _is_a_result(self, file_id: str) -> bool:
        """As opposed to a log, or to what a run that failed left behind."""
        made_by = producer(file_id)
        if made_by is None:
            return False
        with suppress(UserError):
            return not made_by[1] or get_run(self._ctx.project, made_by[1]).status == "success"
        return False

    def _portable(self, value: Any) -> Any:
        """A file by its id, and a run's output by the id that follows its node's runs."""
        if not isinstance(value, str) or not value or "$" in value or value.startswith("@var:"):
            return value
        files, named = self._ctx.project.files, self._ctx.file_id(value)
        file_id = in_run(files.id_of(files.locate(named)), "")
        return value if file_id == named else file_id


def takes_values(ctx: Context, tool: str) -> bool:
    """Whether a tool knows nothing of references, so that a replay must resolve them for it."""
    return tool == "get_weather" or not getattr(all_tools(ctx).get(tool), "builtin", False)


def _mentions(step: Work, node_id: str) -> bool:
    text = json.dumps(step.model_dump(), ensure_ascii=False)
    return f"nodes/{node_id}/" in text or f"@analysis_node:{node_id}" in text
