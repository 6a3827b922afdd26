"""Doing a recording's work again, through the dispatcher."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args

from jupyter_agent.agent.recordings import shelf
from jupyter_agent.agent.recordings.following import CannotFollow
from jupyter_agent.agent.recordings.format import (
    CallWork,
    Content,
    FileWork,
    NodeTool,
    NodeWork,
    Question,
    Recording,
    ReportWork,
    ScriptWork,
    Work,
    WorkflowWork,
)
from jupyter_agent.agent.recordings.own_runs import OwnRuns, named_in, runs_of
from jupyter_agent.agent.recordings.portable import fingerprint, map_strings, restore
from jupyter_agent.agent.recordings.recorder import MAKERS, NEVER_REPLAYED, takes_values, text_of
from jupyter_agent.agent.recordings.results import results_of, results_of_items
from jupyter_agent.agent.repeats import error_line
from jupyter_agent.agent.turn import CallStep
from jupyter_agent.errors import Denied
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.guard.policy import Recorded
from jupyter_agent.guard.redaction import REDACTED
from jupyter_agent.project import storage
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.nodes import COMMAND_FILE, command_id, nodes, read_command
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.storage import Stored, write_atomic
from jupyter_agent.project.workflows import DEFINITION_FILE, Workflow, definition_id, workflows
from jupyter_agent.runs.variables import plain
from jupyter_agent.tools.actions.previews import code_previews
from jupyter_agent.tools.actions.running import gather, node_action, run_fields, running
from jupyter_agent.tools.actions.workflows import running_workflow
from jupyter_agent.tools.calls import Action, Call, Done, Outcome, Result, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.gate import plan_call
from jupyter_agent.tools.registry import builtin_tool, find_tool

Files = Mapping[str, bytes]
Versioned = ScriptWork | WorkflowWork | NodeWork

_PREVIEWS = ("read_file_by_id", "view_file")
# The argument that is a call's code, and that code's name in its plan.
_CODE_OF = {"run_python": ("code", "run_python"), "terminal_exec": ("command", "command")}
_NOT_CALLS = NEVER_REPLAYED | {"write_file", "edit_file", "create_script", "save_workflow"}


class Replay:
    def __init__(
        self,
        ctx: Context,
        recording: Recording,
        runs: OwnRuns,
        note: Callable[[Outcome], None],
        say: Callable[[str], None],
    ) -> None:
        self._ctx = dataclasses.replace(ctx, way_in="replay", wait="end")
        self._project, self._recording, self._runs = ctx.project, recording, runs
        self._note, self._say = note, say
        self._scripts: dict[str, Snapshot] = {}
        self._workflows: dict[str, Workflow] = {}
        self._edited: set[str] = set()  # as in "script `means`"
        self._results: list[str] = []

    def run(self) -> list[str]:
        """Do each step. Returns a digest of the results of each that has any."""
        for step in self._recording.steps:
            match step:
                case ScriptWork():
                    self._script(step)
                case WorkflowWork():
                    self._workflow(step)
                case NodeWork() if self._has_its_outputs(step):
                    self._node(step)
                case CallWork() if self._has_its_outputs(step):
                    self._other(step)
                case FileWork():
                    self._file(step)
                case ReportWork():
                    # A clone has no result for what it has not run, which is no sign of a change.
                    pairs = zip(results_of_items(self._ctx, step.items), step.results, strict=False)
                    self._results += [now for now, then in pairs if now and now != then]
                case Question():
                    self._say(f"{step.question} The recorded answer: {step.answer}")
        return self._results

    def _has_its_outputs(self, step: NodeWork | CallWork) -> bool:
        """Whether the runs that it builds on have been made again. An older one has old data."""
        uses = {(use.node, use.run): use for use in self._recording.uses}
        for node, run in dict.fromkeys(named_in(text_of(step))):
            use = uses.get((node, run))
            if use is None and (run or not self._runs.has(node)):
                self._say(f"This takes the output that `{node}` has from an earlier run.")
            elif use and not self._runs.find(use):
                if isinstance(step, CallWork) and step.tool in _PREVIEWS and self._runs.now:
                    return False  # Such as that of a workflow's node for a file that is now gone.
                raise CannotFollow(
                    f"This turn builds on a run of `{node}` that no turn before it has made.",
                    hint="Run the cells above it first, or ask again with --fresh.",
                )
        return True

    def _followed(self, value: Any) -> Any:
        return map_strings(value, lambda text: self._runs.follow(text, self._recording.uses))

    def _script(self, step: ScriptWork) -> None:
        if step.id not in scripts(self._project):
            self._create(step)
        found = read_script(self._project, step.id)
        files = self._version(f"script `{step.id}`", step, found.files)
        self._scripts[step.id] = dataclasses.replace(found, files=files)

    def _workflow(self, step: WorkflowWork) -> None:
        catalog, file_id = workflows(self._project), definition_id(step.id)
        if step.id not in catalog:
            data = restore(step.definition, None)
            if data is None:
                raise CannotFollow(
                    f"The workflow `{step.id}` is gone, and is not in the recording."
                )
            workflow = storage.parse(data, Workflow, f"The recorded workflow `{step.id}`")
            preview = Preview(DEFINITION_FILE, data.decode(), "json")
            plan = Plan(frozenset(), f"Save the workflow {step.id}", (preview,), {file_id: data})

            def perform() -> Result:
                catalog.save(step.id, workflow)
                return {"workflow_id": step.id}

            self._write("save_workflow", step.id, Action(plan, perform))
        on_disk = {DEFINITION_FILE: catalog.get(step.id).to_json().encode()}
        files = self._version(f"workflow `{step.id}`", step, on_disk)
        self._workflows[step.id] = storage.parse(files[DEFINITION_FILE], Workflow, file_id)

    def _version(self, what: str, step: Versioned, on_disk: Files) -> Files:
        """The code to run: what was recorded, unless a person has edited it since."""

        def wrote_it(other: Work) -> bool:
            if not isinstance(other, type(step)) or other.id != step.id:
                return False
            wrote = other.tool != "run_analysis_node" if other.type == "node" else other.written
            return wrote and _is_of(other, on_disk)

        files = _restored(_files(step), on_disk)
        if files and (_is_of(step, on_disk) or any(map(wrote_it, self._recording.steps))):
            return files
        if files and any(map(wrote_it, shelf.all_steps(self._project))):
            self._say(f"Another turn changed the {what}. This one runs its own version.")
            return files
        self._say(f"The {what} was edited after this turn was recorded. The edited one is run.")
        self._edited.add(what)
        return on_disk

    def _write(self, tool: str, name: str, action: Action) -> None:
        recorded = Recorded(frozenset({"write"}), action.plan.code_hash)
        self._call(tool, {"name": name}, recorded, lambda _: action)

    def _create(self, step: ScriptWork) -> None:
        project = self._project
        files = _restored(step.files, {})
        if files is None:
            raise CannotFollow(f"The script `{step.id}` is gone, and is not all in the recording.")
        snapshot = Snapshot(step.id, step.script, files)
        if snapshot.main_file not in files or any(".." in name.split("/") for name in files):
            raise CannotFollow(f"The recording of the script `{step.id}` is not valid.")
        code = snapshot.by_file_id()
        paths = {project.files.writable(file_id): data for file_id, data in code.items()}
        if not all(path.is_relative_to(scripts(project).folder / step.id) for path in paths):
            raise CannotFollow(f"The folder of the script `{step.id}` holds a link.")
        if any(path.exists() and path.read_bytes() != data for path, data in paths.items()):
            raise CannotFollow(f"The script `{step.id}` has lost its script.json, and was edited.")
        summary = f"Create the script {step.id}"
        plan = Plan(frozenset(), summary, tuple(code_previews(snapshot)), code)

        def perform() -> Result:
            # Under its own id, manifest last: batches that race here all write the same script.
            for path, data in paths.items():
                write_atomic(path, data)
            scripts(project).save(step.id, step.script)
            return {"script_id": step.id, "script_name": step.script.name}

        self._write("create_script", step.id, Action(plan, perform))

    def _node(self, step: NodeWork) -> None:
        catalog, node = nodes(self._project), step.node
        saved = catalog.get(step.id) if step.id in catalog else None
        if saved and saved.script_id != node.script_id:  # a command node has none
            raise CannotFollow(f"The node `{step.id}` is now another analysis than was recorded.")
        if saved and not step.run:
            return
        _refuse_redacted(step.tool, node.request_param)
        script = command = None
        if node.type == "agent":
            what = f"command `{step.id}`"
            command = self._command(what, step, exists=saved is not None)
            code = {command_id(step.id): command}
        elif node.script_id in self._scripts:
            what, script = f"script `{node.script_id}`", self._scripts[node.script_id]
            code = script.by_file_id()
        else:
            raise CannotFollow(f"The recording lacks the script of the node `{step.id}`.")
        to_run = node.model_copy(update={"request_param": self._followed(node.request_param)})
        followed = command and os.fsencode(self._followed(os.fsdecode(command)))

        def save() -> str:
            if command is not None:
                write_atomic(catalog.folder / step.id / COMMAND_FILE, command)
            catalog.save(step.id, node)
            return step.id

        def plan(ctx: Context) -> Action:
            work = gather(ctx, step.id, to_run, script=script, command=followed, run=step.run)
            # A node that exists keeps its saved parameters: a later turn may have changed them.
            saving = None if saved else save
            if step.run:
                return _known_as(code, running(ctx, work, save=saving))
            action = node_action(ctx, work, f"Make {step.id}", run_fields, save=saving, run=False)
            return _known_as(code, action)

        arguments = {"analysis_node_id": step.id, "request_param": node.request_param}
        recorded = _recorded(["write", *step.operations], code)
        self._call(step.tool, arguments, None if what in self._edited else recorded, plan)

    def _command(self, what: str, step: NodeWork, exists: bool) -> bytes:
        if exists:
            on_disk = {COMMAND_FILE: read_command(self._project, step.id)}
            return self._version(what, step, on_disk)[COMMAND_FILE]
        if (command := restore(step.command or "", None)) is None:
            raise CannotFollow(f"The node `{step.id}` is gone, and is not all in the recording.")
        return command

    def _run_workflow(self, step: CallWork) -> None:
        workflow_id = str(step.arguments.get("workflow_id"))
        workflow = self._workflows.get(workflow_id)
        request = self._followed(step.arguments.get("request_param") or {})
        if workflow is None or not isinstance(request, dict):
            raise CannotFollow(f"The recording of the workflow `{workflow_id}` is not valid.")
        used = {each.script_id for each in workflow.steps}
        code = {definition_id(workflow_id): workflow.to_json().encode()}
        for script_id in used & self._scripts.keys():
            code |= self._scripts[script_id].by_file_id()
        edited = self._edited & {f"workflow `{workflow_id}`", *(f"script `{e}`" for e in used)}

        def plan(ctx: Context) -> Action:
            return running_workflow(
                ctx, workflow_id, request, 0, False, workflow=workflow, scripts=self._scripts
            )

        recorded = None if edited else _recorded(step.operations, code)
        self._call(step.tool, step.arguments, recorded, plan)

    def _file(self, step: FileWork) -> None:
        path = self._project.files.writable(step.id)
        on_disk = path.read_bytes() if path.exists() else None
        data = restore(step.content, on_disk)
        if on_disk is not None:
            if data != on_disk:
                self._say(
                    f"{step.id} has changed since this turn was recorded, and is left as it is."
                )
        elif data is None:
            raise CannotFollow(f"{step.id} is gone, and a recording holds no data to make it from.")
        else:
            recorded = _recorded(["write"], {step.id: data})
            self._call("write_file", {"path": step.id, "content": data.decode()}, recorded)

    def _other(self, step: CallWork) -> None:
        tool, arguments = step.tool, dict(step.arguments)
        if tool in _NOT_CALLS or tool in get_args(NodeTool):
            raise CannotFollow(f"The recording holds a call of {tool}, which is never replayed.")
        if tool in MAKERS:
            self._make(step)
            return
        _refuse_redacted(tool, arguments)
        if tool == "run_workflow":
            self._run_workflow(step)
            return
        recorded = Recorded(frozenset(step.operations), step.code_hash)
        if takes_values(self._ctx, tool):
            self._call(tool, map_strings(self._followed(arguments), self._value), recorded)
            return
        code = {}
        if tool in _CODE_OF:
            key, name = _CODE_OF[tool]
            code = {name: str(arguments.get(key, "")).encode(errors="replace")}
        call = Call(tool, self._followed(arguments))

        def plan(ctx: Context) -> Action:
            action = plan_call(ctx, find_tool(ctx, call.tool), call)
            return _known_as(code, action) if code else action

        self._call(tool, arguments, _recorded(step.operations, code), plan)

    def _make(self, step: CallWork) -> None:
        kind = MAKERS[step.tool]
        catalog = Catalog(self._project, kind, Stored)
        if step.made in catalog:
            return
        arguments = {key: each for key, each in step.arguments.items() if key != "report_id"}
        _refuse_redacted(step.tool, arguments)
        call = Call(step.tool, arguments)

        def plan(ctx: Context) -> Action:
            action = plan_call(ctx, find_tool(ctx, call.tool), call)

            def perform() -> Result | Done | Waiting:
                with self._project.db.transaction():  # Another batch may be making it too.
                    return {f"{kind}_id": step.made} if step.made in catalog else action.perform()

            return Action(action.plan, perform)

        self._call(step.tool, arguments, _recorded(step.operations, {}), plan)

    def _value(self, text: str) -> Any:
        reference = parse_reference(text)
        variable = reference.variable if reference else None
        return plain(self._ctx.variable(variable)) if variable else text

    def _call(
        self,
        tool: str,
        arguments: dict[str, Any],
        recorded: Recorded | None,
        planner: Callable[[Context], Action] | None = None,
    ) -> None:
        ctx = dataclasses.replace(self._ctx, recorded=recorded)
        known = builtin_tool(tool) if planner else None
        outcome = call_tool(
            ctx, _planned.standing_in_for(known) if known else tool, arguments, planner
        )
        self._note(outcome)
        if isinstance(outcome.error, Denied):
            raise outcome.error
        step = CallStep.of(outcome)
        if step.ok:
            self._results += filter(None, [results_of(ctx, outcome)])
            if outcome.plan and "analysis_node" in outcome.plan.operations:
                self._runs.now += runs_of(outcome.whole)
            return
        # A script may no longer make a figure that the model once looked at.
        if tool in _PREVIEWS and any(self._runs.has(node) for node, _ in named_in(str(arguments))):
            return
        why = dict.fromkeys([str(step.result.get("error", "")), error_line(step).strip()])
        raise CannotFollow(
            f"The replay stopped at {tool}. {' '.join(why).strip()}",
            hint="Check the data, or ask again with --fresh.",
        )


@internal()
def _planned(ctx: Context, planner: Callable[[Context], Action], /, **shown: Any) -> Action:
    return planner(ctx)


def _recorded(operations: Iterable[Operation], code: Files) -> Recorded:
    return Recorded(frozenset(operations), Plan(frozenset(), code=code).code_hash)


def _known_as(code: Files, action: Action) -> Action:
    """Which run's output a command reads is an input value, so it takes no new approval."""
    return Action(dataclasses.replace(action.plan, code=code), action.perform)


def _files(step: Versioned) -> Mapping[str, Content]:
    if isinstance(step, ScriptWork):
        return step.files
    if isinstance(step, WorkflowWork):
        return {DEFINITION_FILE: step.definition}
    return {COMMAND_FILE: step.command or ""}


def _restored(recorded: Mapping[str, Content], on_disk: Files) -> dict[str, bytes] | None:
    files = {name: restore(content, on_disk.get(name)) for name, content in recorded.items()}
    whole = {name: data for name, data in files.items() if data is not None}
    return whole if len(whole) == len(files) else None


def _is_of(step: Versioned, on_disk: Files) -> bool:
    """Whether these are the step's files. In a clone, they name the first project's folder."""
    original = "" if step.type == "workflow" else step.original
    return fingerprint(on_disk) in (fingerprint(_files(step)), original)


def _refuse_redacted(tool: str, arguments: Mapping[str, Any]) -> None:
    if REDACTED in str(arguments):
        raise CannotFollow(f"A call of {tool} held a credential, which was not recorded.")
