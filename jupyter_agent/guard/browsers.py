"""Which of a server's clients are pages that have the lab extension.

A page introduces each of its kernel connections to the server, which leaves a file named after the
connection in a folder that its kernels know. A kernel then knows, of any request, whether whoever
sent it can show a card, even while that page is being reloaded.
"""

import os
import re
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.home import Home

VARIABLE = "JUPYTER_AGENT_BROWSERS"
_CLIENT_ID = re.compile(r"[\w-]{1,100}", re.ASCII)


def introduce(folder: Path, client_id: str) -> None:
    if not _CLIENT_ID.fullmatch(client_id):
        raise UserError("That is not the id of a kernel connection.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / client_id).write_bytes(os.fsencode(Home().path))


def is_introduced(client_id: str) -> bool:
    folder = os.environ.get(VARIABLE)
    if not folder or not _CLIENT_ID.fullmatch(client_id):
        return False
    try:
        # With another folder of the user's own, the server could not sign an answer for us.
        return Path(folder, client_id).read_bytes() == os.fsencode(Home().path)
    except OSError:
        return False
