"""What the lab extension alone needs."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

from jupyter_agent.agent.store import recent_turns
from jupyter_agent.agent.turn import Turn
from jupyter_agent.errors import Denied, UserError
from jupyter_agent.guard import browsers
from jupyter_agent.guard.redaction import redacting
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import Kind, Reference
from jupyter_agent.project.reports import TEXT_FILE
from jupyter_agent.project.scripts import MAIN_FILES
from jupyter_agent.project.storage import Stored
from jupyter_agent.rendering.prose import prose_block
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.terminal.persistent import attach_command
from jupyter_agent.server.handler import Handler, Json, NotFound, route
from jupyter_agent.threads import in_thread

RUNS = 20
OUTPUTS = 20
SECONDS_TO_OPEN = 20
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
        view = View(project, self.served, self.folder())
        with redacting(ctx.redactor.text):
            turns = [view.turn(turn) for turn in recent_turns(project)]
        return {
            "name": project.root.name,
            "root": str(project.root),
            "turns": turns,
            "runs": [view.run(run) for run in list_runs(project, limit=RUNS)],
            **{f"{kind}s": view.items(kind) for kind in OPENS},
        }


class View:
    def __init__(self, project: ProjectFolder, served: Path, folder: Path) -> None:
        self._project = project
        # Real folders with their paths in Lab, which may have reached the project through a link.
        self._folders = [
            (each.resolve(), each.relative_to(served))
            for each in (folder, *folder.parents)
            if each.is_relative_to(served)
        ]

    def place(self, path: Path, *, is_folder: bool = False) -> Json:
        in_lab = (
            (known / path.relative_to(real)).as_posix()
            for real, known in self._folders
            if path.is_relative_to(real)
        )
        return {"name": path.name, "path": next(in_lab, None), "is_folder": is_folder}

    def turn(self, turn: Turn) -> Json:
        marks = turn.shown.marks(turn.numbers, lambda source: "")
        return {
            "key": turn.id,
            "prompt": turn.prompt,
            "status": turn.status,
            "error": turn.error,
            "html": prose_block(turn.text, marks=marks).html,
            "outputs": [self.place(path) for path in list(turn.files.values())[:OUTPUTS]],
        }

    def run(self, run: Run) -> Json:
        output = run.folder(self._project) / "output"
        return {
            "run_id": run.id,
            "analysis_node_id": run.node_id,
            "status": run.status,
            "cause": run.error if run.status == "failed" else "",
            "seconds": run.seconds(),
            "outputs": [self.place(output / each.path) for each in run.outputs[:OUTPUTS]],
        }

    def items(self, kind: Kind) -> list[Json]:
        catalog = Catalog(self._project, kind, Stored)
        items = []
        for item_id in catalog.ids():
            folder = catalog.folder / item_id
            files = (folder / name for name in OPENS[kind])
            main = next(filter(os.path.isfile, files), None)
            place = self.place(main or folder, is_folder=main is None)
            reference = str(Reference(kind, item_id))
            items.append({"id": item_id, "reference": reference, "place": place})
        return items


class FileReference(Handler):
    @route
    def get(self) -> Json:
        file = self.located("file")
        file_id = ProjectFolder(self.folder()).files.id_of(file.parent.resolve() / file.name)
        return {"reference": str(Reference("file", file_id))}


class Introduce(Handler):
    @route
    def put(self, client_id: str) -> None:
        self.must_act()
        browsers.introduce(self.browsers, client_id)


def _once_open(project: ProjectFolder, template: str) -> list[str] | None:
    """The tab is asked for as the call starts, so that a long first command can be watched."""
    deadline = time.monotonic() + SECONDS_TO_OPEN
    while time.monotonic() < deadline:
        with contextlib.suppress(UserError):
            return attach_command(project, template)
        time.sleep(0.1)
    return None


class OpenTerminal(Handler):
    @route
    async def post(self) -> Json:
        """A Lab terminal that is attached to a project's persistent terminal."""
        self.must_act()
        if not await self.may(("write", "terminals"), ("execute", "terminals")):
            raise Denied("Jupyter's authorizer does not let you use terminals.")
        manager = self.settings.get("terminal_manager")
        if manager is None:
            raise UserError("This server has no terminals, so the agent's cannot be shown.")
        body = self.body()
        root, template = str(body.get("root")), str(body.get("template"))
        command = await in_thread(lambda: _once_open(self._project_at(root), template))
        if command is None:  # the cell says why, or asks again when its call has ended
            return {"name": None}
        name = "agent_" + hashlib.sha256(os.fsencode(f"{root}\0{template}")).hexdigest()[:8]
        if name not in manager.terminals:
            manager.create(name=name, cwd=root, shell_command=command)
        return {"name": name}

    def _project_at(self, root: str) -> ProjectFolder:
        for project in self.projects():
            if str(project.root) == root:
                return project
        raise NotFound("No kernel of this server works in that project.")
