"""The tools with which a replay acts. Each is decided and audited as the recorded call was."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project import storage
from jupyter_agent.project.nodes import COMMAND_FILE, command_id, nodes
from jupyter_agent.project.recordings import NodeWork
from jupyter_agent.project.scripts import Snapshot, scripts
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.project.workflows import DEFINITION_FILE, Workflow, definition_id, workflows
from jupyter_agent.tools.actions.previews import code_previews
from jupyter_agent.tools.actions.queries import as_code, queries_of
from jupyter_agent.tools.actions.running import gather, node_action, run_fields, running
from jupyter_agent.tools.actions.workflows import running_workflow
from jupyter_agent.tools.calls import Action, Call, Done, Result, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import Tool, internal
from jupyter_agent.tools.gate import plan_call

Files = Mapping[str, bytes]
Follow = Callable[[Any], Any]
"""Puts this replay's runs in place of the recorded ones, wherever a value names one."""


@internal("write")
def restore_script(ctx: Context, script: Snapshot, /, name: str) -> Action:
    code = script.by_file_id()

    def perform() -> Done:
        _write_script(ctx, script)
        return Done.on("script", name, {"script_id": name, "script_name": script.script.name})

    previews = tuple(code_previews(script))
    return Action(Plan(frozenset(), f"Create the script {name}", previews, code), perform)


@internal("write")
def restore_workflow(ctx: Context, data: bytes, /, name: str) -> Action:
    workflow = storage.parse(data, Workflow, f"The recorded workflow `{name}`")

    def perform() -> Done:
        workflows(ctx.project).save(name, workflow)
        return Done.on("workflow", name, {"workflow_id": name})

    preview = Preview(DEFINITION_FILE, data.decode(), "json")
    plan = Plan(frozenset(), f"Save the workflow {name}", (preview,), {definition_id(name): data})
    return Action(plan, perform)


@internal()
def repeat_node(
    ctx: Context, step: NodeWork, code: Snapshot | bytes, follow: Follow, /, **shown: Any
) -> Action:
    """Save a recorded node if it is missing, and run it. `code` is its script or its command."""
    catalog = nodes(ctx.project)
    node = step.node.model_copy(update={"request_param": follow(step.node.request_param)})
    if isinstance(code, Snapshot):
        work, known_as = gather(ctx, step.id, node, script=code, run=step.run), code.by_file_id()
    else:
        command = os.fsencode(follow(os.fsdecode(code)))
        work = gather(ctx, step.id, node, command=command, run=step.run)
        known_as = {command_id(step.id): code}

    def lacks_script() -> bool:
        return isinstance(code, Snapshot) and code.id not in scripts(ctx.project)

    def save() -> str:
        if isinstance(code, bytes):
            write_atomic(catalog.folder / step.id / COMMAND_FILE, code)
        elif lacks_script():
            _write_script(ctx, code)
        # A node that exists keeps its saved parameters: a later turn may have changed them.
        if step.id not in catalog:
            catalog.save(step.id, step.node)
        return step.id

    saving = save if step.id not in catalog or lacks_script() else None
    if step.run:
        return _known_as(known_as, running(ctx, work, save=saving))
    action = node_action(ctx, work, f"Make {step.id}", run_fields, save=saving, run=False)
    return _known_as(known_as, action)


@internal("analysis_node")
def repeat_workflow(
    ctx: Context,
    workflow: Workflow,
    used: Mapping[str, Snapshot],
    request: Mapping[str, Any],
    /,
    workflow_id: str,
    **shown: Any,
) -> Action:
    return running_workflow(ctx, workflow_id, request, 0, False, workflow=workflow, scripts=used)


@internal()
def repeat_call(ctx: Context, tool: Tool, code: Files, follow: Follow, /, **given: Any) -> Action:
    action = plan_call(ctx, tool, Call(tool.name, follow(given)))
    return _known_as(code, action) if code else action


@internal("write")
def make_again(ctx: Context, tool: Tool, exists: Callable[[], bool], /, **given: Any) -> Action:
    action = plan_call(ctx, tool, Call(tool.name, given))

    def perform() -> Result | Done | Waiting:
        with ctx.project.db.transaction():  # Another batch may be making it too.
            return {"message": "It has been made meanwhile."} if exists() else action.perform()

    return Action(action.plan, perform)


def _write_script(ctx: Context, script: Snapshot) -> None:
    """Write a script under its recorded id, with the manifest last.

    Batches that race here all write the same script.
    """
    for file_id, data in script.by_file_id().items():
        write_atomic(ctx.project.files.writable(file_id), data)
    scripts(ctx.project).save(script.id, script.script)


def _known_as(code: Files, action: Action) -> Action:
    """Give an action's plan the recorded code.

    The code that runs differs only in the run ids that it reads from, which are inputs and need no
    new approval.
    """
    code = {**code, **as_code(queries_of(action.plan))}
    return Action(dataclasses.replace(action.plan, code=code), action.perform)
