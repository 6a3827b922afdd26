"""Making datasets, and putting files in them."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.datasets import (
    Dataset,
    DatasetFile,
    copy_new,
    datasets,
    files_with_prefix,
    is_copied,
    record_file,
)
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.history import move_to_history
from jupyter_agent.project.ids import slug
from jupyter_agent.tables import file_format
from jupyter_agent.tools.arguments import DatasetId, Name, Page, found, paged
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

DATABASES = "DATABASES"


@builtin("write", replay="make", makes="dataset")
def create_dataset(ctx: Context, name: Name, description: str = "") -> Action:
    """Make an empty dataset, a named group of files. Then call add_file_to_dataset."""
    catalog = datasets(ctx.project)

    def perform() -> Done:
        dataset_id = catalog.create(name, Dataset(name=name, description=description))
        path = str(catalog.path(dataset_id))
        result = {"dataset_id": dataset_id, "dataset_name": name, "path": path}
        return Done.on("dataset", dataset_id, result)

    return Action(_write_plan(f"Create the dataset {catalog.next_id(name)}"), perform)


@builtin(
    "read",
    replay="look",
    label="Look at the dataset {dataset_id}",
    evidence=("total", "files", "description"),
    subagents=("explore", "review"),
    structural=("is_prefix", "missing"),
)
def get_dataset(ctx: Context, dataset_id: DatasetId, page: Page = 1) -> Done:
    """List a dataset's files, with their ids and roles. Preview one with read_file_by_id."""
    project, catalog = ctx.project, datasets(ctx.project)
    dataset_id = _known_id(project, dataset_id)
    dataset, folder = catalog.get(dataset_id), catalog.path(dataset_id)
    result = {
        "dataset_id": dataset_id,
        "dataset_name": dataset.name,
        "description": dataset.description,
        "path": str(folder),
        **paged("files", dataset.files, page, lambda record: _described(project, record)),
    }
    if loose := list(itertools.islice(_unrecorded(project, dataset, folder), 10)):
        result["message"] = f"In its folder, and not yet added: {', '.join(loose)}."
    return Done.on("dataset", dataset_id, result, notes=found(result).effects.notes)


@builtin(
    "write",
    replay="call",
    file_argument="path",
    evidence=("size", "message"),
    structural=("is_prefix",),
)
def add_file_to_dataset(
    ctx: Context,
    dataset_id: DatasetId,
    path: str,
    role: str = "DEFAULT",
    file_name: str = "",
    is_prefix: bool = False,
    is_copy: bool = False,
) -> Action:
    """Add a file or folder to a dataset. Its `file_id` can then be a script's input.

    Args:
        path: If relative, from the dataset's folder, else from the project's root.
        is_prefix: One record for all files that start with `path`, such as an aligner's index.
        is_copy: Copy it in, as `file_name` if given. Use it to keep a run's output.
    """
    project, files = ctx.project, ctx.project.files
    dataset_id = _known_id(project, dataset_id)
    folder = datasets(project).path(dataset_id)
    origin = _find(project, folder, ctx.file_id(path), is_prefix)
    sources = _members(project, origin, is_prefix)
    copies: dict[Path, Path] = {}
    place = origin
    if is_copy:
        place = folder / _plain_name(file_name or origin.name)
        copies = {files.writable(f"{place}{rest}"): source for rest, source in sources.items()}
        copies = {
            target: source
            for target, source in copies.items()
            if not is_copied(source, target, may_differ=ctx.way_in == "replay")
        }
        if not all(target.is_relative_to(folder.resolve()) for target in copies):
            raise UserError(f"`{place.name}` is a link that leads out of the dataset's folder.")
    elif not any(
        origin.is_relative_to(base) for base in (project.root, *files.data_roots.values())
    ):
        raise UserError(f"`{path}` is outside the project.", hint="Set `is_copy` to copy it in.")
    file_id = files.id_of(place)
    known = next((f for f in datasets(project).get(dataset_id).files if f.file_id == file_id), None)
    record = DatasetFile(
        file_id=file_id,
        name=file_name or (known.name if known else place.name),
        role=known.role if known and role in ("", "DEFAULT") else role or "DEFAULT",
        is_prefix=is_prefix,
    )

    def perform() -> Done:
        notes = []
        for target, source in copies.items():
            # The steps after this one must get today's file, and the earlier one must not be lost.
            if ctx.way_in == "replay" and target.exists():
                kept = move_to_history(project, target).relative_to(project.root)
                notes.append(f"the earlier {target.name} is now {kept}")
            copy_new(source, target)
        added = record_file(project, dataset_id, record)
        did = "Copied and added" if copies else "Added" if added else "Reused the record of"
        message = f"{did} {file_id}" + (f" ({len(sources)} files)." if len(sources) > 1 else ".")
        result = {"dataset_id": dataset_id, **_described(project, record), "message": message}
        return Done.on("dataset", dataset_id, result, notes=notes)

    summary = f"{'Copy' if copies else 'Add'} {files.id_of(origin)} to the dataset {dataset_id}"
    return Action(_write_plan(summary), perform)


