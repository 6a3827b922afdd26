"""`%agent_show @workflow:ID`: a workflow's graph, followed to its end if it is running."""

import time
from functools import partial

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.files import markdown_block
from jupyter_agent.notebook.views.results import result_blocks
from jupyter_agent.notebook.views.workflow_graph import workflow_blocks
from jupyter_agent.project.references import Reference
from jupyter_agent.project.workflows import workflows
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import heading_block, quiet_block
from jupyter_agent.rendering.tables import listing_block
from jupyter_agent.runs.workflows.record import last_run
from jupyter_agent.runs.workflows.results import progress
from jupyter_agent.tools.actions.workflows import workflow_done
from jupyter_agent.tools.builtin.workflows import get_workflow
from jupyter_agent.tools.calls import Result

FOLLOW_SECONDS = 0.5


def show_workflow(cell: Cell, workflow_id: str) -> None:
    found = cell.call(get_workflow, workflow_id=workflow_id)
    rows = [
        [
            step["id"],
            step["script_id"],
            step.get("each", ""),
            _nodes(step),
        ]
        for step in found["steps"]
    ]
    header = ["step", "script", "for each", "nodes"][: 3 if found["status"] == "not_run" else 4]
    takes = ", ".join(each["name"] for each in found["inputs"])
    cell.output.add(
        heading_block(cell.link(found["path"], found["workflow_name"]), "workflow"),
        markdown_block(cell, found["description"]),
        listing_block(header, [row[: len(header)] for row in rows], takes and f"It takes: {takes}"),
    )
    slot = cell.output.slot()
    slot.show(_state(found))
    if found["status"] == "running":
        workflow = workflows(cell.project).get(workflow_id)
        while (record := last_run(cell.project, workflow_id)) and record.status == "running":
            now = cell.redactor.value(progress(cell.project, workflow, record))
            slot.soon(partial(_state, now | {"workflow_id": workflow_id}))
            time.sleep(FOLLOW_SECONDS)
        found = cell.call(get_workflow, workflow_id=workflow_id)
        slot.show(_state(found))
    if found["status"] == "not_run":
        reference = Reference("workflow", workflow_id)
        cell.output.add(quiet_block(f"Run it with: %agent_run {reference} --form"))
    elif "message" in found and not found["failed"]:
        cell.warn(f"{found['message']} {found['hint']}")
    if found.get("stale"):
        cell.warn(f"This is stale: {found['stale_reason']}.")
    for warning in found.get("warnings", ()):
        cell.warn(warning)
    cell.output.add(*result_blocks(cell, workflow_done(workflow_id, found).effects))


def _state(found: Result) -> Block:
    return Block.join(workflow_blocks(found))


def _nodes(step: Result) -> str:
    """Name a step's first node and count the rest, since their ids follow the same pattern."""
    rest = sum(step["counts"].values()) - 1
    return "".join(f"{first}{f' and {rest:,} more' if rest else ''}" for first in step["nodes"][:1])
