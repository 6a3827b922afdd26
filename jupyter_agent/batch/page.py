"""The page of a batch: warnings, then the notebook's text and results, with the methods folded."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from markupsafe import Markup
from nbformat import NotebookNode

from jupyter_agent.batch.exhibits import Exhibits
from jupyter_agent.batch.summary import Summary, contents, runs_in, warnings_in
from jupyter_agent.guard.redaction import Redactor, redact, redacting
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.rendering.code import highlighted, log_text
from jupyter_agent.reports.lineage import credentials_behind, short_name
from jupyter_agent.reports.page import document
from jupyter_agent.reports.status import Status
from jupyter_agent.runs.records import Run, in_run

_TITLE = re.compile(r"<h1>(.*?)</h1>", re.DOTALL)
_HIDING_TAGS = {"remove-cell", "remove-output"}  # as in Jupyter Book
_SCRIPTED = (
    "The wording was recorded from scripted replies, not a model's. The analysis really ran."
)


def page(project: ProjectFolder, path: Path, done: NotebookNode, given: Mapping[str, str]) -> str:
    """Render the page. `done` is the notebook at `path` after it ran with the `given` values."""
    shown = [each for cell in done.cells for each in contents(cell)]
    summaries = [each for each in shown if isinstance(each, Summary)]
    runs = runs_in(project, summaries)
    warnings, usual = warnings_in(project, done)
    redactor = Redactor(project.settings, given).knowing(credentials_behind(project, runs))
    with redacting(redactor.text):
        body = "\n".join(_parts(project, path.absolute().parent, done, runs))
        title = Markup("{}").format(redact(path.stem))
        if own := _TITLE.search(body):
            body, title = _TITLE.sub("", body, count=1), Markup(own[1])
        return document(
            Status(project),
            title=title,
            about=" · ".join(_about(*each) for each in given.items()) or project.root.name,
            notices=warnings,
            body=body,
            runs=runs,
            folded=True,
            notes={
                "Questions": [each.question for each in summaries if each.question],
                "Edited since the wording was recorded": list(
                    dict.fromkeys(f"The {what}" for each in summaries for what in each.edited)
                ),
                "How the data was read": usual,
            },
            footnote=_SCRIPTED if any(each.scripted for each in summaries) else "",
        )


def _about(name: str, value: str) -> str:
    """Describe a parameter for the subtitle. A file is shown by its name alone."""
    return short_name(value) if re.search(r"\.[a-z]+$", value) else f"{name}: {value}"


def _parts(
    project: ProjectFolder, folder: Path, done: NotebookNode, runs: list[Run]
) -> Iterator[str]:
    exhibits, reports = Exhibits(project), set()
    passed_on = {in_run(file.file_id, "") for run in runs for file in run.input_files}
    for cell in done.cells:
        if not _HIDING_TAGS.isdisjoint(cell.metadata.get("tags", ())):
            continue
        if cell.cell_type == "markdown":
            yield exhibits.of_markdown(cell.source, folder, cell.get("attachments"))
        for each in contents(cell):
            if not isinstance(each, Summary):
                yield exhibits.of_output(each, folder)
                continue
            yield each.answer
            yield from (report for report in each.reports if report not in reports)
            reports.update(each.reports)
            if each.printed.strip():
                yield highlighted(log_text(each.printed))
            for file_id in each.files:
                yield exhibits.of_file(file_id, is_passed_on=in_run(file_id, "") in passed_on)
