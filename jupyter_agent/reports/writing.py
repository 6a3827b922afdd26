"""Checking a report's text when it is written, and noting which results it is about."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.reports import TEXT_FILE, Basis, Written, reports
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.filling import syntax
from jupyter_agent.reports.filling.template import Template
from jupyter_agent.reports.numbers import unheld
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.runs.hashes import digest

MOST_NAMED = 20


def report_of(project: ProjectFolder, real: Path) -> str:
    """Return the id of the report whose text this file is, or "" for any other file."""
    catalog, report_id = reports(project), real.parent.name
    is_text = real == catalog.folder / report_id / TEXT_FILE and report_id in catalog
    return report_id if is_text else ""


def after_write(
    project: ProjectFolder,
    real: Path,
    redactor: Redactor,
    own_runs: Mapping[str, str],
    *,
    replayed: bool,
) -> dict[str, Any]:
    """Check a report's text that a tool has written, and return fields for the tool's result."""
    if not (report_id := report_of(project, real)):
        return {}
    warnings: list[str | Quoting] = []
    with suppress(UserError):  # the text is written, whatever is wrong with its manifest
        opened = OpenReport.saved(Status(project), report_id, own_runs)
        if not replayed:
            warnings += _adopt(opened, redactor)
        elif not opened.untouched:
            # A recorded text is about the results of its recording, which only the replay knows.
            set_basis(project, report_id, Basis(text=digest(opened.text), results={}, runs={}))
    return {"report_id": report_id} | ({"warnings": warnings} if warnings else {})


def set_basis(project: ProjectFolder, report_id: str, basis: Basis) -> None:
    """Store the basis of a recorded text, which is a template only if it was one when recorded."""
    update = {"basis": basis, "template": basis.written is not None}
    reports(project).save(report_id, reports(project).get(report_id).model_copy(update=update))


def _adopt(opened: OpenReport, redactor: Redactor) -> Iterator[str | Quoting]:
    """Record that the text is about today's results, and yield warnings for its author."""
    project = opened.status.project
    # Which numbers and labels are found would tell the data to a model that may not see it.
    shares_data = project.settings.share == "sample"
    opened.report = opened.report.model_copy(update={"basis": opened.basis(), "template": True})
    text, written = ReportText(opened, redactor), Written()
    glued = any(step.values for step in text.steps)
    if glued or text.template:
        written = text.written_from(text.template or Template(opened.text), opened)
    kept = (written if shares_data else written.without_values()) if text.template else None
    reports(project).save(opened.id, opened.report.model_copy(update={"basis": opened.basis(kept)}))
    yield from map(Quoting.of, opened.problems)
    yield from text.warnings
    if not text.template and syntax.has_tags(opened.text):
        yield Quoting.of("No item of this report glued a value, so no placeholder is filled.")
    if shares_data and glued and written.results:
        yield (
            f"It writes out: {'; '.join(written.results[:MOST_NAMED])}. On new data, those "
            "paragraphs are withheld. If it is to be run again, use placeholders for them."
        )
    if shares_data and (names := unheld(text.numbers)):
        yield (
            f"No result of this report holds: {'; '.join(names[:MOST_NAMED])}. Take each from "
            "a result, have a script compute it, or leave it out. Readers see them marked."
        )
