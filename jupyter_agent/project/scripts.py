"""Scripts: reusable code with a schema, each in a folder of its own."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Literal

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import IoSchema

ScriptType = Literal["qmd", "r", "python", "shell", "jupyter"]

MAIN_FILES: dict[ScriptType, str] = {
    "qmd": "main.qmd",
    "r": "main.R",
    "python": "main.py",
    "shell": "main.sh",
    "jupyter": "main.ipynb",
}
_LANGUAGES = {
    "py": "python",
    "r": "r",
    "sh": "bash",
    "json": "json",
    "ipynb": "json",
    "md": "markdown",
    "qmd": "markdown",
}
SCHEMA_FILE = "io_schema.json"
README_FILE = "README.md"
LINK_HINT = "Copy it into the script's folder, or link single files that are in the project."
# Every run keeps a copy of its script.
LARGEST_SCRIPT = 50 * 2**20
# A run's folder holds these beside the script's own files.
_RUN_NAMES = ("output", "inputs", "params.json", "run.json", "run.sh", "env.sh", "command.log")


class Script(storage.Stored):
    # A script of format 1 runs as it always has, so that answers recorded with it still hold.
    format_version: int = 2
    name: str
    description: str = ""
    type: ScriptType
    template_id: str = ""  # empty for the default, which each clone chooses for itself
    preload: bool = False  # its code finds `params` and its inputs loaded

    @property
    def is_cell(self) -> bool:
        """Whether the script acts as a notebook cell, with full variables and rich output."""
        return self.preload and self.format_version > 1


@dataclass(frozen=True)
class Snapshot:
    """A script as it was at one moment. What is shown, approved, hashed and run is this."""

    id: str
    script: Script
    files: Mapping[str, bytes]  # by path within its folder; the manifest is not among them

    @property
    def main_file(self) -> str:
        return MAIN_FILES[self.script.type]

    @cached_property
    def schema(self) -> IoSchema:
        where = f"analysis/scripts/{self.id}/{SCHEMA_FILE}"
        return storage.parse(self.files.get(SCHEMA_FILE, b"{}"), IoSchema, where)

    def by_file_id(self) -> dict[str, bytes]:
        return {f"analysis/scripts/{self.id}/{name}": data for name, data in self.files.items()}


def language_of(file_name: str) -> str:
    """The language to highlight a file in."""
    return _LANGUAGES.get(PurePath(file_name).suffix[1:].lower(), "text")


def scripts(project: ProjectFolder) -> Catalog[Script]:
    return Catalog(project, "script", Script)


def read_script(project: ProjectFolder, script_id: str) -> Snapshot:
    """Read a script's snapshot, or raise if it has no main file."""
    script = scripts(project).get(script_id)
    snapshot = Snapshot(script_id, script, read_files(project, script_id))
    if snapshot.main_file not in snapshot.files:
        raise UserError(f"The script `{script_id}` has no {snapshot.main_file}.")
    return snapshot


def links_left_out(project: ProjectFolder, script: Snapshot) -> list[str]:
    """The links in a script's folder that lead to a folder, out of the project, or nowhere."""
    top = f"{project.analysis}/scripts/{script.id}/"
    found: list[str] = []
    for parent, folders, files in os.walk(top):
        if "pyvenv.cfg" in files:  # an environment is no part of the script, and is full of links
            folders[:], files = [], []
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (os.path.join(parent, e) for e in (*folders, *files) if e[0] != ".")  # noqa: PTH118
        found += (path.removeprefix(top) for path in paths if os.path.islink(path))  # noqa: PTH114
    return sorted(set(found) - script.files.keys())


def read_files(project: ProjectFolder, script_id: str) -> dict[str, bytes]:
    folder = scripts(project).path(script_id)
    names = sorted(set(project.files.walk(folder)) - {"script.json"})
    if clash := next((name for name in names if name.split("/")[0] in _RUN_NAMES), None):
        raise UserError(
            f"The script `{script_id}` has a file {clash}, and a run has its own of that name.",
            hint=f"Rename or remove {folder / clash.split('/')[0]}.",
        )
    if sum((folder / name).stat().st_size for name in names) > LARGEST_SCRIPT:
        raise UserError(
            f"The folder of the script `{script_id}` holds over {LARGEST_SCRIPT // 2**20} MiB.",
            hint="Move its data elsewhere in the project, and declare that as an input.",
        )
    return {name: (folder / name).read_bytes() for name in names}
