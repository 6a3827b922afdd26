"""The queue: the runs that have not ended. Each change to it is one conditional update."""

import math
import os
import sqlite3
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Output
from jupyter_agent.runs.executors import executor_type
from jupyter_agent.runs.records import RECORD_FILE, RUN_ID, control_folder
from jupyter_agent.runs.runtimes.base import Launch
from jupyter_agent.runs.runtimes.control import Control

# The most runs to claim at once. It is small, so that a supervisor soon polls its runs again.
MOST_CLAIMS = 16
_LAUNCH_PATHS = ("project", "workdir", "control", "log")


class Job(storage.Stored):
    """All that another process needs to start a run and to finish it."""

    node_id: str
    work: str  # equal for runs that would do the same
    launch: Launch
    outputs: list[Output]
    stamps: dict[str, str]  # of the input files, when they were hashed
    keep_runs: int
    keep_size: int

    @property
    def run_id(self) -> str:
        return self.launch.id


@dataclass(frozen=True)
class Capacity:
    cpus: float
    memory: float

    @classmethod
    def of_this_machine(cls) -> "Capacity":
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        cpus: float = len(usable) if usable else os.cpu_count() or 1
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        # A hub gives each user a part of a larger machine. No limit reads as "max".
        with suppress(OSError, ValueError):
            quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
            cpus = min(cpus, math.ceil(int(quota) / int(period)))
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return cls(cpus, memory)


