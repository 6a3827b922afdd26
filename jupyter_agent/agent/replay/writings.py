"""The reports and other files that a turn wrote, and whether they fit a replay's results."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.recordings import Recording, Work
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
    """What each report's text that these steps write is about."""
    found = {}
    for report_id in _texts(steps):
        with suppress(UserError):
            if basis := reports(project).get(report_id).basis:
                found[report_id] = basis
    return found


def restore_bases(ctx: Context, recording: Recording, *, changed: bool) -> None:
    """A text that the replay had to write again is about the results of the recording."""
    for report_id in _texts(recording.steps):
        with suppress(UserError):
            opened = OpenReport.saved(Status(ctx.project), report_id, ctx.own_runs)
            if not opened.untouched or not (now := opened.report.basis) or now.results:
                continue
            if then := recording.reports.get(report_id):
                set_basis(ctx.project, report_id, then.model_copy(update={"text": now.text}))
            elif not changed:
                set_basis(ctx.project, report_id, opened.basis())


def wrote(recording: Recording) -> bool:
    return bool(_writings(recording))


def doubts(ctx: Context, recording: Recording) -> Iterator[str]:
    """What a person must know of them, once the results have changed."""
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
    """Each id, and whether it is a report's. A report's text counts as the report."""
    found = []
    for step in recording.steps:
        if step.type == "call" and step.tool == save_report.name:
            found.append((step.made, True))
        elif step.type == "file":
            report = _REPORT.match(step.id)
            found.append((report[1], True) if report else (step.id, False))
    return list(dict.fromkeys(found))


def _texts(steps: Iterable[Work]) -> Iterator[str]:
    for step in steps:
        report = _REPORT.match(step.id) if step.type == "file" else None
        if report and report.string == f"{report[0]}{TEXT_FILE}":
            yield report[1]
