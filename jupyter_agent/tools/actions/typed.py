"""What a person types or clicks: `%agent_run`, `jupyter-agent run`, a form, a stop.

Each is one call through the dispatcher. It needs no approval, but role, mode and audit apply.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project import io_schema
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.nodes import Node, nodes
from jupyter_agent.project.references import Reference, parse_reference
from jupyter_agent.project.scripts import Script, Snapshot, read_script, scripts
from jupyter_agent.project.workflows import workflows
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.workflows.record import last_run
from jupyter_agent.tools.actions import cells
from jupyter_agent.tools.actions.inferring import admit_files
from jupyter_agent.tools.actions.running import gather, node_of_script, running, saver
from jupyter_agent.tools.actions.stopping import stopping
from jupyter_agent.tools.builtin.nodes import run_analysis_node, stop_analysis_node
from jupyter_agent.tools.builtin.scripts import create_script
from jupyter_agent.tools.builtin.workflows import run_workflow
from jupyter_agent.tools.calls import Action, Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.dispatcher import call_tool


def run_reference(
    ctx: Context, ref: str, assignments: Sequence[str] = (), values: Mapping[str, Any] | None = None
) -> Outcome:
    """Run a script, node or workflow. `assignments` are NAME=VALUE as typed; `values` have types.

    A node keeps the saved values that are not given. A script or a workflow starts from its
    defaults, and keeps only its required values.
    """
    ctx = dataclasses.replace(ctx, confirmed=True)
    reference = _reference(ctx, ref)

    def given(inputs: Sequence[Input]) -> dict[str, Any]:
        request = {**_converted(inputs, assignments), **(values or {})}
        names = [each.name for each in inputs]
        for name in request.keys() - names:
            known = f"It takes: {', '.join(names)}." if names else "It takes none."
            raise UserError(
                f"`{reference.id}` has no input `{name}`.", hint=suggest(name, names) or known
            )
        _admit(ctx, inputs, request)
        return request

    if reference.kind == "workflow":
        declared, last = inputs_of(ctx, ref)
        request = _required(declared, last) | given(declared)
        return call_tool(ctx, run_workflow, {"workflow_id": reference.id, "request_param": request})

    node_id, node = _node(ctx, reference)
    script = read_script(ctx.project, node.script_id) if node.script_id else None
    inputs = script.schema.inputs if script else []
    request = given(inputs)
    saved = node.request_param
    if reference.kind == "script":
        saved = _required(inputs, saved)
    chosen = node.model_copy(update={"request_param": saved | request})

    arguments = {"analysis_node_id": node_id, "request_param": request}
    tool = run_with_values.standing_in_for(run_analysis_node)
    return call_tool(ctx, tool, arguments, node, chosen, script)


@internal("analysis_node")
def run_with_values(
    ctx: Context,
    saved: Node,
    chosen: Node,
    script: Snapshot | None,
    /,
    analysis_node_id: str,
    request_param: Mapping[str, Any],
) -> Action:
    work = gather(ctx, analysis_node_id, chosen, script=script)
    unchanged = work.node == saved and analysis_node_id in nodes(ctx.project)
    return running(ctx, work, save=None if unchanged else saver(ctx, work))


def inputs_of(ctx: Context, ref: str) -> tuple[list[Input], dict[str, Any]]:
    """Return the inputs of a script, node or workflow, and the values that they last had."""
    reference = _reference(ctx, ref)
    if reference.kind == "workflow":
        inputs = workflows(ctx.project).get(reference.id).inputs
        last = last_run(ctx.project, reference.id)
        return inputs, last.request_param if last else {}
    _, node = _node(ctx, reference)
    inputs = read_script(ctx.project, node.script_id).schema.inputs if node.script_id else []
    return inputs, node.request_param


def run_cell(
    ctx: Context,
    name: str,
    code: str,
    *,
    script_type: str = "python",
    template: str = "",
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    network: bool = False,
    packages: Sequence[str] = (),
    run: bool = True,
) -> Outcome:
    """`%%script --name`: save a cell's body as a script, and run it as a node."""
    ctx = dataclasses.replace(ctx, confirmed=True)
    if not name.strip():
        raise UserError("--name needs a name.")
    values, types = cells.typed_inputs(inputs, code, cells.script_type(script_type))
    made = io_schema.assignments(outputs)
    cell = cells.ScriptCell(
        name,
        code,
        script_type,
        values,
        types,
        made,
        template=template,
        network=network,
        packages=packages,
    )
    script_id = cells.id_for(ctx, name)
    tool = script_cell.standing_in_for(run_analysis_node if run else create_script)
    request = {"analysis_node_id": script_id, "request_param": io_schema.assignments(inputs)}
    return call_tool(ctx, tool, request if run else {"name": name}, cell, script_id, run)


