"""Copies of the files that a tool has replaced."""

import secrets
import time
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import write_atomic


def keep_in_history(project: ProjectFolder, name: str, content: bytes) -> Path:
    moment = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    path = project.state / "history" / moment / name
    write_atomic(path, content)
    return path
