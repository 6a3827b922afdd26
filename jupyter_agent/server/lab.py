"""What the lab extension needs for its notebooks: a way to their kernels, and terminals."""

import contextlib
import hashlib
import os
import time

from jupyter_agent.errors import Denied, UserError
from jupyter_agent.guard import browsers
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import Reference
from jupyter_agent.runs.terminal.persistent import attach_command
from jupyter_agent.server.handler import Handler, Json, NotFound, route
from jupyter_agent.threads import in_thread

SECONDS_TO_OPEN = 20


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
        notebook, kernel = (self.get_query_argument(n, "", False) for n in ("notebook", "kernel"))
        file = os.path.realpath(self.served / notebook)
        browsers.introduce(self.browsers, client_id, browsers.Connection(notebook, file, kernel))


class Ticket(Handler):
    @route
    def post(self, ticket_id: str) -> Json:
        self.must_act()
        return {"claimed": browsers.claim(self.browsers, ticket_id)}

    @route
    def put(self, ticket_id: str) -> None:
        self.must_act()
        browsers.reply(self.browsers, ticket_id, self.body())


def _wait_for_terminal(project: ProjectFolder, template: str) -> list[str] | None:
    """Wait for the terminal to open, and return the command that attaches to it.

    The page asks as the call starts, so that a long first command can be watched.
    """
    deadline = time.monotonic() + SECONDS_TO_OPEN
    while time.monotonic() < deadline:
        with contextlib.suppress(UserError):
            return attach_command(project, template)
        time.sleep(0.1)
    return None


class OpenTerminal(Handler):
    @route
    async def post(self) -> Json:
        """Open a Lab terminal that is attached to a project's persistent terminal."""
        self.must_act()
        if not await self.may(("write", "terminals"), ("execute", "terminals")):
            raise Denied("Jupyter's authorizer does not let you use terminals.")
        manager = self.settings.get("terminal_manager")
        if manager is None:
            raise UserError("This server has no terminals, so the agent's cannot be shown.")
        body = self.body()
        root, template = str(body.get("root")), str(body.get("template"))
        command = await in_thread(lambda: _wait_for_terminal(self._project_at(root), template))
        if command is None:  # The cell shows why, or asks again when its call has ended.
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
