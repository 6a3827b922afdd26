"""Checking a report's text against its results, and noting which those were."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.reports import TEXT_FILE, reports
from jupyter_agent.reports import contents
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.lineage import given_to, parameters, table_copy, with_upstream
from jupyter_agent.reports.numbers import Number, check_numbers, unheld
from jupyter_agent.reports.status import Status
from jupyter_agent.runs.records import LOG_FILE

# In a table of many more numbers than this, any number would be found by chance.
MOST_CHARACTERS = 200_000
MOST_ROWS = 1000
MOST_SOURCES = 500
MOST_NAMED = 20


def after_write(project: ProjectFolder, real: Path, *, replayed: bool) -> dict[str, Any]:
    """What a tool that has written this file adds to its result."""
    catalog, report_id = reports(project), real.parent.name
    if real != catalog.folder / report_id / TEXT_FILE or report_id not in catalog:
        return {}
    warnings: list[str | Quoting] = []
    with suppress(UserError):  # the text is written, whatever is wrong with its manifest
        opened = OpenReport.saved(Status(project), report_id)
        before, basis = opened.report.basis, opened.basis()
        # A recorded text is about the results of its recording, whatever they are now.
        if not (replayed and before and before.text == basis.text):
            catalog.save(report_id, opened.report.model_copy(update={"basis": basis}))
        warnings += map(Quoting.of, opened.problems)
        # Which numbers are found would tell the data to a model that may not see it.
        if project.settings.share == "sample" and (names := unheld(check(opened, opened.text))):
            warnings.append(
                f"No result of this report holds: {'; '.join(names[:MOST_NAMED])}. Take each from "
                "a result, have a script compute it, or leave it out. Readers see them marked."
            )
    return {"report_id": report_id} | ({"warnings": warnings} if warnings else {})


def check(opened: OpenReport, text: str) -> list[Number]:
    """Each number of a text, with the id of the file that holds it.

    Those of the report's title and notes are given, as those of a prompt are.
    """
    report = opened.report
    given = [report.title, *(f"{item.name} {item.content or ''}" for item in report.items)]
    return check_numbers(text, _Sources(opened), "\n".join(given))


class _Sources(Mapping[str, str]):
    """The text of each result by its file's id, read only when a number is looked for there."""

    def __init__(self, opened: OpenReport) -> None:
        self._project = project = opened.status.project
        runs = with_upstream(project, opened.runs)[::-1][:MOST_SOURCES]
        shown = dict.fromkeys(file_id for each in opened.evidence for file_id in each.files)
        made = [run.output_id(each.path) for run in runs for each in run.outputs]
        files = [each for each in shown if contents.kind_of(each) != "figure"]
        # Of the tables on the way, only the size counts: their rows are data, and not findings.
        taken = {each.file_id: each for run in runs for each in run.input_files}
        self._sized = {file_id: taken[file_id] for file_id in taken.keys() - shown}
        self._hashes = opened.status.hashes
        # A run's own copy is the table as it was read, and is there for a DataFrame too.
        self._copies = {
            table["id"] or table_copy(run, table): table_copy(run, table)
            for run in runs
            for value in given_to(project, run).values()
            for table in (value if isinstance(value, list) else [value])
            if isinstance(table, dict) and "parquet" in table and table["id"] not in shown
        }
        files += self._copies
        files += (each for each in made if contents.kind_of(each) != "figure")
        files += (f"{run.folder_id}/{LOG_FILE}" for run in runs)
        files += sorted(each for each in self._sized if contents.kind_of(each) == "table")
        self._texts: dict[str, str | None] = dict.fromkeys(files[:MOST_SOURCES])
        self._texts |= {run.folder_id: " ".join(parameters(project, run).values()) for run in runs}

    def __getitem__(self, file_id: str) -> str:
        if (text := self._texts[file_id]) is None:
            text = self._texts[file_id] = self._read(file_id)
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def _read(self, file_id: str) -> str:
        taken, copy = self._sized.get(file_id), self._copies.get(file_id)
        if not (real := contents.find(self._project, copy or file_id)):
            return ""
        if taken and not copy and self._hashes.of(real)[0] != taken.sha256:
            return ""  # no longer what the run saw
        if contents.kind_of(copy or file_id) != "table":
            return contents.start_of(real, MOST_CHARACTERS)
        rows = 0 if taken or copy else MOST_ROWS
        parts = [
            [
                sheet.row_count,
                len(sheet.columns),
                sheet.columns,
                [[*r.values()] for r in sheet.rows],
            ]
            for sheet in contents.sheets_of(real, rows)
        ]
        return json.dumps(parts, ensure_ascii=False)
