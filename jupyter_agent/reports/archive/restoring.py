"""Making a project of an archive, in which each step can be run again on its archived inputs.

The archive's files go under a folder of their own and are handed to the runs as they are. So
none is read as a setting or a record, and no name in the archive is looked up on this machine.
"""

import hashlib
import secrets
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.nodes import COMMAND_FILE, Node, nodes
from jupyter_agent.project.scripts import Snapshot, read_script, scripts
from jupyter_agent.project.settings import SETTINGS_FILE
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.project.templates import Spec, Template
from jupyter_agent.reports.archive.manifest import Source, Step
from jupyter_agent.reports.archive.reading import LARGEST_IN_MEMORY, Archive
from jupyter_agent.reports.archive.zipping import pieces
from jupyter_agent.runs import templates
from jupyter_agent.runs.input_files import FileInput
from jupyter_agent.runs.parameters import Parameters, TableInput
from jupyter_agent.runs.runtimes.base import Probe, Target
from jupyter_agent.runs.work import Work
from jupyter_agent.wording import size


@dataclass(frozen=True)
class Placed:
    """A step, and where it would run here."""

    step: Step
    target: Target
    probe: Probe

    @property
    def network(self) -> bool:
        return self.step.network or self.target.spec.network


def read_code(archive: Archive) -> dict[str, Snapshot | bytes]:
    """Return each script or command, by its folder."""
    listed = archive.manifest.scripts
    if (
        sum(archive.sizes[f"{folder}/{name}"] for folder, e in listed.items() for name in e.files)
        > LARGEST_IN_MEMORY
    ):
        raise UserError(
            f"The archive's code is over {size(LARGEST_IN_MEMORY)}, too much to approve."
        )
    found: dict[str, Snapshot | bytes] = {}
    for folder, code in listed.items():
        files = {name: archive.read(f"{folder}/{name}") for name in code.files}
        script = code.script and Snapshot(folder.removeprefix("scripts/"), code.script, files)
        if (main := script.main_file if script else COMMAND_FILE) not in files:
            raise UserError(f"The archive's {folder} has no {main}.")
        found[folder] = script or files[main]
    return found


def place(project: ProjectFolder, steps: Iterable[Step], template_id: str) -> list[Placed]:
    """Choose where each step runs.

    One of the user's templates is used only if they name it, since it may have mounts and keys.
    """
    probes: dict[str, Probe] = {}
    placed = []
    for step in steps:
        target = (
            templates.choose(project, template_id)
            if template_id
            else _default_target(project, step)
        )
        spec = target.spec.model_copy(update={"variables": step.variables | target.spec.variables})
        target = target.model_copy(update={"spec": spec})
        if target.template_id not in probes:
            probes[target.template_id] = templates.probe_of(project, target)
        if not (probe := probes[target.template_id]).usable:
            if template_id:
                templates.require_usable(project, target)
            raise _cannot_run_error(step, probe.reason.partition(" Its pull_policy")[0])
        placed.append(Placed(step, target, probe))
    return placed


def find_withheld(archive: Archive, folder: Path | None) -> dict[str, Path]:
    """Find, in `folder`, unchanged copies of the inputs that the archive has only hashes of."""
    found = {}
    for path, entry in archive.manifest.files.items() if folder else ():
        real = Path(folder or "", path.removeprefix("inputs/"))
        if not entry.included and real.is_file() and real.stat().st_size == entry.size:
            with real.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == entry.sha256:
                    found[path] = real
    return found


