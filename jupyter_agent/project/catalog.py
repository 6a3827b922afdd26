"""A folder of named things: scripts, nodes, datasets, workflows or reports."""

import errno
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.ids import numbered, slug
from jupyter_agent.project.storage import S


@dataclass(frozen=True)
class Catalog(Generic[S]):
    """Each `kind` lives in `analysis/<kind>s/<id>/`, with its manifest in `<kind>.json`."""

    project: ProjectFolder
    kind: str
    model: type[S]

    @property
    def folder(self) -> Path:
        return self.project.analysis / f"{self.kind}s"

    def ids(self) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.folder) if name in self)  # noqa: PTH208
        except FileNotFoundError:
            return []

    def __contains__(self, item_id: str) -> bool:
        plain = item_id and not item_id.startswith(".") and "/" not in item_id
        # This uses strings for speed, since a listing may check ten thousand items.
        manifest = f"{self.project.analysis}/{self.kind}s/{item_id}/{self.kind}.json"
        return bool(plain) and os.path.isfile(manifest)  # noqa: PTH113

    def require(self, item_id: str) -> None:
        """Raise unless the item exists, and no link leads its folder out of the project."""
        self.path(item_id)

    def path(self, item_id: str) -> Path:
        """The folder of an item that exists."""
        if item_id not in self:
            ids = self.ids()
            known = f"There are: {', '.join(ids[:10])}." if ids else f"There is no {self.kind} yet."
            raise UserError(
                f"There is no {self.kind} `{item_id}`.", hint=suggest(item_id, ids) or known
            )
        return self.project.files.inside(self.folder / item_id)

    def get(self, item_id: str) -> S:
        manifest = self.project.files.inside(self.path(item_id) / f"{self.kind}.json")
        return storage.load(manifest, self.model)

    def save(self, item_id: str, manifest: S) -> None:
        """Write the manifest under exactly this id, making its folder if need be."""
        self.project.prepare()
        storage.save(
            self.project.files.inside(self.folder / item_id) / f"{self.kind}.json", manifest
        )

    def next_id(self, name: str) -> str:
        """Return the id that `create` would give now, without writing anything."""
        return next(
            each for each in numbered(slug(name)) if not os.path.lexists(self.folder / each)
        )

    def create(self, name: str, manifest: S, files: Mapping[str, str | bytes] | None = None) -> str:
        """Add an item whole, under the first free id that its name gives, and return that id."""
        self.project.prepare()
        draft = storage.draft_in(self.project.files.inside(self.folder))
        try:
            for file, content in {**(files or {}), f"{self.kind}.json": manifest.to_json()}.items():
                storage.write_atomic(draft / file, content)
            return next(each for each in numbered(slug(name)) if _claim(draft, self.folder / each))
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _claim(draft: Path, target: Path) -> bool:
    # Renaming onto a folder that holds anything fails, so two processes never get one id.
    if os.path.lexists(target):
        return False
    try:
        draft.rename(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        raise UserError(f"Cannot write {target}: {error.strerror}.") from error
    return True
