"""Keeping this machine's paths, credentials and data out of a recording."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.packages import LOCK_FILE
from jupyter_agent.project.recordings import Content
from jupyter_agent.project.references import find_references
from jupyter_agent.runs.hashes import digest
from jupyter_agent.tools.context import Context

# Any other file may be data.
_CODE = (".py", ".r", ".sh", ".qmd", ".rmd", ".sql", ".md", ".ipynb")
_TEXT = (*_CODE, "io_schema.json", "workflow.json", LOCK_FILE)
LARGEST_TEXT = 200_000


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class PathPlaceholders:
    """Swaps absolute paths for names, such as ⟨project⟩, and back."""

    def __init__(self, project: ProjectFolder, prompt: str = "") -> None:
        paths = {"project": project.root, "home": Path.home()}
        paths |= {f"root {name}": path for name, path in project.files.data_roots.items()}
        files = (each.id for each in find_references(prompt) if each.kind == "file")
        paths |= {f"file {n}": Path(name) for n, name in enumerate(files, 1) if name[0] == "/"}
        longest_first = sorted(paths.items(), key=lambda item: -len(str(item[1])))
        self._paths = {f"⟨{name}⟩": str(path) for name, path in longest_first if path.name}

    def hide(self, text: str) -> str:
        for name, path in self._paths.items():
            text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-])", name, text)
        return text

    def show(self, text: str) -> str:
        for name, path in self._paths.items():
            text = text.replace(name, path)
        return text


def content_of(ctx: Context, name: str, data: bytes) -> Content:
    """Return a file as a recording stores it: the lines of code with no secret, or else a hash."""
    text = data.decode(errors="replace")
    is_text = name.lower().endswith(_TEXT) and len(data) <= LARGEST_TEXT and text.encode() == data
    if is_text and ctx.redactor.text(text) == text:
        return text.split("\n")
    return hashlib.sha256(data).hexdigest()


def fingerprint(files: Mapping[str, Content | bytes]) -> str:
    """Digest some files, with the same result for their bytes and for their recorded form."""

    def sha256(content: Content | bytes) -> str:
        if isinstance(content, list):
            content = "\n".join(content).encode(errors="replace")
        return content if isinstance(content, str) else digest(content)

    return digest({name: sha256(content) for name, content in files.items()})[:16]


def restore(content: Content, on_disk: bytes | None) -> bytes | None:
    """Return a recorded file's bytes.

    If only its hash was kept, return the file on disk when that matches, and else None.
    """
    if isinstance(content, list):
        return "\n".join(content).encode(errors="replace")
    same = on_disk is not None and hashlib.sha256(on_disk).hexdigest() == content
    return on_disk if same else None