class Restored:
    """A temporary project in which an archive's steps can be run."""

    def __init__(
        self,
        archive: Archive,
        root: Path,
        code: Mapping[str, Snapshot | bytes],
        local_copies: Mapping[str, Path],
    ) -> None:
        write_atomic(root / SETTINGS_FILE, "")
        self.project = ProjectFolder(root)
        self.project.prepare()
        # The name is random, so that no template's relative path can be made to lead into it.
        self.folder = self.project.root / f"archive-{secrets.token_hex(4)}"
        self._archive, self._local_copies = archive, local_copies
        self._code = {folder: self._saved(each) for folder, each in code.items()}

    def unpack(self, paths: Iterable[str]) -> None:
        entries = {path: self._archive.manifest.files[path] for path in paths}
        sizes = (
            entries[path].size if path in self._local_copies else self._archive.sizes[path]
            for path in entries
        )
        if (needed := sum(sizes)) > shutil.disk_usage(self.project.root).free:
            raise UserError(
                f"The archive's files need {size(needed)}, and {self.project.root} has less room.",
                hint="Name a folder on another disk with --keep.",
            )
        for path, entry in entries.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            sha256 = hashlib.sha256()
            with (self.folder / path).open("xb") as file:
                for piece in self._pieces(path):
                    sha256.update(piece)
                    file.write(piece)
            if sha256.hexdigest() != entry.sha256:
                raise UserError(f"{path} was changed after it was checked.")

    def work(self, placed: Placed) -> Work:
        step, code = placed.step, self._code[placed.step.code]
        target, isolated = placed.target, placed.probe.isolated
        if isinstance(code, bytes):
            node = Node(name=step.name, type="agent", network=step.network)
            nodes(self.project).save(step.name, node)
            return Work(step.name, node, target, isolated, command=code)
        node = Node(name=step.name, type="script", script_id=code.id, network=step.network)
        nodes(self.project).save(step.name, node)
        values = {each.name: self._value(step, each) for each in code.schema.inputs}
        return Work(
            step.name, node, target, isolated, code, parameters=Parameters(values, notes=step.notes)
        )

    def _pieces(self, path: str) -> Iterable[bytes]:
        if path in self._local_copies:
            with self._local_copies[path].open("rb") as file:
                yield from pieces(file)
        else:
            yield from self._archive.pieces(path)

    def _saved(self, code: Snapshot | bytes) -> Snapshot | bytes:
        """Save a script and read it back, so that the usual checks apply to its files' names."""
        if isinstance(code, bytes):
            return code
        catalog = scripts(self.project)
        for name, content in code.files.items():
            write_atomic(catalog.folder / code.id / name, content, durable=False)
        catalog.save(code.id, code.script)
        return read_script(self.project, code.id)

    def _value(self, step: Step, declared: Input) -> Any:
        given = step.sources.get(declared.name)
        if isinstance(given, list):
            return [self._input(each, declared) for each in given]
        if given:
            return self._input(given, declared)
        value = step.values.get(declared.name)
        items = [] if value is None else declared.items(value)
        if any(declared.takes_files or declared.problem(e) for e in items if e is not None):
            raise UserError(
                f"The archive gives `{step.name}` a `{declared.name}` that its script cannot take."
            )
        return value

    def _input(self, source: Source, declared: Input) -> FileInput | TableInput:
        path = self.folder / source.path
        members = {rest: self.folder / (source.path + rest) for rest in source.members}
        if is_folder := all(rest.startswith("/") for rest in members):
            path.mkdir(parents=True, exist_ok=True)
        file = FileInput(source.id, path, members, [path] if is_folder else [*members.values()])
        if declared.type != "table":
            return file
        if not file.is_file:
            raise UserError(
                f"The archive's {source.path} is not one file, so it cannot be a table."
            )
        if source.id:
            return TableInput(declared, file, None, source.sheet, source.options, source.columns)
        import pyarrow.parquet

        from jupyter_agent.tables.parts import with_dates

        try:
            rows = with_dates(pyarrow.parquet.read_table(path), source.query.get("types", {}))
            return TableInput(declared, frame=rows, chosen=source.columns)
        except pyarrow.ArrowException as error:
            raise UserError(f"The archive's {source.path} is not a Parquet file.") from error


def _default_target(project: ProjectFolder, step: Step) -> Target:
    """Return a target with the step's runtime and image, and only the user's usual limits."""
    usual, image = templates.choose(project, "host"), step.image
    if step.runtime == "apptainer" and "://" not in image:  # only the file's name is archived
        named = (
            name
            for name, e in project.settings.templates.items()
            if e.runtime == "apptainer" and Path(e.image).name == image
        )
        if not (template_id := next(named, "")):
            raise _cannot_run_error(step, "No template here has an image of that name.")
        image = templates.choose(project, template_id).template.image
    limits = usual.spec.model_dump(include={"cpus", "memory", "time_limit"})
    template = Template(runtime=step.runtime, image=image, pull_policy="never")
    name = f"{step.runtime} {step.image}".strip()
    return usual.model_copy(
        update={"template_id": name, "template": template, "spec": Spec(**limits)}
    )


def _cannot_run_error(step: Step, why: str) -> UserError:
    return UserError(
        f"`{step.name}` ran in {step.image or 'no image'}, which cannot be used here. {why}",
        hint="An archive never makes this program fetch an image: fetch it yourself, or name "
        "one of your templates with --template.",
    )
