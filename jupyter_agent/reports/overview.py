"""The status of a whole project."""

from collections import Counter
from contextlib import suppress
from typing import Any, get_args

from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.reports import reports
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.lineage import short_name
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.runs import records, templates
from jupyter_agent.runs.reading import latest_run
from jupyter_agent.runs.staleness import clause
from jupyter_agent.wording import listed

# The lists of what needs attention: what each lists, and the field with its id.
LISTS = {
    "stale": ("stale node", "analysis_node_id"),
    "stale_workflows": ("stale workflow", "workflow_id"),
    "stale_reports": ("stale report", "report_id"),
    "outdated_reports": ("outdated report", "report_id"),
}


def overview(project: ProjectFolder) -> dict[str, Any]:
    """All of it, with no list cut."""
    status = Status(project)
    found, runs = status.of_project()
    stale_reports, outdated = [], []
    for report_id in reports(project).ids():
        try:
            text = ReportText(OpenReport.saved(status, report_id), Redactor(project.settings))
            if text.stale:
                stale_reports.append({"report_id": report_id, "reason": text.stale})
            elif text.outdated:
                outdated.append({"report_id": report_id, "reason": text.outdated})
        except (UserError, OSError) as error:  # one broken report must not hide the others
            reason = f"it cannot be read: {clause(error)}"
            stale_reports.append({"report_id": report_id, "reason": reason})
    status.hashes.save()
    return {
        "project_id": project.id,
        "runtimes": _runtimes(project),
        "runs": {name: runs[name] for name in get_args(records.Status)},
        "nodes": dict(Counter(node.status for node in found.values())),
        "stale": [
            {"analysis_node_id": node_id, "reason": node.stale}
            for node_id, node in found.items()
            if node.stale
        ],
        "stale_workflows": [
            {"workflow_id": workflow_id, "reason": reason}
            for workflow_id in workflows(project).ids()
            if (reason := status.of_workflow(workflow_id).stale)
        ],
        "stale_reports": stale_reports,
        "outdated_reports": outdated,
    }


def findings(project: ProjectFolder, found: dict[str, Any]) -> list[tuple[str, str, str]]:
    """An overview's lists as one, for a person: what it is, its id, and why."""
    return [
        (what, each[field], each["reason"] + _read_from(project, each))
        for key, (what, field) in LISTS.items()
        for each in found[key]
    ]


def _read_from(project: ProjectFolder, finding: dict[str, str]) -> str:
    """A reason names a node's inputs, but a person knows them by their files."""
    run = None
    with suppress(UserError):
        run = latest_run(project, node) if (node := finding.get("analysis_node_id")) else None
    files = [
        short_name(each.file_id)
        for each in (run.input_files if run else ())
        if f"input `{each.input}` changed" in finding["reason"]
    ]
    return f" (last read from {listed(files, 3)})" if files else ""


def tally(counts: dict[str, int]) -> str:
    named = [f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count]
    return ", ".join(named) or "none"


def _runtimes(project: ProjectFolder) -> list[dict[str, Any]]:
    default = templates.default_template_id(project)
    found = []
    for template_id, template in project.settings.templates.items():
        try:
            target = templates.choose(project, template_id)
            probe = templates.probe_of(project, target)
            health = {"usable": probe.usable, "isolated": probe.isolated, "message": probe.reason}
        except UserError as error:
            health = {"usable": False, "isolated": False, "message": str(error)}
        names = {"container_template_id": template_id, "runtime": template.runtime}
        found.append(names | {"is_default": template_id == default} | health)
    return found
