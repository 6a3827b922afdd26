"""`%agent_show` alone: the project's status."""

import time

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.project.datasets import datasets
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.scripts import scripts
from jupyter_agent.rendering.parts import counted, duration, heading_block, quiet_block
from jupyter_agent.rendering.tables import facts_block, listing_block
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.templates import default_template_id

RUNS = 10


def show_status(cell: Cell) -> None:
    project, settings = cell.project, cell.project.settings
    catalogs = (scripts(project), nodes(project), datasets(project))
    grants = sorted({*settings.allow, *cell.conversation.permissions.grants})
    facts = {
        "Folder": str(project.root),
        "Holds": ", ".join(counted(len(each.ids()), each.kind) for each in catalogs),
        "Default template": default_template_id(project),
        "Model": f"{settings.model}, which may see {_SHARED[settings.share]}",
        "Permissions": f"{cell.context().mode} mode, {settings.role} role"
        + (f"; allowed without asking: {', '.join(grants)}" if grants else ""),
    }
    going = list_runs(project, limit=RUNS, active=True)
    runs = {run.id: run for run in (*going, *list_runs(project, limit=RUNS))}.values()
    rows = [
        [
            cell.link(run.folder_id, run.node_id),
            f"{run.status} ({run.cause.replace('_', ' ')})"
            if run.status == "failed"
            else run.status,
            moment(run.submitted),
            _took(run),
        ]
        for run in runs
    ]
    cell.output.add(
        heading_block(cell.redactor.text(project.root.name), "project"),
        facts_block(cell.redactor.value(facts)),
        listing_block(["node", "status", "submitted", "took"], rows, "The latest runs")
        if rows
        else quiet_block("Nothing has run yet."),
    )


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _took(run: Run) -> str:
    return duration((run.finished or time.time()) - run.started) if run.started else ""


_SHARED = {"sample": "samples of the data", "schema": "only names, types and counts"}
