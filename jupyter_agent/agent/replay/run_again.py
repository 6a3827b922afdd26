"""Doing a recording's work again, through the dispatcher."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.repeats import error_line
from jupyter_agent.agent.replay import files as recording_files
from jupyter_agent.agent.replay.code_search import replay_kind
from jupyter_agent.agent.replay.compare import results_of, results_of_items
from jupyter_agent.agent.replay.find import AskedPrompt
from jupyter_agent.agent.replay.new_data import DataChecks
from jupyter_agent.agent.replay.own_runs import named_in
from jupyter_agent.agent.replay.portable import fingerprint, map_strings, restore
from jupyter_agent.agent.replay.references import CannotFollow
from jupyter_agent.agent.replay.restore import (
    Files,
    make_again,
    repeat_call,
    repeat_node,
    repeat_workflow,
    restore_script,
    restore_workflow,
)
from jupyter_agent.agent.replay.steps import text_of
from jupyter_agent.agent.store import recent_turns
from jupyter_agent.agent.turn import CallStep, Notice
from jupyter_agent.errors import Denied
from jupyter_agent.guard.plan import Plan
from jupyter_agent.guard.policy import RecordedCall
from jupyter_agent.guard.redaction import REDACTED
from jupyter_agent.project import storage
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.nodes import COMMAND_FILE, command_id, nodes, read_command
from jupyter_agent.project.recordings import (
    CallWork,
    Content,
    FileWork,
    NodeWork,
    Question,
    Recording,
    ReportWork,
    ScriptWork,
    Work,
    WorkflowWork,
)
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.storage import Stored
from jupyter_agent.project.workflows import DEFINITION_FILE, Workflow, definition_id, workflows
from jupyter_agent.runs.variables import plain
from jupyter_agent.tools.actions.queries import as_code
from jupyter_agent.tools.builtin.files import write_file
from jupyter_agent.tools.builtin.scripts import create_script
from jupyter_agent.tools.builtin.workflows import save_workflow
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.registry import builtin_tool
from jupyter_agent.wording import listed

Arguments = Mapping[str, Any]
Versioned = ScriptWork | WorkflowWork | NodeWork


class Replay:
    def __init__(self, asked: AskedPrompt, recording: Recording, active: ActiveTurn) -> None:
        self._checks = DataChecks(asked, recording, active)
        self._ctx = dataclasses.replace(
            asked.ctx, way_in="replay", wait="end", before_runs=self._checks.before_runs
        )
        self._asked, self._recording, self._active = asked, recording, active
        self._project, self._runs = asked.ctx.project, asked.runs
        self._scripts: dict[str, Snapshot] = {}
        self._workflows: dict[str, Workflow] = {}
        self._edited: set[str] = set()  # as in "script `means`"
        self._results: list[str] = []

    def run(self) -> list[str]:
        """Repeat each step, and return a digest for each step that has results."""
        self._checks.look_ahead()
        for step in self._recording.steps:
            match step:
                case ScriptWork():
                    self._script(step)
                case WorkflowWork():
                    self._workflow(step)
                case NodeWork() if self._has_its_outputs(step):
                    self._node(step)
                case CallWork() if not step.compared or self._has_its_outputs(step):
                    self._repeat_call(step)
                case FileWork():
                    self._file(step)
                case ReportWork():
                    # A clone has no result for what it has not run, which is no sign of a change.
                    pairs = zip(results_of_items(self._ctx, step.items), step.results, strict=False)
                    self._results += [now for now, then in pairs if now and now != then]
                case Question():
                    self._notify_once(f"{step.question} The recorded answer: {step.answer}")
        if self._asked.accept:
            self._checks.accept()
        return self._results

    def _has_its_outputs(self, step: NodeWork | CallWork) -> bool:
        """Return whether the runs that a step reads were made again. Older runs have old data."""
        uses = {(use.node, use.run): use for use in self._recording.uses}
        for node, run in dict.fromkeys(named_in(text_of(step))):
            use = uses.get((node, run))
            if use is None and (run or not self._runs.has(node)):
                self._notify_once(f"This takes the output that `{node}` has from an earlier run.")
            elif use and not self._runs.find(use):
                if isinstance(step, CallWork) and replay_kind(step) == "preview" and self._runs.now:
                    # Skip a preview of, say, a workflow's node for a file that is gone.
                    return False
                raise CannotFollow(
                    f"This turn builds on a run of `{node}` that no turn before it has made.",
                    hint="Run the cells above it first, or ask again with --fresh.",
                )
        return True

    def _follow(self, value: Any) -> Any:
        return map_strings(value, lambda text: self._runs.follow(text, self._recording.uses))

    def _script(self, step: ScriptWork) -> None:
        if step.id not in scripts(self._project):
            snapshot = self._rebuild_script(step)
            if self._is_saved_by_its_run(step):
                self._scripts[step.id] = snapshot
                return
            recorded = _recorded(["write"], snapshot.by_file_id())
            tool = restore_script.standing_in_for(create_script)
            self._call(tool, {"name": step.id}, recorded, snapshot)
        found = read_script(self._project, step.id)
        files = self._choose_version(f"script `{step.id}`", step, found.files)
        script = found.script
        if f"script `{step.id}`" not in self._edited:
            # A cell that is run again saves the same code in a later format, with more outputs.
            as_recorded = step.script.model_dump(include={"format_version", "preload", "type"})
            script = script.model_copy(update=as_recorded)
        self._scripts[step.id] = Snapshot(step.id, script, files)

    def _workflow(self, step: WorkflowWork) -> None:
        catalog, file_id = workflows(self._project), definition_id(step.id)
        if step.id not in catalog:
            data = restore(step.definition, None)
            if data is None:
                raise CannotFollow(
                    f"The workflow `{step.id}` is gone, and is not in the recording."
                )
            tool = restore_workflow.standing_in_for(save_workflow)
            self._call(tool, {"name": step.id}, _recorded(["write"], {file_id: data}), data)
        on_disk = {DEFINITION_FILE: catalog.get(step.id).to_json().encode()}
        files = self._choose_version(f"workflow `{step.id}`", step, on_disk)
        self._workflows[step.id] = storage.parse(files[DEFINITION_FILE], Workflow, file_id)

    def _choose_version(self, what: str, step: Versioned, on_disk: Files) -> Files:
        """Return the code to run: the recorded code, unless a person has edited it since."""

        def versions(steps: Iterable[Work]) -> list[Versioned]:
            return [
                each
                for each in steps
                if isinstance(each, Versioned) and (each.type, each.id) == (step.type, step.id)
                if ("write" in each.operations if each.type == "node" else each.written)
            ]

        files = _restored(_files(step), on_disk)
        if files and any(
            _matches_step(e, on_disk) for e in (step, *versions(self._recording.steps))
        ):
            return files
        found, others = fingerprint(on_disk), versions(recording_files.all_steps(self._project))
        if files and (
            any(found in turn.trace.wrote for turn in recent_turns(self._project, holding=found))
            or any(_matches_step(each, on_disk) for each in others)
        ):
            self._notify_once(f"Another turn changed the {what}. This one runs its own version.")
            return files
        # Another turn's version answers a different question, and so does an edit of that version.
        own = max(_similarity(each, on_disk) for each in (step, *versions(self._recording.steps)))
        if files and any(_similarity(each, on_disk) > own for each in others):
            self._notify_once(
                f"Another turn's version of the {what} was edited. This one runs its own."
            )
            return files
        self._notify_once(
            f"The {what} was edited after this turn was recorded. The edited one is run."
        )
        self._edited.add(what)
        self._active.turn.trace.edited.append(what)
        return on_disk

    def _is_saved_by_its_run(self, script: ScriptWork) -> bool:
        """Return whether one call saved and ran a script. Its replay then asks only once too."""
        steps = self._recording.steps
        after = next((b for a, b in pairwise(steps) if a is script), None)
        if not isinstance(after, NodeWork) or after.node.script_id != script.id:
            return False
        tool = builtin_tool(after.tool)
        return tool is not None and tool.makes == "script"

    def _rebuild_script(self, step: ScriptWork) -> Snapshot:
        """Rebuild a missing script from the recording."""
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
        return snapshot

    def _node(self, step: NodeWork) -> None:
        catalog, node, tool = nodes(self._project), step.node, builtin_tool(step.tool)
        if tool is None or tool.replay != "node":
            raise CannotFollow(f"The recording of the node `{step.id}` is not valid.")
        saved = catalog.get(step.id) if step.id in catalog else None
        if saved and saved.script_id != node.script_id:  # a command node has none
            raise CannotFollow(f"The node `{step.id}` is now another analysis than was recorded.")
        if saved and not step.run:
            return
        _refuse_redacted(step.tool, node.request_param)
        code: Snapshot | bytes
        if node.type == "agent":
            what = f"command `{step.id}`"
            code = self._command(what, step, exists=saved is not None)
            files = {command_id(step.id): code}
        elif node.script_id in self._scripts:
            what, code = f"script `{node.script_id}`", self._scripts[node.script_id]
            files = code.by_file_id()
            if tool.makes == "script":
                self._ctx.own_scripts[code.script.name] = code.id
        else:
            raise CannotFollow(f"The recording lacks the script of the node `{step.id}`.")
        files |= as_code(step.queries)
        arguments = {"analysis_node_id": step.id, "request_param": node.request_param}
        recorded = None if what in self._edited else _recorded(["write", *step.operations], files)
        self._call(repeat_node.standing_in_for(tool), arguments, recorded, step, code, self._follow)

    def _command(self, what: str, step: NodeWork, exists: bool) -> bytes:
        if exists:
            on_disk = {COMMAND_FILE: read_command(self._project, step.id)}
            return self._choose_version(what, step, on_disk)[COMMAND_FILE]
        if (command := restore(step.command or "", None)) is None:
            raise CannotFollow(f"The node `{step.id}` is gone, and is not all in the recording.")
        return command

    def _run_workflow(self, tool: Tool, step: CallWork) -> None:
        workflow_id = str(step.arguments.get("workflow_id"))
        workflow = self._workflows.get(workflow_id)
        request = self._follow(step.arguments.get("request_param") or {})
        if workflow is None or not isinstance(request, dict):
            raise CannotFollow(f"The recording of the workflow `{workflow_id}` is not valid.")
        used = {each.script_id for each in workflow.steps}
        code = {definition_id(workflow_id): workflow.to_json().encode(), **as_code(step.queries)}
        for script_id in used & self._scripts.keys():
            code |= self._scripts[script_id].by_file_id()
        edited = self._edited & {f"workflow `{workflow_id}`", *(f"script `{e}`" for e in used)}
        recorded = None if edited else _recorded(step.operations, code)
        tool = repeat_workflow.standing_in_for(tool)
        self._call(tool, step.arguments, recorded, workflow, self._scripts, request)

    def _file(self, step: FileWork) -> None:
        path = self._project.files.writable(step.id)
        on_disk = path.read_bytes() if path.exists() else None
        data = restore(step.content, on_disk)
        if on_disk is not None:
            if data != on_disk:
                self._notify_once(
                    f"{step.id} has changed since this turn was recorded, and is left as it is."
                )
        elif data is None:
            raise CannotFollow(f"{step.id} is gone, and a recording holds no data to make it from.")
        else:
            recorded = _recorded(["write"], {step.id: data})
            self._call(write_file, {"path": step.id, "content": data.decode()}, recorded)

    def _repeat_call(self, step: CallWork) -> None:
        tool, kind = builtin_tool(step.tool), replay_kind(step)
        recorded = RecordedCall(frozenset(step.operations), step.code_hash)
        if kind not in ("list", "look", "preview", "call", "make", "report", "run workflow"):
            raise CannotFollow(f"The recording has a call of {step.tool}, which is never replayed.")
        if tool and tool.makes:
            self._make(tool, step)
            return
        _refuse_redacted(step.tool, step.arguments)
        if tool is None or tool.takes_values:
            self._call(step.tool, map_strings(self._follow(step.arguments), self._value), recorded)
        elif kind == "run workflow":
            self._run_workflow(tool, step)
        elif not step.compared:  # If what it looked at is gone, that counts as a change.
            self._dispatch(tool, step.arguments, recorded)
        else:
            code = {
                name: str(step.arguments.get(argument, "")).encode(errors="replace")
                for name, argument in tool.code.items()
            }
            recorded = _recorded(step.operations, code) if code else recorded
            repeat = repeat_call.standing_in_for(tool)
            self._call(repeat, step.arguments, recorded, tool, code, self._follow)

    def _make(self, tool: Tool, step: CallWork) -> None:
        def exists() -> bool:
            return step.made in Catalog(self._project, tool.makes, Stored)

        if not exists():
            arguments = {k: v for k, v in step.arguments.items() if k != f"{tool.makes}_id"}
            _refuse_redacted(step.tool, arguments)
            recorded = _recorded(step.operations, {})
            self._call(make_again.standing_in_for(tool), arguments, recorded, tool, exists)

    def _value(self, text: str) -> Any:
        reference = parse_reference(text)
        variable = reference.variable if reference else None
        return plain(self._ctx.variable(variable)) if variable else text

    def _call(
        self, tool: str | Tool, arguments: Arguments, recorded: RecordedCall | None, *objects: Any
    ) -> None:
        outcome = self._dispatch(tool, arguments, recorded, *objects)
        if outcome.ok:
            self._results += filter(None, [results_of(self._ctx, outcome)])
            if outcome.plan and "analysis_node" in outcome.plan.operations:
                self._runs.now += outcome.effects.runs
            return
        step = CallStep.of(outcome)
        # A script may no longer make a figure that the model once looked at.
        if step.replay == "preview" and any(self._runs.has(n) for n, _ in named_in(str(arguments))):
            return
        error, line = step.effects.error, error_line(step).strip()
        why = [error] if line.rpartition(": ")[2] in error else [error, line]
        raise CannotFollow(
            f"The replay stopped at {step.tool}. {' '.join(why).strip()}",
            hint=self._checks.explanation() or "Check the data, or ask again with --fresh.",
        )

    def _dispatch(
        self, tool: str | Tool, arguments: Arguments, recorded: RecordedCall | None, *objects: Any
    ) -> Outcome:
        ctx = dataclasses.replace(self._ctx, recorded=recorded)
        self._checks.begin()
        outcome = call_tool(ctx, tool, arguments, *objects)
        self._asked.outcomes.append(outcome)
        self._active.turn.steps.append(CallStep.of(outcome))
        self._active.save()
        if isinstance(outcome.error, Denied):
            if self._edited:
                edited = listed(sorted(self._edited))
                why = f"The {edited} was edited, so `recorded` does not cover it."
                outcome.error.hint = f"{why} {outcome.error.hint}".strip()
            raise outcome.error
        self._checks.after(outcome)
        return outcome

    def _notify_once(self, text: str) -> None:
        if Notice(kind="replay", text=text) not in self._active.turn.steps:
            self._active.notify("replay", text)


def _recorded(operations: Iterable[Operation], code: Files) -> RecordedCall:
    return RecordedCall(frozenset(operations), Plan(frozenset(), code=code).code_hash)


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


def _matches_step(step: Versioned, on_disk: Files) -> bool:
    """Return whether the files on disk are the step's.

    In a clone, they may still contain the original project's paths.
    """
    original = "" if step.type == "workflow" else step.original
    return fingerprint(on_disk) in (fingerprint(_files(step)), original)


def _similarity(step: Versioned, on_disk: Files) -> float:
    then, now = (
        [word for name in sorted(files) for word in files[name].split()]
        for files in (_restored(_files(step), on_disk) or {}, on_disk)
    )
    return difflib.SequenceMatcher(None, then, now).ratio()


def _refuse_redacted(tool: str, arguments: Mapping[str, Any]) -> None:
    if REDACTED in str(arguments):
        raise CannotFollow(f"A call of {tool} held a credential, which was not recorded.")
