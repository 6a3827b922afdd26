"""Hashes of files and values. A large file is read once for as long as it stays the same."""

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder

# Below this, reading a file is about as quick as looking it up.
SMALL = 256 * 1024
# Where timestamps are coarse, a second edit this soon may leave them as they were.
SETTLED_SECONDS = 2
# This prefix invalidates older stored hashes, which may have missed writes through a memory map.
_VERSION = "2 "


def digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def stamp(path: Path | str | int) -> str:
    """Return a string that changes with any edit, even one that restores the size and mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return stamp_of(status)


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def is_settled(status: os.stat_result) -> bool:
    """Whether a file's next change is sure to alter its stamp."""
    return time.time() - status.st_ctime > SETTLED_SECONDS and not _in_memory(status.st_dev)


@cache
def _in_memory(device: int) -> bool:
    """Return whether a device is tmpfs or ramfs, where mmap writes may not update timestamps."""
    with suppress(OSError):
        mount = rf"(?m)^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - (tmpfs|ramfs) "
        return bool(re.search(mount, Path("/proc/self/mountinfo").read_text(errors="replace")))
    return False


class Hashes:
    """Hashes each file only once. It misses later changes, so use a new one for each call."""

    def __init__(self, project: ProjectFolder) -> None:
        self._db = project.db
        self._seen: dict[Path, tuple[str, int]] = {}
        self._new: list[tuple[bytes, str, str]] = []
        self.stamps: dict[Path, str] = {}  # of each file, from just before it was read

    def of(self, path: Path) -> tuple[str, int]:
        """A file's SHA-256 and size."""
        if path not in self._seen:
            self._seen[path] = self._read(path)
        return self._seen[path]

    def recall(self, path: Path, stamped: str) -> str:
        """The hash that was remembered with this stamp; empty if none was."""
        known = "SELECT sha256 FROM hashes WHERE path = ? AND stamp = ?"
        rows = self._db.query(known, [os.fsencode(path), _VERSION + stamped])
        return str(rows[0]["sha256"]) if rows else ""

    def remember(self, path: Path, stamped: str, sha256: str) -> None:
        self._new.append((os.fsencode(path), _VERSION + stamped, sha256))

    def save(self) -> None:
        """Remember the large files for later calls, if the database can be written."""
        if self._new:
            with suppress(UserError), self._db.transaction() as db:
                db.executemany("INSERT OR REPLACE INTO hashes VALUES (?, ?, ?)", self._new)
            self._new = []

    def _read(self, path: Path) -> tuple[str, int]:
        with path.open("rb", buffering=0) as file:
            before = self.stamps[path] = stamp(file.fileno())
            status = os.fstat(file.fileno())
            if status.st_size < SMALL:
                return digest(file.read()), status.st_size
            if known := self.recall(path, before):
                return known, status.st_size
            if lasting := is_settled(status):
                # A write through a memory map moves the file's times only if its page is clean.
                with suppress(OSError):  # a read-only file system has nothing to write back
                    os.fsync(file.fileno())
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            if lasting and stamp(file.fileno()) == before:
                self.remember(path, before, sha256)
        return sha256, status.st_size
