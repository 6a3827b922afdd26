"""What a server's kernels and the pages that have the lab extension tell each other.

A kernel that is running a cell hears nothing from a page. So a page goes through the server, which
leaves files in a folder that its kernels know.

A page introduces each of its kernel connections. A kernel then knows, of any request, whether its
sender can show a card and which notebook it came from, even while that page is being reloaded.

A kernel that wants a page to do something leaves a ticket file. Whoever removes the ticket owns the
job: either one page, which then replies, or the kernel when it gives up. So nothing is done twice,
or too late.
"""

import json
import os
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.home import Home
from jupyter_agent.project.storage import write_atomic

VARIABLE = "JUPYTER_AGENT_BROWSERS"
SECONDS_TO_CLAIM = 8
SECONDS_TO_REPLY = 60
POLL_SECONDS = 0.01
NO_PAGE = "The notebook is no longer open in the tab that ran this cell."
_ID = re.compile(r"[\w-]{1,100}", re.ASCII)


class NoPage(UserError):
    """No page took the job, so nothing was done."""


@dataclass(frozen=True)
class Connection:
    notebook: str  # This is the notebook's path in JupyterLab.
    file: str  # This is its path on disk.
    kernel: str


def introduce(folder: Path, client_id: str, connection: Connection) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    content = json.dumps([str(Home().path), asdict(connection)])
    write_atomic(_file(folder, client_id, "client"), content, durable=False)


def introduced(client_id: str) -> Connection | None:
    if not (folder := os.environ.get(VARIABLE)):
        return None
    try:
        home, connection = json.loads(_file(Path(folder), client_id, "client").read_bytes())
    except (OSError, UserError):
        return None
    # A server with a different user folder has a different key, and could not sign an answer for
    # this kernel.
    return Connection(**connection) if home == str(Home().path) else None


def ask(send: Callable[[str], None]) -> dict[str, Any]:
    """From a kernel, `send` a ticket's id to the pages, and return one page's reply."""
    folder, ticket_id = Path(os.environ[VARIABLE]), secrets.token_hex(16)
    ticket, answer = (_file(folder, ticket_id, kind) for kind in ("ticket", "reply"))
    try:
        ticket.touch()
        send(ticket_id)
        _wait(lambda: not ticket.exists(), SECONDS_TO_CLAIM)
    finally:
        unclaimed = claim(folder, ticket_id)
    if unclaimed:
        raise NoPage(NO_PAGE)
    if not _wait(answer.exists, SECONDS_TO_REPLY):
        raise UserError("JupyterLab did not say how it went.", hint="Look at the cells again.")
    content: dict[str, Any] = json.loads(answer.read_bytes())
    answer.unlink()
    return content


def claim(folder: Path, ticket_id: str) -> bool:
    try:
        _file(folder, ticket_id, "ticket").unlink()
    except FileNotFoundError:
        return False
    return True


def reply(folder: Path, ticket_id: str, content: dict[str, Any]) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(_file(folder, ticket_id, "reply"), json.dumps(content), durable=False)


def _file(folder: Path, name: str, kind: str) -> Path:
    if not _ID.fullmatch(name):
        raise UserError(f"That is not the id of a {kind}.")
    return folder / f"{name}.{kind}"


def _wait(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return done()
