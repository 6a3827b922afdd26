"""`%agent_show` alone: the project's status."""

import time

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.project.datasets import datasets
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.references import Reference
from jupyter_agent.project.reports import reports
from jupyter_agent.project.scripts import scripts
from jupyter_agent.project.workflows import workflows
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import heading_block, quiet_block, step_block, warning_block
from jupyter_agent.rendering.tables import facts_block, listing_block
from jupyter_agent.reports.overview import findings, tally
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.records import Run
from jupyter_agent.tools.builtin.status import whole_status
from jupyter_agent.tools.calls import Result
from jupyter_agent.wording import counted, duration

RUNS = 10
FINDINGS = 20


def show_status(cell: Cell) -> None:
    project, settings = cell.project, cell.project.settings
    status = whole_status(cell.context())
    [default] = [each for each in status["runtimes"] if each["is_default"]]
    catalogs = [each(project) for each in (scripts, nodes, datasets, workflows, reports)]
    grants = sorted({*settings.allow, *cell.conversation.permissions.grants})
    facts = {
        "Folder": str(project.root),
        "Holds": ", ".join(counted(len(each.ids()), each.kind) for each in catalogs),
        "Default template": default["container_template_id"],
        "Runs": tally(status["runs"]),
        "Model": f"{settings.model}, which may see {_SHARED[settings.share]}",
        "Permissions": f"{cell.context().mode} mode, {settings.role} role"
        + (f"; allowed without asking: {', '.join(grants)}" if grants else ""),
    }
    stale = findings(project, status)
    active = list_runs(project, limit=RUNS, active=True)
    runs = {run.id: run for run in (*active, *list_runs(project, limit=RUNS))}.values()
    rows = [
        [
            cell.link(run.folder_id, run.node_id),
            _status_text(run),
            moment(run.submitted),
            _duration_of(run),
        ]
        for run in runs
    ]
    cell.output.add(
        heading_block(project.root.name, "project"),
        facts_block(facts),
        *([warning_block(default["message"])] if default["message"] else []),
        *(_stale_blocks(status, stale) if rows or stale else []),
        listing_block(["node", "status", "submitted", "took"], rows, "The latest runs")
        if rows
        else quiet_block("Nothing has run yet."),
    )


def _stale_blocks(status: Result, stale: list[tuple[str, str, str]]) -> list[Block]:
    # Reports first: they are few, and a wide workflow's nodes would crowd them out.
    found = sorted(stale, key=lambda each: each[0] == "stale node")
    lines = [
        warning_block(f"{what.capitalize()} `{name}`: {why}.")
        for what, name, why in found[:FINDINGS]
    ]
    if more := len(found) - len(lines):
        lines.append(quiet_block(f"And {more:,} more, which jupyter-agent status lists."))
    if advice := _advice(status):
        lines.append(quiet_block(advice))
    return lines or [step_block("done", "Nothing is stale")]


def _advice(status: Result) -> str:
    """Suggest the next step. Nodes come before reports, whose text is written from them."""
    if found := status["stale_workflows"]:
        return f"Run it again with: %agent_run {Reference('workflow', found[0]['workflow_id'])}"
    if status["stale"]:
        return "Run a node again with its own cell, or with: %agent_run @analysis_node:ID"
    if found := status["outdated_reports"]:
        # Without --fresh, a prompt that was asked before is only replayed.
        report = Reference("report", found[0]["report_id"])
        return f"Have it written again with: %agent --fresh write {report}"
    return ""


def _status_text(run: Run) -> str:
    if run.status != "failed":
        return run.status
    cause = f"exit code {run.exit_code}" if run.cause == "exit code" else run.cause
    return f"failed ({cause.replace('_', ' ')})"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _duration_of(run: Run) -> str:
    return "" if (seconds := run.seconds()) is None else duration(seconds)


_SHARED = {"sample": "samples of the data", "schema": "only names, types and counts"}
