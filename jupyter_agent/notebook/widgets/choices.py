"""What the pickers of a form offer."""

from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.references import parse_reference
from jupyter_agent.runs import records
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.variables import is_frame
from jupyter_agent.tables import is_table, preview_file
from jupyter_agent.tools.context import Context

# Only this many files of each suffix are opened, or a large project would take too long.
FILES_PER_SUFFIX = 5


class Choices:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    @cached_property
    def files(self) -> list[str]:
        """The person's own files, then the outputs of the nodes that have run lately."""
        project = self._ctx.project
        own = ("analysis/scripts/", "analysis/recordings/", "analysis/workflows/")
        manifests = ("/dataset.json", "/report.json", "jupyter-agent.toml", ".ipynb")
        ids = project.files.matching("")
        outputs = [
            records.in_run(run.output_id(output.path), "")
            for run in list_runs(project)
            if run.status == "success" and run.id == records.latest_id(project, run.node_id)
            for output in run.outputs
        ]
        return [e for e in ids if not e.startswith(own) and not e.endswith(manifests)] + outputs

    @cached_property
    def tables(self) -> list[str]:
        variables = self._ctx.notebook.variables if self._ctx.notebook else {}
        frames = [f"@var:{name}" for name, value in variables.items() if is_frame(value)]
        by_suffix: dict[str, list[str]] = {}
        for file_id in self.files:
            by_suffix.setdefault(PurePath(file_id).suffix, []).append(file_id)
        locate = self._ctx.project.files.locate
        suffixes = {
            suffix
            for suffix, ids in by_suffix.items()
            if any(is_table(locate(each)) for each in ids[:FILES_PER_SUFFIX])
        }
        return [*frames, *(each for each in self.files if PurePath(each).suffix in suffixes)]

    def admit(self, path: str) -> None:
        """Allow a path that a person typed, even if it is outside the project."""
        with suppress(UserError):  # The field's own check says what is wrong with it.
            self._ctx.admit(path)

    def sheets(self, source: str, options: Any) -> tuple[dict[str, list[str]], str]:
        """Return a table's columns by sheet, and the sheet that is read if none is named."""
        reference = parse_reference(source)
        if reference and reference.variable:
            value = self._ctx.variable(reference.variable)
            if is_frame(value):
                index = getattr(getattr(value, "index", None), "names", [])
                names = getattr(value, "column_names", getattr(value, "columns", []))
                return {"": [str(name) for name in (*index, *names) if name is not None]}, ""
        root = self._ctx.project.root
        preview = preview_file(self._ctx.readable(source), rows=0, options=options, root=root)
        return {each.name: each.columns for each in preview.sheets if each.columns}, preview.main
