"""Layers: folders of installed packages, which the user's projects share and runs only read.

A layer holds what a lock names and the template lacks. It is made under another name and then
renamed, so one that is there is whole.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.packages import Lock, Pin
from jupyter_agent.project.storage import S
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.packages import inside
from jupyter_agent.runs.packages.inside import Python
from jupyter_agent.runs.runtimes.base import OnProgress, Target
from jupyter_agent.runs.runtimes.control import remove_folder
from jupyter_agent.runs.templates import runtime_for
from jupyter_agent.wording import listed

_ABANDONED_SECONDS = 24 * 3600
# A program's first line names the Python that uv was given, which an image does not have.
_OUR_PYTHON = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")


class Layers:
    """The layers of one template. Pass the runtime's `identity` if it is already known."""

    def __init__(self, project: ProjectFolder, target: Target, identity: str = "") -> None:
        self._project, self._target = project, target
        self._folder = project.home.path / "packages"
        self._identity = identity or runtime_for(project, target).identity(target)

    def ready(self, lock: Lock) -> Lock | None:
        """The lock with its versions, if a run could use it with nothing to download."""
        if self._python is None:
            return None
        found = lock if lock.is_resolved else _kept(self._lock_path(lock), Lock)
        return found if found and all(map(Path.is_dir, self.folders(found))) else None

    def folders(self, lock: Lock) -> list[Path]:
        """The lock's layer, or none if the template has every package at its locked version."""
        if not (pins := self._lacking(lock)):
            return []
        assert self._python
        template = self._target.template
        # The template's Python writes to a layer as it compiles it, so no other template gets it.
        place = self._identity if template.image else template.environment
        place = place or str(self._target.kernel.python.parent)
        python = self._python.model_dump(exclude={"installed"})
        key = [place, template.setup, python, [pin.model_dump() for pin in pins]]
        return [self._folder / "layers" / digest(key)[:32]]

    def install(self, lock: Lock, isolated: bool, progress: OnProgress) -> Lock:
        """Resolve the lock if it is not, and make its layer. This needs the network."""
        from jupyter_agent.runs.packages.uv import Uv

        with self._scratch() as scratch:
            if self._python is None:
                progress(f"Looking at the packages of template {self._target.template_id}")
                self._python = inside.describe(self._project, self._target, isolated, scratch)
                storage.save(self._python_path, self._python)
            if found := self.ready(lock):
                return found
            uv, asked = Uv(self._python, scratch), lock
            if not lock.is_resolved:
                progress(f"Resolving {listed(lock.requirements)}")
                lock = uv.resolve(lock)
            for layer in (each for each in self.folders(lock) if not each.is_dir()):
                pins, draft = self._lacking(lock), scratch / "layer"
                progress(f"Installing {listed(map(str, pins))}")
                draft.mkdir()
                uv.install(pins, draft)
                inside.compile_all(self._project, self._target, isolated, draft)
                _seal(draft, layer)
        if not asked.is_resolved:  # so that the next script to ask for the same needs no network
            storage.save(self._lock_path(asked), lock)
        return lock

    @cached_property
    def _python(self) -> Python | None:
        return _kept(self._python_path, Python)

    @property
    def _python_path(self) -> Path:
        key = digest([self._identity, self._target.template.setup])
        return self._folder / "templates" / f"{key[:32]}.json"

    def _lock_path(self, unresolved: Lock) -> Path:
        key = digest([self._python_path.name, unresolved.model_dump()])
        return self._folder / "locks" / f"{key[:32]}.json"

    def _lacking(self, lock: Lock) -> list[Pin]:
        installed = self._python.installed if self._python else {}
        return [pin for pin in lock.pins if installed.get(pin.name) != pin.version]

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        for left in self._folder.glob(".*.tmp"):  # by an install that was killed
            with suppress(OSError):
                if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    remove_folder(left)
        self._project.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = storage.draft_in(self._folder)
        try:
            scratch.mkdir(parents=True)
            yield scratch
        finally:
            remove_folder(scratch)


def _kept(path: Path, model: type[S]) -> S | None:
    """Load a cached file, or return None if it is missing or damaged, as it can be made again."""
    with suppress(UserError, OSError):
        return storage.parse(path.read_bytes(), model, str(path))
    return None


def _seal(draft: Path, layer: Path) -> None:
    for file in (each for each in draft.rglob("*") if each.is_file() and not each.is_symlink()):
        if file.parent == draft / "bin":
            file.write_bytes(_OUR_PYTHON.sub(b"#!/usr/bin/env python3\n", file.read_bytes()))
        # This protects the layer from unisolated runs. Isolated runs get a read-only mount.
        file.chmod(file.stat().st_mode & 0o555)
    layer.parent.mkdir(exist_ok=True)
    try:
        draft.rename(layer)
    except OSError:
        if not layer.is_dir():  # If it exists, another process has just made the same layer.
            raise
