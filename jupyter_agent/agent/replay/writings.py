"""The reports and other files that a turn wrote, and whether they fit a replay's results."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.recordings import Content, Recording, Work
from jupyter_agent.project.reports import TEXT_FILE, Basis, reports
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.reports.writing import set_basis
from jupyter_agent.tools.builtin.reports import save_report
from jupyter_agent.tools.context import Context

_REPORT = re.compile(r"analysis/reports/([^/]+)/")
_AGAIN = "To have it written again, ask with --fresh."


def bases_of(project: ProjectFolder, steps: Iterable[Work]) -> dict[str, Basis]:
    """Return the results on which each report that these steps write is based, by its id."""
    found = {}
    for report_id in reports_written(steps):
        with suppress(UserError):
            if basis := reports(project).get(report_id).basis:
                found[report_id] = basis
    return found


def restore_bases(ctx: Context, recording: Recording, *, changed: bool) -> None:
    """Mark each report that still has its recorded text as based on the recorded results."""
    read_results = any(step.type == "report" for step in recording.steps)
    for report_id, content in reports_written(recording.steps).items():
        with suppress(UserError):
            opened = OpenReport.saved(Status(ctx.project), report_id, ctx.own_runs)
            if not opened.untouched or not (now := opened.report.basis):
                continue
            was_missing = not now.results  # This replay has just written it.
            if then := recording.reports.get(report_id):
                if was_missing:
                    set_basis(ctx.project, report_id, then.model_copy(update={"text": now.text}))
                continue
            # Version 0.1 kept only the outputs' exact hashes, which a figure changes in a clone.
            is_recorded = read_results and "\n".join(content).strip() == opened.text
            if not changed and (was_missing or (is_recorded and opened.changed)):
                set_basis(ctx.project, report_id, opened.basis())


def wrote(recording: Recording) -> bool:
    return bool(_writings(recording))


def outdated_warnings(ctx: Context, recording: Recording) -> Iterator[str]:
    """Yield warnings about the reports and files that a turn wrote for other results."""
    for name, is_report in _writings(recording):
        if is_report and (text := _opened(ctx, name)) and text.template:
            yield from (
                f"{each.text.removesuffix('.')} (in the report `{name}`)." for each in text.warnings
            )
        else:
            what = f"The report `{name}`" if is_report else name
            yield f"{what} was written for the recorded results, not these. {_AGAIN}"


def _opened(ctx: Context, report_id: str) -> ReportText | None:
    with suppress(UserError):
        opened = OpenReport.saved(Status(ctx.project), report_id, ctx.own_runs)
        return ReportText(opened, ctx.redactor) if opened.text else None
    return None


def _writings(recording: Recording) -> list[tuple[str, bool]]:
    """Return the id of each thing that a turn wrote, and whether it is a report.

    A report's text file counts as the report.
    """
    found = []
    for step in recording.steps:
        if step.type == "call" and step.tool == save_report.name:
            found.append((step.made, True))
        elif step.type == "file":
            report = _REPORT.match(step.id)
            found.append((report[1], True) if report else (step.id, False))
    return list(dict.fromkeys(found))


def reports_written(steps: Iterable[Work]) -> dict[str, Content]:
    """Return the text of each report that these steps write, by the report's id."""
    files = ((_REPORT.match(step.id), step) for step in steps if step.type == "file")
    return {at[1]: step.content for at, step in files if at and step.id == f"{at[0]}{TEXT_FILE}"}
