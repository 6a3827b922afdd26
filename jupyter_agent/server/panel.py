"""What the side panel of the lab extension shows and does."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from jupyter_agent.agent.store import recent_turns
from jupyter_agent.agent.turn import Turn
from jupyter_agent.databases.listing import known_databases
from jupyter_agent.guard.redaction import redacting
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.datasets import datasets, files_with_prefix
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import Kind, Reference
from jupyter_agent.project.reports import TEXT_FILE
from jupyter_agent.project.scripts import MAIN_FILES
from jupyter_agent.project.storage import Stored
from jupyter_agent.project.workflows import workflows
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import heading_block
from jupyter_agent.rendering.prose import prose_block
from jupyter_agent.rendering.tables import sheet_block
from jupyter_agent.reports.lineage import short_name
from jupyter_agent.reports.overview import findings, overview
from jupyter_agent.runs import records
from jupyter_agent.runs.reading import get_run, list_runs
from jupyter_agent.runs.records import Run
from jupyter_agent.server.handler import Handler, Json, NotFound, route
from jupyter_agent.tables import is_table
from jupyter_agent.tools.actions.typed import run_reference
from jupyter_agent.tools.builtin.tables import read_file_by_id
from jupyter_agent.tools.dispatcher import call_tool

ROWS = 100
# What a click on an item opens: the first of these files that it has, else its folder.
OPENS: dict[Kind, tuple[str, ...]] = {
    "script": tuple(MAIN_FILES.values()),
    "dataset": (),
    "report": (TEXT_FILE,),
}


class Overview(Handler):
    @route
    def get(self) -> Json:
        ctx = self.context()
        project = ctx.project
        most_turns, most_runs = (
            self.number("turns", 10, minimum=1),
            self.number("runs", 20, minimum=1),
        )
        turns = recent_turns(project, most_turns + 1)
        runs = list_runs(project, limit=most_runs + 1)
        with redacting(ctx.redactor.text):
            return {
                "name": project.root.name,
                "root": str(project.root),
                "turns": [self._turn(project, turn) for turn in turns[:most_turns]],
                "more_turns": len(turns) > most_turns,
                "runs": [self._run(project, run) for run in runs[:most_runs]],
                "more_runs": len(runs) > most_runs,
                **{f"{kind}s": list(self._items(project, kind)) for kind in OPENS},
            }

    def _turn(self, project: ProjectFolder, turn: Turn) -> Json:
        marks = turn.shown.marks(turn.numbers, lambda source: "")
        runs = dict(run for call in turn.calls if call.ok for run in call.effects.runs)
        return {
            "key": turn.id,
            "prompt": turn.prompt,
            "status": turn.status,
            "error": turn.error,
            "time": turn.trace.started,
            "notebook": self._notebook(project, turn.trace.notebook),
            "cell": turn.trace.cell.rpartition(":")[0],
            "warnings": turn.warnings,
            "html": prose_block(turn.text, marks=marks).html,
            "nodes": {node: run == records.latest_id(project, node) for node, run in runs.items()},
        }

    def _run(self, project: ProjectFolder, run: Run) -> Json:
        return {
            "run_id": run.id,
            "analysis_node_id": run.node_id,
            "status": run.status,
            "cause": run.error if run.status == "failed" else "",
            "time": run.submitted,
            "seconds": run.seconds(),
            "notebook": self._notebook(project, run.notebook),
            "latest": run.id == records.latest_id(project, run.node_id),
        }

    def _notebook(self, project: ProjectFolder, name: str) -> Json | None:
        return self.place(project, Path(os.path.normpath(project.root / name))) if name else None

    def _items(self, project: ProjectFolder, kind: Kind) -> Iterator[Json]:
        catalog = Catalog(project, kind, Stored)
        for item_id in catalog.ids():
            folder = catalog.folder / item_id
            main = next(filter(os.path.isfile, (folder / name for name in OPENS[kind])), folder)
            reference = str(Reference(kind, item_id))
            yield {"id": item_id, "reference": reference, "place": self.place(project, main)}


class Survey(Handler):
    """Lists stale results and databases.

    That searches the project, so the panel asks less often.
    """

    @route
    def get(self) -> Json:
        project = self.context().project
        kinds = {"node": "analysis_node", "workflow": "workflow", "report": "report"}
        return {
            "stale": {
                f"@{kinds[what.split()[-1]]}:{name}": why
                for what, name, why in findings(project, overview(project))
            },
            "databases": [
                {"id": e.reference.id, "reference": str(e.reference), "description": e.description}
                for e in known_databases(project)
            ],
        }


class RunAgain(Handler):
    @route
    def post(self) -> None:
        ctx = dataclasses.replace(self.context(), wait="no")
        node_id = self.get_query_argument("node", "")
        # A step gets its inputs from its workflow, which runs only the steps that are stale.
        workflow_id, is_step, _ = node_id.partition(".")
        whole = is_step and workflow_id in workflows(ctx.project)
        reference = (
            Reference("workflow", workflow_id) if whole else Reference("analysis_node", node_id)
        )
        run_reference(ctx, str(reference)).checked()


class Files(Handler):
    @route
    def get(self) -> Json:
        project = self.context().project
        files = list(self._named(project))
        shown = files[: self.number("limit", 20, minimum=1)]
        return {"files": [self.place(project, *each) for each in shown], "total": len(files)}

    def _named(self, project: ProjectFolder) -> Iterator[tuple[Path, str]]:
        """Yield each requested file, with a name that tells it from the others."""
        if run_id := self.get_query_argument("run", ""):
            run = get_run(project, run_id)
            yield from ((project.root / run.output_id(e.path), e.path) for e in run.outputs)
        elif dataset_id := self.get_query_argument("dataset", ""):
            for record in datasets(project).get(dataset_id).files:
                members = files_with_prefix(project, record.file_id) if record.is_prefix else {}
                for rest, path in (members or {"": project.files.locate(record.file_id)}).items():
                    yield path, record.file_id + rest
        else:
            turn_id = self.get_query_argument("turn", "")
            found = [each for each in recent_turns(project, holding=turn_id) if each.id == turn_id]
            if not found:
                raise NotFound("That turn is no longer kept.")
            paths = list(found[0].files.values())
            alike = len({path.name for path in paths}) < len(paths)
            for path in paths:
                yield path, short_name(os.path.relpath(path, project.root)) if alike else ""


class PreviewTable(Handler):
    @route
    def get(self) -> Json:
        ctx, file_id = self.context(), self.get_query_argument("file_id", "", strip=False)
        if not is_table(ctx.readable(file_id)):
            return {"html": None}
        sheets = call_tool(ctx, read_file_by_id, {"file_id": file_id, "rows": ROWS}).checked()[
            "sheets"
        ]
        blocks = []
        with redacting(ctx.redactor.text):
            for sheet in sheets:
                blocks += [heading_block(sheet["name"])] if len(sheets) > 1 else []
                blocks.append(sheet_block(sheet, most_rows=ROWS))
        return {"html": Block.join(blocks).html}