@internal("write")
def script_cell(
    ctx: Context, cell: cells.ScriptCell, script_id: str, run: bool, /, **shown: Any
) -> Action:
    for name, value in cell.inputs.items():
        admit_files(ctx, value, is_path=cell.input_types[name] in ("file", "table"))
    return cells.plan(ctx, cell, script_id, run=run)


def stop_run(ctx: Context, run_id: str) -> Outcome:
    arguments = {"analysis_node_id": get_run(ctx.project, run_id).node_id, "run_id": run_id}
    tool = stop_one_run.standing_in_for(stop_analysis_node)
    return call_tool(dataclasses.replace(ctx, confirmed=True), tool, arguments)


@internal("analysis_node")
def stop_one_run(ctx: Context, analysis_node_id: str, run_id: str) -> Action:
    return stopping(ctx, analysis_node_id, run_id)


def _reference(ctx: Context, ref: str) -> Reference:
    """Parse a reference. A bare id is looked up among nodes, then scripts, then workflows."""
    if reference := parse_reference(ref):
        if reference.kind not in ("script", "analysis_node", "workflow"):
            raise UserError(f"`{ref}` cannot be run: name a script, a node or a workflow.")
        return reference
    project = ctx.project
    if ref in nodes(project):
        return Reference("analysis_node", ref)
    if ref in scripts(project):
        return Reference("script", ref)
    if ref in workflows(project):
        return Reference("workflow", ref)
    hint = suggest(ref, {*nodes(project).ids(), *scripts(project).ids(), *workflows(project).ids()})
    raise UserError(f"There is no script, node or workflow `{ref}`.", hint=hint)


def _node(ctx: Context, reference: Reference) -> tuple[str, Node]:
    if reference.kind == "analysis_node":
        return reference.id, nodes(ctx.project).get(reference.id)
    script: Script = scripts(ctx.project).get(reference.id)
    return node_of_script(ctx, reference.id, script)


def _required(inputs: Sequence[Input], saved: Mapping[str, Any]) -> dict[str, Any]:
    return {each.name: saved[each.name] for each in inputs if each.required and each.name in saved}


def _converted(inputs: Sequence[Input], typed: Sequence[str]) -> dict[str, Any]:
    declared = {each.name: each for each in inputs}
    request: dict[str, Any] = {}
    for name, texts in io_schema.assignments(typed).items():
        entry = declared.get(name) or Input(name="unknown")
        values = [entry.from_text(text) for text in texts]
        if len(values) > 1 and name in declared and not entry.multiple:
            raise UserError(f"The input `{name}` takes one value, and was given {len(values)}.")
        request[name] = (
            values[0] if len(values) == 1 else [v for e in values for v in entry.items(e)]
        )
    return request


def _admit(ctx: Context, inputs: Sequence[Input], request: Mapping[str, Any]) -> None:
    """Allow reading the files of a request even outside the project, as a person named them."""
    for each in inputs:
        for value in each.items(request.get(each.name)) if each.takes_files else ():
            named = value.get("file") if isinstance(value, dict) else value
            # It is not a path. Validation reports that later if it should be one.
            with suppress(UserError):
                if isinstance(named, str):
                    ctx.admit(named)
