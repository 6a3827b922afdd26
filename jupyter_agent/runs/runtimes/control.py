"""A run's control folder: that it started and how it ended, where its code cannot write."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from jupyter_agent.project.locks import is_locked
from jupyter_agent.runs.runtimes.base import Exit, Launch

CANCELLED = Exit("cancelled", detail="The run was stopped.")


class _Entry:
    """A path in the control folder. It is made when it is used, since a poll needs few of them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, control: "Control", kind: object) -> Path:
        return control.folder / self._name


class Control:
    started = _Entry("started")
    lock = _Entry("lock")
    was_full = _Entry("was-full")  # The disk was seen to be full during the run.
    entry = _Entry("entry.sh")
    temporary = _Entry("tmp")

    def __init__(self, launch: Launch, record: str = "exit.json") -> None:
        self._launch = launch
        self.folder = launch.control
        self.exit = self.folder / record

    @property
    def short_temporary(self) -> Path:
        """An unisolated run's temporary folder, as `temporary` is too long for sockets."""
        digest = hashlib.sha256(self._launch.id.encode()).hexdigest()
        return Path(f"/tmp/jupyter-agent-{digest[:16]}")

    def used(self) -> bool:
        """Whether it is too late to start the run."""
        return self.started.exists() or self.exit.exists()

    def open_lock(self) -> int:
        self.folder.mkdir(parents=True, exist_ok=True)
        return os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o600)

    @contextmanager
    def locked(self) -> Iterator[int]:
        lock = self.open_lock()
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock
        finally:
            os.close(lock)

    def is_locked(self) -> bool:
        return is_locked(self.lock)

    def record(self, ending: Exit) -> Exit:
        """Record how the run ended, unless a record exists. Return the recorded ending."""
        self.folder.mkdir(parents=True, exist_ok=True)
        known = {key: value for key, value in asdict(ending).items() if value is not None}
        try:
            with suppress(FileExistsError), self.exit.open("x") as file:
                json.dump({"version": 1, **known}, file)
        except OSError:
            word = ending.code if ending.cause == "exit code" else ending.cause
            # The caller must still get the ending, and a stop must go ahead.
            with suppress(OSError):
                Path(f"{self.exit}~{word}").touch()
        return self.recorded() or ending

    def recorded(self) -> Exit | None:
        try:
            record = json.loads(self.exit.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:  # not yet written in full, or there was no room
            return self._named()
        return Exit(
            cause=record["cause"],
            code=record.get("code"),
            detail=record.get("detail", ""),
            started=record.get("started") or _changed(self.started),
            finished=record.get("finished") or _changed(self.exit),
            disk_full=record.get("disk_full", False),
        )

    def _named(self) -> Exit | None:
        """Read the ending from a file name such as `exit.json~0`, which is used on a full disk."""
        words = {path.name.partition("~")[2] for path in self.folder.glob(f"{self.exit.name}~*")}
        endings = [
            CANCELLED,
            out_of_time(self._launch),
            out_of_memory(self._launch),
            Exit("lost", detail="The run vanished."),
        ]
        found = [each for each in endings if each.cause in words]
        found += [Exit("exit code", int(word)) for word in words if word.isdecimal()]
        times = _changed(self.started), _changed(self.exit)
        return (
            replace(found[0], started=times[0], finished=times[1], disk_full=True)
            if found
            else None
        )

    def tidy(self) -> None:
        self.entry.unlink(missing_ok=True)  # it holds the values of passed variables
        remove_folder(self.temporary)
        remove_folder(self.short_temporary)


def out_of_time(launch: Launch) -> Exit:
    target = launch.target
    seconds = target.spec.time_limit
    limit = f" Spec `{target.spec_id}` allows {seconds:g} s." if seconds else ""
    return Exit("time limit", detail=f"The run reached its time limit.{limit}")


def out_of_memory(launch: Launch) -> Exit:
    target = launch.target
    memory = target.spec.memory
    limit = (
        f" Spec `{target.spec_id}` allows {memory.human_readable(decimal=memory % 1000 == 0)}."
        if memory
        else ""
    )
    return Exit("out of memory", detail=f"The run ran out of memory.{limit}")


def remove_folder(folder: Path) -> None:
    """Remove what a run left, read-only folders too, without following its links."""
    if not folder.exists() or folder.is_symlink():
        return
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent), *(Path(parent, name) for name in names)):
            if not path.is_symlink():
                with suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _changed(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return None
