"""What has changed in a workflow that none of its nodes can see: its steps, its list, its sheet."""

from dataclasses import dataclass, field

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.workflows import node_id, workflows
from jupyter_agent.project.workflows_wiring import wire
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.staleness import InNotebook, Onlooker, clause
from jupyter_agent.runs.workflows.planning import Arguments, Planned, PlannedStep, plan
from jupyter_agent.runs.workflows.record import WorkflowRun, last_run


@dataclass
class WorkflowStatus:
    stale: str = ""  # Why the workflow is stale, if it is.
    # Each node of its last run, with why it is stale.
    nodes: dict[str, str] = field(default_factory=dict)


def workflow_status(project: ProjectFolder, workflow_id: str) -> WorkflowStatus:
    """Plan a workflow again with its last request, and compare that plan with its last run."""
    last = last_run(project, workflow_id)
    if last is None:
        return WorkflowStatus()
    found = WorkflowStatus(nodes={node.id: "" for step in last.steps.values() for node in step})
    try:
        workflow = workflows(project).get(workflow_id)
        if last.definition != digest(workflow.as_written()):
            found.stale = "it was changed after its last run"
        if last.status == "running":
            return found
        resolver, wired = Onlooker(project), wire(project, workflow)
        planned = plan(resolver, workflow_id, workflow, wired, last.request_param)
        _compare(project, planned, last, found)
    except InNotebook:
        pass
    except (UserError, OSError) as error:
        why = clause(error).removeprefix(f"`{workflow_id}` was not run. ")
        found.stale = f"it cannot be run as it is: {why}"
    return found


def _compare(
    project: ProjectFolder, planned: Planned, last: WorkflowRun, found: WorkflowStatus
) -> None:
    regrouped: set[str] = set()
    for step in planned.steps.values():
        before = [node.id for node in last.steps.get(step.id, ())]
        if step.wired.scatter and step.wired.scatter.kind == "output":
            members = dict.fromkeys(before, Arguments())
        else:
            ids = (node_id(planned.id, step.id, label) for label in step.labels)
            members = dict(zip(ids, step.own, strict=True))
        if list(members) != before:
            regrouped.add(step.id)
            found.stale = found.stale or f"step `{step.id}` has other items now"
        gathered = [
            binding.step
            for name, binding in step.wired.step.bindings.items()
            if binding.step in regrouped and name not in step.wired.itemwise
        ]
        for member, own in members.items():
            if member not in found.nodes or member not in nodes(project):
                continue
            if gathered:
                found.nodes[member] = f"it gathers step `{gathered[0]}`, which has other items now"
            elif what := _difference(project, member, step, own):
                found.nodes[member] = f"its workflow now gives it another {what}"
                found.stale = found.stale or f"step `{step.id}` now has another {what}"


def _difference(project: ProjectFolder, member: str, step: PlannedStep, own: Arguments) -> str:
    node, wired = nodes(project).get(member), step.wired
    if node.script_id != wired.script.id:
        return "script"
    given = step.shared.saved | own.saved
    for name in wired.inputs:
        binding = wired.step.bindings.get(name)
        if not (binding and binding.step) and given.get(name) != node.request_param.get(name):
            return f"`{name}`"
    return ""
