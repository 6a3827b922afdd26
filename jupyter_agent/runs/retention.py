"""Which earlier runs are kept, and freeing the rest."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.reports import TEXT_FILE, reports
from jupyter_agent.runs import records
from jupyter_agent.runs.records import RECORD_FILE, Run
from jupyter_agent.runs.runtimes.control import remove_folder

_USERS = ".used-by"
# Anything newer than this may belong to a submission in progress.
_RECENT_SECONDS = 3600


@dataclass(frozen=True)
class Removable:
    folders: tuple[Path, ...]
    size: int
    run_id: str = ""

    def remove(self) -> None:
        if self.run_id:  # The record goes first, so that a partly removed run never looks complete.
            (self.folders[0] / RECORD_FILE).unlink(missing_ok=True)
        for folder in self.folders:
            remove_folder(folder)


def table_store(project: ProjectFolder) -> Path:
    """Clean copies of tables. Each run that takes one has a hard link to it."""
    return project.state / "tables"


def mark_used(project: ProjectFolder, user: Run) -> None:
    """Leave a marker in each run whose outputs `user` takes, so that cleaning keeps those runs."""
    for made_by in {records.producer(each.file_id) for each in user.input_files}:
        if made_by and made_by[1]:
            marks = records.node_folder(project, made_by[0]) / "runs" / made_by[1] / _USERS
            with suppress(OSError):
                marks.mkdir(exist_ok=True)
                (marks / f"{user.id}@{user.node_id}").touch()


def mark_served(project: ProjectFolder, run: Run) -> None:
    """Touch the record of a run that the cache served, so that pruning treats it as today's."""
    with suppress(OSError):
        os.utime(run.folder(project) / RECORD_FILE)


def prune(project: ProjectFolder, node_id: str, keep_runs: int, keep_size: int) -> None:
    """Remove a node's oldest runs past the count and size, but for those that are always kept."""
    midnight = datetime.now().replace(hour=0, minute=0, second=0).timestamp()
    today = min(midnight, time.time() - _RECENT_SECONDS)
    ids = records.run_ids(project, node_id)
    folder = f"{records.node_folder(project, node_id)}/runs"
    earlier = {each for each in ids if _changed(f"{folder}/{each}/{RECORD_FILE}", 0) < today}
    if not earlier:
        return
    runs = _runs(project, node_id)
    excess, size = [], 0
    for count, run in enumerate(runs, 1):
        size += folder_size(run.folder(project))
        if run.id in earlier and (count > keep_runs or size > keep_size):
            excess.append(run)
    if excess := _unneeded(project, runs, excess):
        named = _named_runs(project, ("reports", "datasets", "workflows"))
        for run in excess:
            if run.id not in named:
                _removable(project, run).remove()
        for each in _unused_tables(project):
            each.remove()


def removable(project: ProjectFolder, node_ids: Iterable[str], *, cached: bool) -> list[Removable]:
    """All that `clean` frees. `cached` adds the cached/ folders of nodes that are not running."""
    named = _named_runs(project, ("reports", "datasets", "workflows", "nodes"))
    found = []
    for node_id in node_ids:
        node, runs = nodes(project).path(node_id), _runs(project, node_id)
        unneeded = _unneeded(project, runs, runs)
        found += [_removable(project, run) for run in unneeded if run.id not in named]
        litter = [node / "runs" / each for each in records.run_ids(project, node_id)]
        litter = [each for each in litter if _is_old(each) and not (each / RECORD_FILE).exists()]
        if cached and all(run.ended for run in runs) and (node / "cached").is_dir():
            litter.append(node / "cached")
        found += [Removable((each,), folder_size(each)) for each in litter if is_own(project, each)]
    return found


def leftovers(project: ProjectFolder) -> list[Removable]:
    """Table copies and control folders whose runs are gone."""
    kept = {each for node in nodes(project).ids() for each in records.run_ids(project, node)}
    controls = [
        Removable((folder,), folder_size(folder))
        for folder in project.state.glob("runs/*")
        if folder.name not in kept and _is_old(folder) and not (folder / "job").exists()
    ]
    found = [*controls, *_unused_tables(project)]
    return [each for each in found if is_own(project, each.folders[0])]


def _runs(project: ProjectFolder, node_id: str) -> list[Run]:
    ids = records.run_ids(project, node_id)
    return [run for each in ids if (run := records.load_run(project, node_id, each))]


def _unneeded(project: ProjectFolder, runs: list[Run], among: list[Run]) -> list[Run]:
    if not among:
        return []
    last_good = next((run.id for run in runs if run.status == "success"), "")
    kept = {last_good, records.latest_id(project, runs[0].node_id)}
    return [
        run
        for run in among
        if run.ended
        and run.id not in kept
        and not _is_used(project, run)
        and is_own(project, run.folder(project))
    ]


def _is_used(project: ProjectFolder, run: Run) -> bool:
    users = (mark.name.partition("@") for mark in run.folder(project).glob(f"{_USERS}/*"))
    return any(
        (records.node_folder(project, node_id) / "runs" / run_id).exists()
        for run_id, _, node_id in users
    )


def _named_runs(project: ProjectFolder, kinds: Iterable[str]) -> set[str]:
    """The runs that a manifest or a report's text names."""
    named: set[str] = set()
    for kind in kinds:
        patterns = [f"{kind}/*/{kind.removesuffix('s')}.json"]
        if kind == "reports":
            patterns.append("reports/*/*.md")
        for path in (each for pattern in patterns for each in project.analysis.glob(pattern)):
            named.update(records.RUN_ID.findall(path.read_text(errors="replace")))
    return named | set(_runs_of_edited_texts(project))


def _runs_of_edited_texts(project: ProjectFolder) -> Iterator[str]:
    """Yield the runs that each report's nodes showed when its text was last edited."""
    for text in project.analysis.glob(f"reports/*/{TEXT_FILE}"):
        with suppress(UserError):
            report, edited = reports(project).get(text.parent.name), _changed(text, 0)
            taken = [*(report.basis.runs if report.basis else ())]
            taken += filter(None, (item.analysis_node_id for item in report.items))
            yield from (records.shown_at(project, node_id, edited) for node_id in set(taken))


def _unused_tables(project: ProjectFolder) -> Iterator[Removable]:
    for folder in table_store(project).glob("*"):
        unlinked = all(file.stat().st_nlink == 1 for file in folder.glob("*"))
        if unlinked and _is_old(folder) and is_own(project, folder):
            yield Removable((folder,), folder_size(folder))


def _removable(project: ProjectFolder, run: Run) -> Removable:
    folders = (run.folder(project), records.control_folder(project, run.id))
    own = tuple(each for each in folders if is_own(project, each))
    return Removable(own, folder_size(folders[0]), run.id)


def is_own(project: ProjectFolder, folder: Path) -> bool:
    """Return whether a folder is in the project and reached by no link, and so safe to remove."""
    return os.path.realpath(folder) == str(folder) and folder.is_relative_to(project.root)


def _is_old(path: Path) -> bool:
    return _changed(path, time.time()) < time.time() - _RECENT_SECONDS


def _changed(path: Path | str, otherwise: float) -> float:
    try:
        return os.stat(path).st_mtime  # noqa: PTH116
    except OSError:
        return otherwise


def folder_size(folder: Path) -> int:
    """Bytes on disk. A file that several runs link to is shared among them."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                total += status.st_size // max(status.st_nlink - 1, 1)
    return total
