"""Hashes of files and values. A large file is read once for as long as it stays the same."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder

# Below this, reading a file is about as quick as looking it up.
SMALL = 256 * 1024
# Where timestamps are coarse, a second edit this soon may leave them as they were.
SETTLED_SECONDS = 2


def digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()


def stamp(path: Path | str | int) -> str:
    """Differs after any change to a file, even one that puts its size and time back."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


class Hashes:
    """For one piece of work: a file that several runs share is looked at once."""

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
            name = os.fsencode(path)
            known = "SELECT sha256 FROM hashes WHERE path = ? AND stamp = ?"
            for row in self._db.query(known, [name, before]):
                return row["sha256"], status.st_size
            settled = time.time() - status.st_ctime > SETTLED_SECONDS
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            if settled and stamp(file.fileno()) == before:
                self._new.append((name, before, sha256))
        return sha256, status.st_size
