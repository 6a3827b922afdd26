"""Datasets: named groups of files, each with a role."""

import filecmp
import os
import shutil
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from jupyter_agent.errors import UserError
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.files import is_private
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import Stored, draft_in


class DatasetFile(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    file_id: str
    name: str
    role: str = "DEFAULT"
    # One record for all the files whose ids start with this one, such as an aligner's index.
    is_prefix: bool = False


class Dataset(Stored):
    name: str
    description: str = ""
    files: list[DatasetFile] = Field(default_factory=list)


def datasets(project: ProjectFolder) -> Catalog[Dataset]:
    return Catalog(project, "dataset", Dataset)


def record_file(project: ProjectFolder, dataset_id: str, record: DatasetFile) -> bool:
    """Add a record, or replace the one for the same file. True if it is new."""
    catalog = datasets(project)
    # The database's lock keeps two processes from losing each other's records.
    with project.db.transaction():
        dataset = catalog.get(dataset_id)
        known = [each.file_id for each in dataset.files]
        if record.file_id in known:
            dataset.files[known.index(record.file_id)] = record
        else:
            dataset.files.append(record)
        catalog.save(dataset_id, dataset)
    return record.file_id not in known


def files_with_prefix(project: ProjectFolder, prefix: str) -> dict[str, Path]:
    """Return the readable files whose ids have this prefix, keyed by the rest of the name."""
    files = project.files
    start = files.locate(prefix)
    files.readable(prefix, must_exist=False)
    folder = files.readable(str(start.parent), must_exist=False)
    found = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name.startswith(start.name) and not is_private(path.name) and path.is_file():
            found[path.name.removeprefix(start.name)] = files.readable(str(path))
    return found


def is_copied(source: Path, target: Path, *, may_differ: bool = False) -> bool:
    """Return whether `target` has this content. Other content raises, unless `may_differ`."""
    if not os.path.lexists(target):
        return False
    if target.is_file() and (target.samefile(source) or filecmp.cmp(source, target, shallow=False)):
        return True
    if may_differ and target.is_file():
        return False
    raise _taken(target)


def copy_new(source: Path, target: Path) -> None:
    """Copy a file whole or not at all, and never over another."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_in(target.parent)
    try:
        _copy(source, draft)
        try:
            # Unlike a rename, this fails if the name was taken meanwhile.
            os.link(draft, target)
        except OSError as error:
            if os.path.lexists(target):
                raise _taken(target) from error
            draft.rename(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    # A hard link would not do, since a later write to one name would change the other.
    try:
        with source.open("rb") as reader, target.open("wb") as writer:
            # Btrfs, XFS, ZFS and NFS 4.2 share the blocks, or copy them on the server.
            while os.copy_file_range(reader.fileno(), writer.fileno(), 2**30):
                pass
    except (OSError, AttributeError):
        shutil.copyfile(source, target)


def _taken(target: Path) -> UserError:
    return UserError(
        f"The dataset already has another `{target.name}`, and a copy overwrites nothing.",
        hint="Give another `file_name`.",
    )
