"""Copies of the files that a tool has replaced."""

import secrets
import shutil
import time
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import write_atomic


def keep_in_history(project: ProjectFolder, name: str, content: bytes) -> Path:
    path = _place(project, name)
    write_atomic(path, content)
    return path


def move_to_history(project: ProjectFolder, file: Path) -> Path:
    """Move a file into the history without reading it, since it may be too large for memory."""
    path = _place(project, file.name)
    path.parent.mkdir(parents=True)
    return Path(shutil.move(file, path))


def _place(project: ProjectFolder, name: str) -> Path:
    moment = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return project.state / "history" / moment / name
