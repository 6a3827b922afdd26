"""What every route shares: who is calling, which project they mean, and the way into the core."""

import asyncio
import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.base.handlers import APIHandler
from tornado import web

from jupyter_agent.errors import Denied, UserError
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import user_name
from jupyter_agent.server.supervising import ServerSupervisor
from jupyter_agent.threads import in_thread
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context

Json = dict[str, Any]

RESOURCE = "jupyter-agent"
# Tools read files and run code, so a caller also needs the authorizer's permission for contents and
# kernels.
TO_READ = (("read", RESOURCE), ("read", "contents"))
TO_ACT = (("write", RESOURCE), ("execute", RESOURCE), ("execute", "kernels"))


class NotFound(UserError):
    """What the address names does not exist."""


def route(method: Callable[..., Any]) -> Any:
    """Make a handler's method authenticated and authorized, and send what it returns as JSON.

    A plain method runs in a thread. A coroutine runs on the server's loop.
    """

    @web.authenticated
    @functools.wraps(method)
    async def serve(self: "Handler", *parts: str) -> None:
        try:
            if not await self.may(*TO_READ):
                raise Denied("Jupyter's authorizer does not let you read this project.")
            self.may_act = await self.may(*TO_ACT)
            call = functools.partial(method, self, *parts)
            reply = await (call() if asyncio.iscoroutinefunction(method) else in_thread(call))
        except UserError as error:
            reply = {"error": error.message} | ({"hint": error.hint} if error.hint else {})
            self.set_status(_status(error))
        if isinstance(reply, Outcome):
            self.set_status(_status(reply.error) if reply.error else 200)
            reply = reply.result
        elif self.redactor:
            reply = self.redactor.value(reply)
        self.set_header("Cache-Control", "no-store")
        self.finish(json.dumps(reply or {}))

    return serve


class Handler(APIHandler):
    auth_resource = RESOURCE
    may_act = False
    redactor: Redactor | None = None  # `context` sets this, to redact the reply.

    def initialize(self, supervisor: ServerSupervisor, browsers: Path) -> None:
        self.supervisor = supervisor
        self.browsers = browsers

    async def may(self, *permissions: tuple[str, str]) -> bool:
        for action, resource in permissions:
            verdict = self.authorizer.is_authorized(self, self.current_user, action, resource)
            if not await ensure_async(verdict):
                return False
        return True

    def must_act(self) -> None:
        if not self.may_act:
            raise Denied("Jupyter's authorizer lets you only read this project.")

    @property
    def user(self) -> str:
        """The Jupyter user. Whoever has only the server's token is the server's owner."""
        user = self.current_user
        is_anonymous = user.name.startswith("Anonymous ") and len(user.username) == 32
        return user_name() if is_anonymous else str(user.username)

    @property
    def served(self) -> Path:
        return Path(os.path.abspath(os.path.expanduser(self.settings["server_root_dir"])))  # noqa: PTH100, PTH111

    def body(self) -> Json:
        try:
            body = json.loads(self.request.body or "{}")
        except ValueError as error:
            raise UserError(f"The body is not valid JSON: {error}.") from error
        if not isinstance(body, dict):
            raise UserError('The body must be a JSON object, as in {"page": 2}.')
        return body

    def number(self, name: str, default: int, minimum: int | None = None) -> int:
        text = self.get_query_argument(name, str(default))
        with contextlib.suppress(ValueError):
            if len(text) < 16 and (minimum is None or int(text) >= minimum):
                return int(text)
        wanted = "a whole number" if minimum is None else f"a whole number from {minimum}"
        raise UserError(f"`{name}` must be {wanted}.")

    def located(self, argument: str) -> Path:
        """Return the file or folder that a query argument names. Like Jupyter, it follows links."""
        text = self.get_query_argument(argument, "", strip=False)
        parts = [part for part in text.split("/") if part not in ("", ".")]
        hidden = any(part.startswith(".") for part in parts)
        refused = ".." in parts or (hidden and not self.contents_manager.allow_hidden)
        path = self.served.joinpath(*parts)
        if refused or not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise NotFound(f"There is no `{text}` below the server's root folder.")
        return path

    def folder(self) -> Path:
        path = self.located("path")
        return path if path.is_dir() else path.parent

    def place(self, project: ProjectFolder, path: Path, name: str = "") -> Json:
        """Describe a file, with its path in JupyterLab if it has one."""
        folder = self.folder()
        # Lab may have reached the project through a link.
        in_lab = (
            (each.relative_to(self.served) / path.relative_to(real)).as_posix()
            for each in (folder, *folder.parents)
            if each.is_relative_to(self.served) and path.is_relative_to(real := each.resolve())
        )
        return {
            "name": name or path.name,
            "file_id": os.path.relpath(path, project.root),
            "path": next(in_lab, None),
            "is_folder": os.path.isdir(path),  # noqa: PTH112 (never raises)
        }

    def projects(self) -> Iterator[ProjectFolder]:
        """Yield the project of `path`, then those of this server's kernels, wherever they are."""
        seen = set()
        for find in (self.folder, *(each.resolve for each in self.supervisor.projects())):
            try:
                project = ProjectFolder(find())
            except UserError:  # one project's broken settings must not hide another's requests
                continue
            if project.root not in seen:
                seen.add(project.root)
                yield project

    def context(self, project: ProjectFolder | None = None) -> Context:
        """Return a context that needs no approval, since the caller made the request themselves.

        Their role is `readonly` if the authorizer does not let them act.
        """
        project = project or ProjectFolder(self.folder())
        if not self.may_act:
            project.configure({"role": "readonly"})
        self.redactor = Redactor(project.settings)
        return Context(project, "http", confirmed=True, user=self.user)


def _status(error: UserError) -> int:
    return 403 if isinstance(error, Denied) else 404 if isinstance(error, NotFound) else 400