@builtin("write", replay="call")
def get_project_database_path(ctx: Context) -> Action:
    """Get the dataset DATABASES, made on first use: the place for reference data such as genomes
    and indexes. Check it with get_dataset before downloading anything.
    """
    catalog, dataset_id = datasets(ctx.project), slug(DATABASES)

    def perform() -> Result:
        with ctx.project.db.transaction():
            if created := dataset_id not in catalog:
                catalog.save(dataset_id, Dataset(name=DATABASES, description="Reference data."))
        return {
            "project_id": ctx.project.id,
            "dataset_id": dataset_id,
            "dataset_key": dataset_id,
            "dataset_name": catalog.get(dataset_id).name,
            "path": str(catalog.path(dataset_id)),
            "created": created,
        }

    return Action(_write_plan(f"Open the dataset {DATABASES}, making it if need be"), perform)


def _write_plan(summary: str) -> Plan:
    return Plan(frozenset({"write"}), summary)


def _known_id(project: ProjectFolder, dataset_id: str) -> str:
    return (
        slug(DATABASES)
        if dataset_id == DATABASES and slug(DATABASES) in datasets(project)
        else dataset_id
    )


def _find(project: ProjectFolder, folder: Path, path: str, is_prefix: bool) -> Path:
    """Resolve a path from the dataset's folder if something is there, else from the root."""
    from_root = project.files.locate(path)
    inside = Path(os.path.normpath(folder / path))
    exists = os.path.lexists(inside)
    if is_prefix and not exists and inside.is_relative_to(folder):
        exists = bool(files_with_prefix(project, str(inside)))
    place = inside if exists else from_root
    # A node's `output` is a link to its latest run, so record the run's own file.
    if place.is_relative_to(project.analysis / "nodes"):
        return project.files.readable(str(place), must_exist=not is_prefix)
    return place


def _members(project: ProjectFolder, place: Path, is_prefix: bool) -> dict[str, Path]:
    """Return the real files that a record covers, keyed by the rest of each one's path."""
    file_id = project.files.id_of(place)
    if is_prefix:
        if not (members := files_with_prefix(project, file_id)):
            raise UserError(f"No file starts with `{file_id}`.", hint="Use list_files.")
        return members
    real = project.files.readable(file_id)
    if real.is_dir():
        return {f"/{name}": real / name for name in project.files.walk(real)}
    return {"": real}


def _plain_name(name: str) -> str:
    if Path(name).name != name or name == "..":
        raise UserError(f"`file_name` must be a name without a folder, not `{name}`.")
    return name


def _described(project: ProjectFolder, record: DatasetFile) -> Result:
    place = project.files.locate(record.file_id)
    result: Result = {
        "file_id": record.file_id,
        "file_path": str(place),
        "file_name": record.name,
        "role": record.role,
        "is_prefix": record.is_prefix,
    }
    try:
        # A manifest may come with a clone, so its ids pass the same check as any other.
        members = _members(project, place, record.is_prefix)
    except UserError as error:
        return result | {"missing": True, "message": error.message}
    kind = "prefix" if record.is_prefix else file_format(place)
    return result | {"format": kind, "size": sum(path.stat().st_size for path in members.values())}


def _unrecorded(project: ProjectFolder, dataset: Dataset, folder: Path) -> Iterator[str]:
    ids = {record.file_id for record in dataset.files}
    starts = tuple(record.file_id + ("" if record.is_prefix else "/") for record in dataset.files)
    for name in project.files.walk(folder):
        file_id = project.files.id_of(folder / name)
        if name != "dataset.json" and file_id not in ids and not file_id.startswith(starts):
            yield name
