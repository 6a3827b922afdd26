"""Resolves a file id to what a run may see: a file, a folder, or all files with a prefix."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.datasets import datasets, files_with_prefix
from jupyter_agent.project.files import is_private
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import records
from jupyter_agent.runs.hashes import stamp
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.supervisor import supervisor_of

# Hidden names that are part of a data format, and ones that are only litter.
HIDDEN_DATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
_LITTER = (".DS_Store", ".ipynb_checkpoints", ".gitignore", ".gitkeep")
# What SQLite and DuckDB add to a file's name for its write-ahead log, which is part of the data.
SQLITE_LOG = "-wal"
DATABASE_LOGS = (SQLITE_LOG, ".wal")
_MOST_RECORDS = 64


@dataclass(frozen=True)
class FileInput:
    id: str  # another run's output is named within that very run
    path: Path
    members: Mapping[str, Path]  # each file, by what its id adds to this one's
    mounts: list[Path]
    empty: Mapping[str, Path] = field(default_factory=dict)  # the folders in it that hold no file

    @property
    def is_file(self) -> bool:
        return list(self.members) == [""]


@dataclass
class _AlreadyRead:
    """Manifests and records, each with its file's stamp, so that a change is noticed."""

    prefixes: dict[str, tuple[str, set[str]]] = field(default_factory=dict)  # by dataset
    runs: dict[tuple[str, str], Run | None] = field(default_factory=dict)  # by path and stamp


def find_input(project: ProjectFolder, file_id: str, own_runs: Mapping[str, str]) -> FileInput:
    """Resolve a file id. `own_runs` maps a node to the run to use in place of its latest."""
    files = project.files
    file_id = _pinned(project, files.normal_id(file_id), own_runs)
    real = files.readable(file_id, must_exist=False)
    named = files.locate(file_id)
    # A link keeps its own name, since programs tell formats by the ending.
    path = named.parent.resolve() / named.name if named.is_symlink() else real
    if real.is_dir():
        if (project.analysis / "nodes").is_relative_to(real):
            raise UserError(f"`{file_id}` holds the runs themselves.", hint="Name a folder in it.")
        members: dict[str, Path] = {}
        empty: dict[str, Path] = {}
        mounts = _walk(project, real, "", members, empty, {real})
        return FileInput(file_id, real, members, mounts, empty)
    if is_prefix(project, file_id) and (found := files_with_prefix(project, file_id)):
        members = {rest: path.with_name(path.name + rest) for rest in found}
        return FileInput(file_id, path, members, list(members.values()))
    if not real.is_file():
        files.readable(file_id)  # This raises the right error.
    logs = {rest: log for rest in DATABASE_LOGS if _has_content(log := Path(f"{real}{rest}"))}
    return FileInput(file_id, path, {"": path, **logs}, [path, *logs.values()])


def _has_content(path: Path) -> bool:
    with suppress(OSError):
        status = path.lstat()
        return stat.S_ISREG(status.st_mode) and status.st_size > 0
    return False


def is_prefix(project: ProjectFolder, file_id: str) -> bool:
    """Return whether a dataset lists this id as a prefix of several files.

    Manifests are cached until they change, since an input may list thousands of files.
    """
    if records.producer(file_id):
        return False
    catalog = datasets(project)
    known = project.instance(_AlreadyRead).prefixes
    for dataset_id in catalog.ids():
        now = stamp(f"{catalog.folder}/{dataset_id}/dataset.json")
        if known.get(dataset_id, ("",))[0] != now:
            known[dataset_id] = now, set()
            with suppress(UserError):  # one dataset's broken manifest must not stop every run
                files = catalog.get(dataset_id).files
                known[dataset_id] = now, {each.file_id for each in files if each.is_prefix}
        if file_id in known[dataset_id][1]:
            return True
    return False


def _pinned(project: ProjectFolder, file_id: str, own_runs: Mapping[str, str]) -> str:
    """Tie an output to its run, so that a later run of that node cannot swap it meanwhile."""
    made_by = records.producer(file_id)
    if not made_by:
        return file_id
    node_id, named = made_by
    run_id = named or own_runs.get(node_id) or records.latest_id(project, node_id)
    run = _recorded(project, node_id, run_id) if run_id else None
    if run and not run.ended:
        run = supervisor_of(project).fresh(run)
    if run is None:
        if named:
            return file_id
        raise UserError(f"The node `{node_id}` has no output yet.", hint="Run it first.")
    if not run.ended:
        raise UserError(f"The node `{node_id}` is still {run.status}.", hint="Wait for it.")
    if run.status != "success" and not named:
        raise UserError(f"The last run of `{node_id}` did not succeed.", hint="Run it again first.")
    return records.in_run(file_id, run.id)


def _recorded(project: ProjectFolder, node_id: str, run_id: str) -> Run | None:
    """Load a run's record, cached until it changes, as a step may take many of its outputs."""
    path = f"{project.analysis}/nodes/{node_id}/runs/{run_id}/{records.RECORD_FILE}"
    kept = project.instance(_AlreadyRead).runs
    if (state := (path, stamp(path))) not in kept:
        if len(kept) >= _MOST_RECORDS:
            kept.clear()
        kept[state] = records.load_run(project, node_id, run_id)
    return kept[state]


def _walk(
    project: ProjectFolder,
    folder: Path,
    prefix: str,
    members: dict[str, Path],
    empty: dict[str, Path],
    above: set[Path],
) -> list[Path]:
    """Collect a folder's files, and return the fewest mounts that show them and nothing private."""
    parts: list[Path] = []
    linked: list[Path] = []
    whole, before = True, len(members)
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        path, name = Path(entry.path), f"{prefix}/{entry.name}"
        if entry.name in _LITTER:
            continue
        hidden = entry.name.startswith(".") if entry.is_dir() else is_private(entry.name)
        if hidden and (entry.name not in HIDDEN_DATA or entry.is_symlink()):
            whole = False
        elif entry.is_symlink():
            try:
                real = project.files.readable(entry.path)
            except UserError:
                continue  # Inside the run, this link is dangling.
            if real.is_file():
                members[name] = real
                linked.append(path)
            elif not any(each.is_relative_to(real) for each in (*above, project.analysis)):
                inner = _walk(project, real, name, members, empty, above | {real})
                linked += [path] if inner == [real] else inner
        elif entry.is_dir():
            inner = _walk(project, path, name, members, empty, above | {path})
            whole = whole and path in inner
            parts += inner
        elif entry.is_file():
            members[name] = path
            parts.append(path)
    if prefix and len(members) == before:
        empty[prefix] = folder
    if not whole:
        return parts + linked
    beyond = [each for each in parts if each.is_symlink() or not each.is_relative_to(folder)]
    return [folder, *beyond, *linked]
