"""A workflow's drivers, as other processes find them and give them orders.

Each has a file, whose lock it holds for as long as it lives, and in which it reads its orders.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.locks import is_locked
from jupyter_agent.runs.supervisor import supervisor_of

# `retire` is for a driver in the background whose work a later one has taken on.
Order = Literal["stop", "retire"]
STOP_SECONDS = 90  # Slurm may take a minute to end a job


def lock_path(project: ProjectFolder, workflow_id: str, driver: str) -> Path:
    return project.files.inside(project.state / "workflows" / workflow_id / driver)


def hold(path: Path) -> int:
    """Make a driver's file, locked from the moment that anyone can see it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    lock = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    fcntl.flock(lock, fcntl.LOCK_EX)
    draft.rename(path)
    return lock


def living(project: ProjectFolder, workflow_id: str) -> list[Path]:
    """The files of a workflow's drivers. Those of drivers that were killed are removed."""
    found = []
    for path in lock_path(project, workflow_id, "").glob("[!.]*"):
        if is_locked(path):
            found.append(path)
        else:
            path.unlink(missing_ok=True)
    return found


def is_alike(path: Path, driver: str) -> bool:
    """Return whether two drivers do the same work. A driver's name starts with a hash of it."""
    return path.name.partition("-")[0] == driver.partition("-")[0]


def tell(path: Path, order: Order) -> None:
    with suppress(FileNotFoundError):  # it has just ended
        file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
        try:
            os.write(file, f"{order}\n".encode())
        finally:
            os.close(file)


def orders(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except FileNotFoundError:
        return []


def active_runs(project: ProjectFolder, workflow_id: str) -> list[str]:
    rows = supervisor_of(project).queue.everyones()
    return [row["run_id"] for row in rows if row["node_id"].startswith(f"{workflow_id}.")]


def stop(project: ProjectFolder, workflow_id: str) -> tuple[bool, list[str]]:
    """End a workflow's drivers and runs. Gives whether it was going, and the runs that it had."""
    drivers, runs = living(project, workflow_id), active_runs(project, workflow_id)
    for path in drivers:
        tell(path, "stop")
    deadline = time.monotonic() + STOP_SECONDS
    # This repeats, since a driver may still be submitting, and a killed driver stops no runs.
    while True:
        going = any(map(is_locked, drivers))
        supervisor_of(project).stop(active_runs(project, workflow_id))
        if not going or time.monotonic() > deadline:
            return bool(drivers or runs), runs
        time.sleep(0.05)
