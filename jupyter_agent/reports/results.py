"""The numbers, labels and values that some runs gave, to compare a text with."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.scripts import read_files, scripts
from jupyter_agent.reports import contents
from jupyter_agent.reports.filling.literals import LONGEST_LABEL, Results, texts_in
from jupyter_agent.reports.filling.values import Step
from jupyter_agent.reports.lineage import given_to, parameters, table_copy, with_upstream
from jupyter_agent.reports.status import Status
from jupyter_agent.runs.records import LOG_FILE, Run, producer
from jupyter_agent.runs.values import values_of

# In a table of many more numbers than this, any number would be found by chance.
MOST_CHARACTERS = 200_000
MOST_ROWS = 1000
MOST_SOURCES = 500
MOST_TABLES = 20


def step_of(project: ProjectFolder, run: Run, key: str, redactor: Redactor) -> Step:
    values = redactor.value(values_of(project, run))
    return Step(key, run.node_id, values, f"{run.folder_id}/{LOG_FILE}")


def results_of(
    status: Status, runs: Sequence[Run], files_shown: Iterable[str] = (), told: str = ""
) -> Results:
    """Gather what these runs gave. `told` is what the author was shown of the input tables."""
    project = status.project
    made = (run.output_id(each.path) for run in runs for each in run.outputs)
    files = list(dict.fromkeys([*files_shown, *made]))
    sources = Sources(status, runs, files)
    # A log has no columns. Of its words, those that stand in an input table are labels.
    printed = "\n".join(sources[each] for each in sources if each.endswith((LOG_FILE, ".json")))
    labels, headers = _words(project, files)
    copies = [table_copy(run, table) for run in runs for table in _tables_given(project, run)]
    given = _words(project, copies)[0]
    labels |= {each for each in given if each in headers or each in printed}
    if seen := {each for each in given - labels if each in told}:
        # A label that the code picks out, as in "without the refunded orders", stays true.
        code = "\n".join(_code(project, runs))
        labels |= {each for each in seen if each not in code}
    return Results(sources, labels, [values_of(project, run) for run in runs])


def values_given(project: ProjectFolder, runs: Iterable[Run]) -> list[Any]:
    """Return the parameters of these runs and of those upstream, with each file as its id."""
    given = (given_to(project, run).values() for run in with_upstream(project, runs))
    flat = (e for each in given for v in each for e in (v if isinstance(v, list) else [v]))
    values = (each.get("id") if isinstance(each, dict) else each for each in flat)
    return [each for each in values if each is not None and not producer(str(each))]


def _words(project: ProjectFolder, file_ids: Iterable[str]) -> tuple[set[str], set[str]]:
    """Return the short texts in the first rows of these files' tables, and their column names."""
    cells: set[str] = set()
    headers: set[str] = set()
    for file_id in [each for each in file_ids if contents.kind_of(each) == "table"][:MOST_TABLES]:
        real = contents.find(project, file_id)
        for sheet in contents.sheets_of(real, MOST_ROWS) if real else ():
            cells.update(each for each in texts_in(sheet.rows) if len(each) <= LONGEST_LABEL)
            headers.update(sheet.columns)
    return cells, headers


def _code(project: ProjectFolder, runs: Iterable[Run]) -> Iterator[str]:
    for script_id in {run.script_id for run in runs}:
        if script_id in scripts(project):
            files = read_files(project, script_id).values()
            yield from (data.decode(errors="replace") for data in files)


def _tables_given(project: ProjectFolder, run: Run) -> Iterator[dict[str, Any]]:
    for value in given_to(project, run).values():
        for table in value if isinstance(value, list) else [value]:
            if isinstance(table, dict) and "parquet" in table:
                yield table


class Sources(Mapping[str, str]):
    """The text of each result by its file's id, read only when a number is looked for there."""

    def __init__(self, status: Status, runs: Iterable[Run], files_shown: Iterable[str]) -> None:
        self._project = project = status.project
        runs = with_upstream(project, runs)[::-1][:MOST_SOURCES]
        shown = dict.fromkeys(files_shown)
        made = [run.output_id(each.path) for run in runs for each in run.outputs]
        files = [each for each in shown if contents.kind_of(each) not in ("figure", "chart")]
        # Only the size of an input or intermediate table counts, since its rows are not findings.
        taken = {each.file_id: each for run in runs for each in run.input_files}
        self._sized = {file_id: taken[file_id] for file_id in taken.keys() - shown}
        self._hashes = status.hashes
        # A run's own copy is the table as it was read, and is there for a DataFrame too.
        self._copies = {
            table["id"] or table_copy(run, table): table_copy(run, table)
            for run in runs
            for table in _tables_given(project, run)
            if table["id"] not in shown
        }
        files += self._copies
        files += (each for each in made if contents.kind_of(each) not in ("figure", "chart"))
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
            return ""  # The file has changed since the run read it.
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
