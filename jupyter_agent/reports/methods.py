"""Provenance, worded for a reader: the data, and the steps that led from it to a result."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Preview
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.packages import LOCK_FILE, lock_in
from jupyter_agent.project.scripts import (
    MAIN_FILES,
    README_FILE,
    SCHEMA_FILE,
    Script,
    language_of,
    scripts,
)
from jupyter_agent.project.scripts_content import notebook_source
from jupyter_agent.reports import contents, lineage
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.records import Run
from jupyter_agent.wording import counted, duration, listed

LONGEST_CODE = 200_000
MOST_CODE_FILES = 10
_KINDS = {
    "python": "Python script",
    "r": "R script",
    "shell": "shell script",
    "qmd": "Quarto document",
    "jupyter": "notebook",
}


@dataclass
class Stage:
    """One run, or all those of a workflow's step that had the same code and environment."""

    project: ProjectFolder
    runs: list[Run]

    @property
    def run(self) -> Run:
        return self.runs[0]

    @cached_property
    def script(self) -> Script | None:
        """The script as it is now, since a run keeps its code but not its description."""
        with suppress(UserError):
            return scripts(self.project).get(self.run.script_id) if self.run.script_id else None
        return None

    @property
    def title(self) -> str:
        if self.run.node_type == "scheduler":
            return self.script.name if self.script else self.run.script_id
        with suppress(UserError):
            return nodes(self.project).get(self.run.node_id).name
        return self.run.node_id

    @property
    def what(self) -> str:
        run = self.run
        if not run.script_id:
            return "shell command"
        kind = _KINDS.get(run.script_type, "script")
        return f"{kind} {run.script_id}" + (
            f", {counted(len(self.runs), 'run')}" if self.runs[1:] else ""
        )

    @property
    def facts(self) -> dict[str, str]:
        runs, run = self.runs, self.run
        given = [lineage.parameters(self.project, each) for each in runs]
        seconds = sum((each.finished or 0) - (each.started or each.finished or 0) for each in runs)
        ended = time.gmtime(max(each.finished or each.submitted for each in runs))
        isolation = "with network" if run.network else "no network"
        inputs = [f"{name} = {listed([e.get(name, '') for e in given])}" for name in given[0]]
        made = [each.path for one in runs for each in one.outputs]
        isolation = isolation if run.isolated else "not isolated"
        return {
            "Inputs": "\n".join(inputs)
            if run.script_id
            else "not declared: it could read the whole project",
            "Outputs": listed(made, 12) or "only its log",
            "Environment": f"{lineage.environment(run)}; {isolation}",
            "Ran": f"{time.strftime('%Y-%m-%d %H:%M UTC', ended)}, for {duration(max(seconds, 0))}",
        }

    @property
    def code(self) -> list[Preview]:
        """The code as it ran, with the main file first."""
        names = [name for name in self.run.facts.code if name not in (README_FILE, SCHEMA_FILE)]
        names.sort(key=lambda name: name not in MAIN_FILES.values())
        previews = []
        for name in names[:MOST_CODE_FILES]:
            real = contents.find(self.project, f"{self.run.folder_id}/{name}")
            # Data that is kept beside the code is no part of the methods.
            if real and name == LOCK_FILE and (lock := lock_in({name: real.read_bytes()})):
                previews.append(Preview("Packages", lock.describe()))
            elif real and contents.kind_of(name) not in ("table", "figure"):
                source = notebook_source(real.read_bytes()) if name.endswith(".ipynb") else None
                text = source or contents.start_of(real, LONGEST_CODE)
                previews.append(Preview(name, text, "python" if source else language_of(name)))
        for name, query in lineage.queries(self.project, self.run):
            previews.append(
                Preview(f"Query on {query['database']} for {name}", query["sql"], "sql")
            )
        return list(dict.fromkeys(previews))


def stages(project: ProjectFolder, runs: list[Run]) -> list[Stage]:
    found: dict[tuple[str, ...], Stage] = {}
    for run in runs:
        step = ".".join(run.node_id.split(".")[:2]) if run.node_type == "scheduler" else run.id
        key = (step, digest(run.facts.code), run.facts.environment)
        found.setdefault(key, Stage(project, [])).runs.append(run)
    return list(found.values())
