"""Saving, reading and running workflows."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project.credentials import holds_credential, named_credentials, own_secrets
from jupyter_agent.project.storage import explain
from jupyter_agent.project.workflows import (
    DEFINITION_FILE,
    Step,
    Workflow,
    definition_id,
    id_for,
    workflows,
)
from jupyter_agent.project.workflows_wiring import Wired, wire
from jupyter_agent.reports.status import Status
from jupyter_agent.runs import templates
from jupyter_agent.runs.parameters import portable
from jupyter_agent.runs.workflows import drivers, results
from jupyter_agent.runs.workflows.record import last_run
from jupyter_agent.tools.actions.workflows import running_workflow, workflow_done
from jupyter_agent.tools.arguments import Name, WorkflowId
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

Entries = list[dict[str, Any]]

CREDENTIAL_IN_GIT = (
    "The value of `{}` looks like a credential, and workflow.json goes into git. Make it an input "
    "with no default, and give it when you run the workflow."
)


@builtin("write", replay="workflow", destructive=True)
def save_workflow(
    ctx: Context, name: Name, steps: Entries, inputs: Entries | None = None, description: str = ""
) -> Action:
    """Save scripts as steps, to run on many files or in a chain with run_workflow. The same
    name replaces it.

    Args:
        inputs: As a script's. A list has `multiple`; a sample sheet is a table.
        steps: Each {id, script_id, with, each?, name_column?, spec?, network?}. `with` binds each
            script input to {"input": NAME}, {"value": V}, {"column": NAME} or {"step": ID,
            "output": NAME, "columns"?: {alias: COLUMN}}. `each` makes a node per item of that
            `with` key's list, or per row of that sheet. A later step gets the whole list of
            outputs, unless its `each` names it.
    """
    project = ctx.project
    given = {"name": name.strip(), "description": description, "inputs": inputs or []}
    workflow = _parsed(given, steps)
    workflow = _parsed(
        given | {"inputs": _portable_inputs(ctx, workflow)},
        [_portable_step(ctx, wired) for wired in _wired_as_given(ctx, workflow)],
    )
    workflow_id, catalog = id_for(project, workflow.name), workflows(project)
    text = workflow.to_json()
    before = catalog.get(workflow_id).to_json() if workflow_id in catalog else None

    warnings = [CREDENTIAL_IN_GIT.format(name) for name in _credentials(ctx, workflow)]

    def perform() -> Done:
        if before != text or workflow_id not in catalog:
            catalog.save(workflow_id, workflow)
        result = {
            "workflow_id": workflow_id,
            "workflow_name": workflow.name,
            "path": str(catalog.path(workflow_id) / DEFINITION_FILE),
            "created": before is None,
        }
        done = Done.on("workflow", workflow_id, result)
        return done.adding({"warnings": warnings}, warnings=warnings) if warnings else done

    plan = Plan(
        frozenset({"write"}),
        f"{'Save' if before in (None, text) else 'Replace'} the workflow {workflow_id}",
        (Preview(DEFINITION_FILE, text, "json"),),
        {definition_id(workflow_id): text.encode()},
    )
    return Action(plan, perform)


@builtin(
    "read",
    replay="look",
    label="Look at the workflow {workflow_id}",
    evidence=("counts", "steps", "failed", "inputs", "request_param", "message"),
    subagents=("explore", "review"),
    structural=("inputs", "steps"),
)
def get_workflow(ctx: Context, workflow_id: WorkflowId) -> Done:
    """Get a workflow's definition, and each step's state in the run that was started last."""
    project = ctx.project
    workflow, record = workflows(project).get(workflow_id), last_run(project, workflow_id)
    written = workflow.as_written()
    result: Result = {
        "workflow_id": workflow_id,
        "workflow_name": workflow.name,
        "description": workflow.description,
        "path": str(workflows(project).path(workflow_id) / DEFINITION_FILE),
        "inputs": written.get("inputs", []),
        "status": "not_run",
    }
    if record:
        result |= results.run_result(project, workflow, record)
        result["request_param"] = record.request_param
        if "error" in result:  # not as `error`: this call has not failed
            result["message"] = result.pop("error")
        if not all(
            drivers.is_alike(e, record.driver) for e in drivers.living(project, workflow_id)
        ):
            result["warnings"] = ["An earlier run of this workflow is still going."]
        if reason := Status(project).why_workflow_is_stale(workflow_id):
            result |= {"stale": True, "stale_reason": reason}
    states = zip(written["steps"], results.step_states(workflow, record), strict=True)
    result["steps"] = [step | state for step, state in states]
    going = record is not None and record.status == "running"
    return workflow_done(workflow_id, result).adding({}, in_progress=going)


@builtin(
    "analysis_node",
    replay="run workflow",
    label="Run the workflow {workflow_id}",
    view="graph",
    evidence=("counts", "steps", "failed", "warnings", "error"),
    structural=("steps",),
)
def run_workflow(
    ctx: Context,
    workflow_id: WorkflowId,
    request_param: dict[str, Any] | None = None,
    timeout_seconds: Annotated[float, Field(ge=0)] = 600,
    force: bool = False,
) -> Action:
    """Run a workflow, or wait for it again. Only nodes that failed or changed run. Returns counts,
    the failed nodes and the last steps' outputs.

    Args:
        request_param: A value for each input. A list of files may be a glob or `@dataset:ID`.
    """
    return running_workflow(ctx, workflow_id, request_param or {}, timeout_seconds, force)


def _parsed(fields: dict[str, Any], steps: Entries) -> Workflow:
    # What get_workflow adds to a step, so that its steps can be changed and saved again.
    steps = [{k: v for k, v in step.items() if k not in results.STATE_FIELDS} for step in steps]
    where = ""
    try:
        for number, step in enumerate(steps, 1):
            where = f"Step `{step['id']}`" if "id" in step else f"Step {number}"
            Step.model_validate(step)
        where = "The workflow"
        return Workflow.model_validate(fields | {"steps": steps})
    except ValidationError as error:
        raise UserError(f"{where} has a mistake: {explain(error)}.") from error


def _wired_as_given(ctx: Context, workflow: Workflow) -> list[Wired]:
    wired = wire(ctx.project, workflow)
    for each in wired.values():
        try:
            if each.step.spec:
                templates.choose(ctx.project, each.script.script.template_id, each.step.spec)
        except UserError as error:
            raise UserError(f"Step `{each.step.id}`: {error.message}", hint=error.hint) from error
    return [wired[step.id] for step in workflow.steps]


def _credentials(ctx: Context, workflow: Workflow) -> list[str]:
    """Return the names of the defaults and fixed values that hold a credential."""
    given = [(each.name, each.default) for each in workflow.inputs]
    given += ((name, each.value) for step in workflow.steps for name, each in step.bindings.items())
    secrets, root = own_secrets(ctx.project.settings), ctx.project.root
    return [
        name
        for name, value in given
        if any(named_credentials(name, value, root)) or holds_credential(secrets, value)
    ]


def _portable_inputs(ctx: Context, workflow: Workflow) -> Entries:
    defaults = {each.name: each.default for each in workflow.inputs if each.default is not None}
    defaults = portable(ctx.project, workflow.inputs, defaults)
    return [
        each | ({"default": defaults[each["name"]]} if each["name"] in defaults else {})
        for each in workflow.as_written()["inputs"]
    ]


def _portable_step(ctx: Context, wired: Wired) -> dict[str, Any]:
    """With its files named as in any clone."""
    step = wired.step.model_dump(mode="json", by_alias=True, exclude_unset=True)
    given = {name: each.value for name, each in wired.step.bindings.items() if each.is_value}
    for name, value in portable(ctx.project, wired.script.schema.inputs, given).items():
        step["with"][name]["value"] = value
    return step