class Queue:
    """One user's runs in one folder. Rows that anyone else signed are never acted on."""

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self._db = project.db
        self.root = _as_text(project.root)

    @cached_property
    def owner(self) -> str:
        return self._project.home.sign("queue", self.root)

    def job_path(self, run_id: str) -> Path:
        return control_folder(self._project, run_id) / "job"

    def save_job(self, job: Job) -> None:
        text = job.to_json().encode(errors="backslashreplace").decode()
        path = self.job_path(job.run_id)
        # The folder is private, since the job holds the values of passed variables.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        signature = self._project.home.sign("job", self.root, job.run_id, text)
        path.write_bytes(f"{signature}\n{text}".encode())

    def load_job(self, run_id: str) -> Job | None:
        """Return the job of an unfinished run that this user submitted in this folder, or None."""
        signature, text = self._read_job(run_id)
        if not (text and self._project.home.signed(signature, "job", self.root, run_id, text)):
            return None
        return storage.parse(text, Job, str(self.job_path(run_id)))

    def adopt_moved_job(self, run_id: str) -> Job | None:
        """Take over this user's job after the project has moved, and return it with its new paths.

        Return None if the run had not begun, or if the project was copied. Nothing is started.
        """
        signature, text = self._read_job(run_id)
        try:
            job = storage.parse(text, Job, run_id)
        except UserError:
            return None
        old, new = job.launch.project, self._project.root
        if not self._project.home.signed(signature, "job", _as_text(old), run_id, text):
            return None

        def moved(path: Path) -> Path:
            return new / path.relative_to(old) if path.is_relative_to(old) else path

        paths = {name: moved(getattr(job.launch, name)) for name in _LAUNCH_PATHS}
        is_copy = os.path.lexists(job.launch.workdir / RECORD_FILE)
        job.launch = job.launch.model_copy(update=paths)
        job.stamps = {str(moved(Path(path))): stamp for path, stamp in job.stamps.items()}
        if is_copy or not Control(job.launch).started.exists():
            return None
        self.save_job(job)
        return job

    def add(self, job: Job, status: str = "queued") -> None:
        spec, is_local = job.launch.target.spec, executor_type(job.launch.target).is_local
        needs = (spec.cpus or 1, int(spec.memory or 0)) if is_local else (0, 0)
        self._db.execute(
            "INSERT INTO queue (run_id, node_id, root, owner, work, cpus, memory, status)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [job.run_id, job.node_id, self.root, self.owner, job.work, *needs, status],
        )

    def row(self, run_id: str) -> sqlite3.Row | None:
        """Return a run's row, for any user. Rows copied from another project folder are ignored."""
        found = "SELECT * FROM queue WHERE run_id = ? AND root = ?"
        return next(iter(self._db.query(found, [run_id, self.root])), None)

    def everyones(self) -> list[sqlite3.Row]:
        return self._db.query("SELECT * FROM queue WHERE root = ? ORDER BY position", [self.root])

    def doing(self, node_id: str, work: str) -> str:
        """Return the id of this user's queued or running run of the same work, or ""."""
        # The plus keeps SQLite off the owner's index, which nearly every row would match.
        found = "SELECT run_id FROM queue WHERE node_id = ? AND work = ? AND +owner = ?"
        return next((row[0] for row in self._db.query(found, [node_id, work, self.owner])), "")

    def running(self) -> list[sqlite3.Row]:
        found = "SELECT * FROM queue WHERE owner = ? AND status = 'running'"
        return self._db.query(found, [self.owner])

    def is_empty(self) -> bool:
        return not self._db.query("SELECT 1 FROM queue WHERE owner = ? LIMIT 1", [self.owner])

    def claim(self, capacity: Capacity, by: str, exited: Container[str] = ()) -> list[str]:
        """Take the runs whose turn it is. The caller starts them; if it dies, another will.

        Runs that have `exited` use no CPU any more, though their rows are still there.
        """
        if not self._due(capacity, exited):  # the usual case needs no write lock
            return []
        with self._db.transaction() as db:
            due = self._due(capacity, exited)
            db.executemany(
                "UPDATE queue SET status = 'running', supervised_by = ?, claimed = ?"
                " WHERE run_id = ? AND status = 'queued'",
                [(by, time.time(), run_id) for run_id in due],
            )
        return due

    def note(self, run_id: str, *, container: str | None = None, held: str | None = None) -> None:
        # These fields are only for display, so a full disk must not stop the run.
        with suppress(UserError):
            self._db.execute(
                "UPDATE queue SET container = coalesce(?, container), held = coalesce(?, held)"
                " WHERE run_id = ?",
                [container, held, run_id],
            )

    def remove(self, run_id: str) -> None:
        self._db.execute("DELETE FROM queue WHERE run_id = ?", [run_id])

    def _read_job(self, run_id: str) -> tuple[str, str]:
        """Return a job's signature and text, both empty if its file cannot be read."""
        content = b""
        if RUN_ID.fullmatch(run_id):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                content = self.job_path(run_id).read_bytes()
        signature, _, text = content.decode(errors="replace").partition("\n")
        return signature, text

    def _due(self, capacity: Capacity, exited: Container[str]) -> list[str]:
        """Return the runs to start now. Cluster runs use no local CPU, so they are always due."""
        waiting = (
            "SELECT run_id, cpus, memory FROM queue WHERE owner = ? AND status = 'queued'"
            " AND (cpus > 0) = ? ORDER BY position LIMIT ?"
        )
        due = [row["run_id"] for row in self._db.query(waiting, [self.owner, 0, MOST_CLAIMS])]
        local = self._db.query(waiting, [self.owner, 1, MOST_CLAIMS])
        # A run whose engine does not answer must not hold up those on `host`.
        running = self.running() if local else []
        busy = [row for row in running if not row["held"] and row["run_id"] not in exited]
        cpus, memory = sum(row["cpus"] for row in busy), sum(row["memory"] for row in busy)
        for row in local:
            # Runs start strictly in order, so that a large one gets its turn. One that exceeds the
            # capacity runs alone.
            alone = not cpus
            cpus, memory = cpus + row["cpus"], memory + row["memory"]
            if not alone and (cpus > capacity.cpus + 1e-6 or memory > capacity.memory):
                break
            due.append(row["run_id"])
        return due


def _as_text(root: Path) -> str:
    return os.fsencode(root).decode(errors="backslashreplace")
