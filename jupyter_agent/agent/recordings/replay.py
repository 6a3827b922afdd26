"""Doing a recording's work again, through the dispatcher."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from jupyter_agent.agent.recordings import shelf
from jupyter_agent.agent.recordings.following import FILE_ARGUMENTS, CannotFollow
from jupyter_agent.agent.recordings.format import (
    CallWork,
    Content,
    FileWork,
    NodeWork,
    Question,
    ScriptWork,
    Work,
)
from jupyter_agent.agent.recordings.portable import map_strings, restore
from jupyter_agent.agent.recordings.recorder import MAKERS, NEVER_REPLAYED, takes_values
from jupyter_agent.agent.recordings.results import results_of
from jupyter_agent.agent.repeats import error_line
from jupyter_agent.agent.turn import CallStep
from jupyter_agent.errors import Denied
from jupyter_agent.guard.plan import Plan
from jupyter_agent.guard.policy import Recorded
from jupyter_agent.guard.redaction import REDACTED
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.nodes import COMMAND_FILE, nodes, read_command
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.storage import Stored, write_atomic
from jupyter_agent.runs.parameters import plain
from jupyter_agent.runs.records import in_run, producer
from jupyter_agent.tools.calls import Action, Outcome, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.running import (
    code_previews,
    gather,
    node_action,
    run_fields,
    running,
    saver,
)

Files = Mapping[str, bytes]


class Replay:
    """`runs` has this conversation's last run of each node, whatever other batches have run."""

    def __init__(
        self,
        ctx: Context,
        runs: dict[str, str],
        note: Callable[[Outcome], None],
        say: Callable[[str], None],
    ) -> None:
        self._ctx = dataclasses.replace(ctx, way_in="replay", wait="end")
        self._project, self._runs, self._note, self._say = ctx.project, runs, note, say
        self._scripts: dict[str, tuple[Snapshot, bool]] = {}
        self.results: list[str] = []

    def do(self, step: Work) -> None:
        match step:
            case ScriptWork():
                self._script(step)
            case NodeWork():
                self._node(step)
            case FileWork():
                self._file(step)
            case CallWork():
                self._other(step)
            case Question():
                self._say(f"{step.question} The recorded answer: {step.answer}")

    def _script(self, step: ScriptWork) -> None:
        if step.id not in scripts(self._project):
            self._create(step)
        found = read_script(self._project, step.id)

        def versions() -> list[Mapping[str, Content]]:
            others = (each for each in shelf.all_steps(self._project) if each.type == "script")
            return [each.files for each in others if each.id == step.id and each.written]

        files, edited = self._version(f"script `{step.id}`", step.files, found.files, versions)
        self._scripts[step.id] = dataclasses.replace(found, files=files), edited

    def _version(
        self,
        what: str,
        recorded: Mapping[str, Content],
        on_disk: Files,
        versions: Callable[[], list[Mapping[str, Content]]],
    ) -> tuple[Files, bool]:
        """The code to run, and whether it is a person's edit of what was recorded."""
        files = _restored(recorded, on_disk)
        if files == on_disk:
            return on_disk, False
        if files and any(_restored(version, on_disk) == on_disk for version in versions()):
            self._say(f"Another turn changed the {what}. This one runs its own version.")
            return files, False
        self._say(f"The {what} was edited after this turn was recorded. The edited one is run.")
        return on_disk, True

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

        recorded = Recorded(frozenset({"write"}), plan.code_hash)
        self._call("create_script", {"name": step.id}, recorded, lambda _: Action(plan, perform))

    def _node(self, step: NodeWork) -> None:
        catalog, node = nodes(self._project), step.node
        saved = catalog.get(step.id) if step.id in catalog else None
        if saved and (saved.script_id, saved.type == "agent") != (
            node.script_id,
            node.type == "agent",
        ):
            raise CannotFollow(f"The node `{step.id}` is now another analysis than was recorded.")
        if saved and not step.run:
            return
        _refuse_redacted(step.tool, node.request_param)
        script = command = None
        if node.type == "agent":
            command, edited = self._command(step, exists=saved is not None)
            code = {f"analysis/nodes/{step.id}/{COMMAND_FILE}": command}
        elif node.script_id in self._scripts:
            script, edited = self._scripts[node.script_id]
            code = script.by_file_id()
        else:
            raise CannotFollow(f"The recording lacks the script of the node `{step.id}`.")

        def plan(ctx: Context) -> Action:
            # A node that exists keeps its saved parameters: a later turn may have changed them.
            work = gather(ctx, step.id, node, script=script, command=command, run=step.run)
            save = None if saved else saver(ctx, work)
            if step.run:
                return running(ctx, work, save=save)
            return node_action(ctx, work, f"Make {step.id}", run_fields, save=save, run=False)

        operations: frozenset[Operation] = frozenset({"write", *step.operations})
        recorded = None if edited else Recorded(operations, Plan(operations, code=code).code_hash)
        arguments = {"analysis_node_id": step.id, "request_param": node.request_param}
        outcome = self._call(step.tool, arguments, recorded, plan)
        if run_id := outcome.whole.get("run_id"):
            self._runs[step.id] = run_id

    def _command(self, step: NodeWork, exists: bool) -> tuple[bytes, bool]:
        recorded = {COMMAND_FILE: step.command or ""}
        on_disk = (
            {COMMAND_FILE: read_command(self._project, step.id)}
            if exists
            else _restored(recorded, {})
        )
        if on_disk is None:
            raise CannotFollow(f"The node `{step.id}` is gone, and is not all in the recording.")

        def versions() -> list[Mapping[str, Content]]:
            others = (each for each in shelf.all_steps(self._project) if each.type == "node")
            written = (e for e in others if e.id == step.id and e.tool != "run_analysis_node")
            return [{COMMAND_FILE: each.command or ""} for each in written]

        files, edited = self._version(f"command `{step.id}`", recorded, on_disk, versions)
        return files[COMMAND_FILE], edited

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
            recorded = Recorded(
                frozenset({"write"}), Plan(frozenset(), code={step.id: data}).code_hash
            )
            self._call("write_file", {"path": step.id, "content": data.decode()}, recorded)

    def _other(self, step: CallWork) -> None:
        if step.tool in NEVER_REPLAYED | {"write_file", "edit_file", "create_script"}:
            raise CannotFollow(
                f"The recording holds a call of {step.tool}, which is never replayed."
            )
        arguments = dict(step.arguments)
        if step.tool in MAKERS:
            if step.made in Catalog(self._project, MAKERS[step.tool], Stored):
                return
            arguments.pop("report_id", None)
        _refuse_redacted(step.tool, arguments)
        for key in arguments.keys() & set(FILE_ARGUMENTS):
            made_by = producer(str(arguments[key]))
            if made_by and made_by[0] in self._runs:
                arguments[key] = in_run(arguments[key], self._runs[made_by[0]])
        if takes_values(self._ctx, step.tool):
            arguments = map_strings(arguments, self._value)
        self._call(step.tool, arguments, Recorded(frozenset(step.operations), step.code_hash))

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
    ) -> Outcome:
        ctx = dataclasses.replace(self._ctx, recorded=recorded)
        outcome = call_tool(ctx, tool, arguments, planner)
        self._note(outcome)
        if isinstance(outcome.error, Denied):
            raise outcome.error
        step = CallStep.of(outcome)
        if step.ok:
            self.results += filter(None, [results_of(ctx, outcome)])
        # An edited script may no longer make a figure that the model once looked at.
        elif not (tool in ("view_file", "read_file_by_id") and _reads_an_output(arguments)):
            why = dict.fromkeys([str(step.result.get("error", "")), error_line(step).strip()])
            raise CannotFollow(
                f"The replay stopped at {tool}. {' '.join(why).strip()}",
                hint="Check the data, or ask again with --fresh.",
            )
        return outcome


def _restored(recorded: Mapping[str, Content], on_disk: Files) -> dict[str, bytes] | None:
    files = {name: restore(content, on_disk.get(name)) for name, content in recorded.items()}
    whole = {name: data for name, data in files.items() if data is not None}
    return whole if len(whole) == len(files) else None


def _reads_an_output(arguments: Mapping[str, Any]) -> bool:
    return any(producer(str(arguments.get(key, ""))) for key in FILE_ARGUMENTS)


def _refuse_redacted(tool: str, arguments: Mapping[str, Any]) -> None:
    if REDACTED in str(arguments):
        raise CannotFollow(f"A call of {tool} held a credential, which was not recorded.")
