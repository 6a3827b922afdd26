"""Gathering a report's runs into an archive."""

import json
import re
import tempfile
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from jupyter_agent.errors import UserError
from jupyter_agent.project.credentials import looks_secret
from jupyter_agent.project.nodes import COMMAND_FILE, PARAMS_FILE
from jupyter_agent.project.reports import EMBED
from jupyter_agent.project.scripts import Script, Snapshot, scripts
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports import contents, lineage
from jupyter_agent.reports.archive import crate
from jupyter_agent.reports.archive.manifest import (
    CRATE_FILE,
    MANIFEST_FILE,
    PAGE_FILE,
    Code,
    Entry,
    Manifest,
    Source,
    Step,
)
from jupyter_agent.reports.archive.packages import packages_of
from jupyter_agent.reports.archive.sources import Places, sources_of
from jupyter_agent.reports.archive.zipping import COMPRESSED, Zipper, check_name, pieces
from jupyter_agent.reports.evidence import linked_id
from jupyter_agent.reports.page import page
from jupyter_agent.reports.text import ReportText
from jupyter_agent.runs import languages, templates
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.records import LOG_FILE, Run
from jupyter_agent.runs.table_inputs import CSV
from jupyter_agent.wording import listed

# A longer log loses its start.
LONGEST_LOG = 20 * 10**6
_OVERLAP = 8192  # This exceeds any credential, which may span two pieces of a file.
_HOLDS_CREDENTIAL = "Left out, but for the hash, since a credential is in"
_OUT_OF_REACH = "Left out, but for the hash, since it is gone, hidden or outside the project"
_REDACTED = "A credential was taken out, so running again may not work, of"
_UNDECLARED = "A command declares no inputs, so the archive lacks what is read by"
_PRIVATE = "The template's setup, mounts and private variables are not archived for"


@dataclass(frozen=True)
class Packed:
    files: int
    steps: int
    fingerprint: str
    warnings: list[str]


def pack(text: ReportText, file: IO[bytes], *, with_inputs: bool) -> Packed:
    """Write a report's archive. Without `with_inputs`, it has only the raw inputs' hashes."""
    crate.require_library()
    current, opened = text.current, text.opened
    if unfinished := [
        each.problem for each in opened.evidence if each.state not in ("current", "stale")
    ]:
        raise UserError(
            f"An archive holds only finished results, and {listed(unfinished, 3)}.",
            hint="Mend that, or export a page, which says what is missing.",
        )
    with zipfile.ZipFile(file, "w") as archive:
        packer = _Packer(text, Zipper(archive), with_inputs)
        try:
            zipper, manifest = packer.zipper, packer.gather()
        except _Changed as error:
            if opened is current:
                raise
            raise UserError(
                f"The report's text is outdated: {text.outdated}. {error.message}",
                hint=f"Edit {current.text_id}, or have it written again: "
                f"%agent --fresh write @report:{current.id}",
            ) from error
        html, notices = page(text, packer.withheld)
        zipper.add(PAGE_FILE, html)
        zipper.add(MANIFEST_FILE, manifest.to_json())
        zipper.add(CRATE_FILE, crate.metadata(manifest, zipper.written))
        fingerprint = zipper.seal()
    notes = [f"{what}: {listed(names)}." for what, names in packer.notes.items()]
    return Packed(len(zipper.written), len(manifest.steps), fingerprint, [*notices, *notes])


class _Packer:
    def __init__(self, text: ReportText, zipper: Zipper, with_inputs: bool) -> None:
        opened, self._text, self._redactor = text.opened, text, text.redactor
        self._opened, self._project = opened, opened.status.project
        self.zipper, self._with_inputs = zipper, with_inputs
        self._runs = lineage.with_upstream(self._project, opened.runs)
        self._names: Counter[str] = Counter()
        folders = {
            (run.node_id, run.id): self._unique_name(f"steps/{run.node_id}") for run in self._runs
        }
        self._places = Places(self._project, folders)
        self._files: dict[str, Entry] = {}
        self._scripts: dict[str, Code] = {}
        self._known_code: dict[str, tuple[str, Snapshot | None]] = {}
        self._packages: dict[str, list[str]] = {}
        self.withheld: set[str] = set()  # These are file ids.
        self.notes: dict[str, list[str]] = {}  # Each warning maps to the names that it is about.

    def gather(self) -> Manifest:
        opened = self._opened
        steps = [self._step(run) for run in self._runs]
        for each in opened.evidence:  # Add the files that no run read or wrote.
            for file_id, sha256 in each.files.items():
                if (path := self._places.of(file_id)) not in self._files:
                    size = self._project.files.readable(file_id).stat().st_size
                    self._add_file(path, file_id, sha256, size, wanted=True)
        for workflow_id in dict.fromkeys(
            filter(None, (e.workflow_id for e in opened.report.items))
        ):
            definition = workflows(self._project).get(workflow_id).to_json()
            self.zipper.add(f"workflows/{workflow_id}.json", self._redactor.text(definition))
        if text := self._text.filled.markdown:
            self.zipper.add("report.md", re.sub(EMBED, self._rewrite_link, text))
        return Manifest(
            title=self._redactor.text(self._text.title),
            made_with=f"jupyter-agent {version('jupyter-agent')}",
            files=self._files,
            scripts=self._scripts,
            steps=steps,
            packages={key: names for key, names in self._packages.items() if names},
        )

    def _step(self, run: Run) -> Step:
        folder = self._places.steps[run.node_id, run.id]
        if run.status != "success":
            raise UserError(
                f"These results take a file from a run of `{run.node_id}` that did not succeed."
            )
        for taken in run.input_files:
            path = self._places.of(taken.file_id)
            self._add_file(path, taken.file_id, taken.sha256, taken.size, wanted=self._with_inputs)
        for made in run.outputs:
            file_id = run.output_id(made.path)
            self._add_file(
                f"{folder}/output/{made.path}", file_id, made.sha256, made.size, wanted=True
            )
        code, script = self._code(run)
        values, sources = self._arguments(run, script)
        is_apptainer = run.facts.environment.startswith("apptainer:")
        step = Step(
            folder=folder,
            node_id=run.node_id,
            run_id=run.id,
            code=code,
            values=values,
            sources=sources,
            notes=self._notes_on_inputs(run),
            outputs=[each.path for each in run.outputs],
            runtime="host" if not run.image else "apptainer" if is_apptainer else "docker",
            image=self._redactor.text(lineage.image_name(run)),
            environment=run.facts.environment,
            variables=self._variables(run),
            network=run.network,
            started=run.started or run.submitted,
            finished=run.finished or run.submitted,
        )
        self.zipper.add(step.log, self._log(run))
        return step

    def _arguments(
        self, run: Run, script: Snapshot | None
    ) -> tuple[dict[str, Any], dict[str, Source | list[Source]]]:
        if script is None:
            self._note(_UNDECLARED, run.node_id)
            return {}, {}
        given = lineage.given_to(self._project, run)
        secret = lineage.credentials(self._project, run)
        values, sources = {}, dict[str, Source | list[Source]]()
        for declared in script.schema.inputs:
            if declared.name not in given:
                raise _changed(f"{run.folder_id}/{PARAMS_FILE}")
            value = given[declared.name]
            if not (declared.takes_files and value):
                hidden = lineage.hiding(secret.get(declared.name, []), value)
                values[declared.name] = self._redactor.value(hidden)
                if values[declared.name] != value:
                    self._note(_REDACTED, f"{run.node_id}'s `{declared.name}`")
                continue
            items = declared.items(value)
            items = [self._redactor.value(e) if lineage.is_queried(e) else e for e in items]
            found = sources_of(self._places, run, declared, items)
            sources[declared.name] = found if declared.multiple else found[0]
            for source, item in zip(found, items, strict=True):
                if not source.id:
                    self._add_frame(source.path, lineage.table_copy(run, item), item["types"])
        return values, sources

    def _add_frame(self, path: str, copy_id: str, types: dict[str, str]) -> None:
        """Add a DataFrame or a query's rows, from the run's copy.

        A CSV form of it is searched for credentials, which compression would hide.
        """
        from jupyter_agent.tables.parts import csv_from_parquet

        real, wanted = self._project.files.readable(copy_id), self._with_inputs
        sha256, size = self._opened.status.hashes.of(real)
        with tempfile.TemporaryDirectory() as folder:
            if wanted and not (text := real.with_name(CSV)).is_file():
                csv_from_parquet(real, types, text := Path(folder, CSV))
            if wanted and self._holds_credential(text):
                self._note(_HOLDS_CREDENTIAL, path)
                wanted = False
        self._add_file(path, copy_id, sha256, size, wanted=wanted)

    def _add_file(self, path: str, file_id: str, sha256: str, size: int, *, wanted: bool) -> None:
        """Add an input or an output. Raise if it has changed since its run."""
        if known := self._files.get(check_name(path)):
            if known.sha256 != sha256:
                raise _changed(file_id)
            return
        if self._redactor.text(path) != path:
            raise UserError(f"The name `{path}` holds a credential.", hint="Rename the file.")
        real = None
        with suppress(UserError):
            real = lineage.real_path(self._project, file_id)
        if wanted and real is None:
            self._note(_OUT_OF_REACH, lineage.short_name(file_id))
        elif wanted and real and self._holds_credential(real):
            self._note(_HOLDS_CREDENTIAL, lineage.short_name(file_id))
        elif wanted and real:
            with real.open("rb") as file:
                self._files[path] = self.zipper.stream(path, pieces(file), real.stat().st_size)
            if self._files[path].sha256 != sha256:
                raise _changed(file_id)
            return
        self._files[path] = Entry(sha256=sha256, size=size, included=False)
        self.withheld |= {file_id, self._project.files.id_of(real) if real else file_id}

    def _code(self, run: Run) -> tuple[str, Snapshot | None]:
        """Add a run's code from the run's own copy, since the script may have been edited."""
        key = digest([run.script_id or run.node_id, run.facts.code, run.facts.starter])
        if key in self._known_code:
            return self._known_code[key]
        folder, files = self._unique_name(f"scripts/{run.script_id or run.node_id}"), {}
        for name, sha256 in run.facts.code.items():
            real = contents.find(self._project, f"{run.folder_id}/{name}")
            if real is None or digest(content := real.read_bytes()) != sha256:
                raise _changed(f"{run.folder_id}/{name}")
            files[name] = content
            safe = self._redactor.text(content.decode(errors="surrogateescape")).encode(
                errors="surrogateescape"
            )
            if safe != content:
                self._note(_REDACTED, f"{folder}/{name}")
            self.zipper.add(f"{folder}/{name}", safe)
        script = self._script(run) if run.script_id else None
        self._scripts[folder] = Code(script=script, files=list(files))
        self._known_code[key] = folder, Snapshot(run.script_id, script, files) if script else None
        return self._known_code[key]

    def _script(self, run: Run) -> Script:
        fields: dict[str, Any] = {"name": run.script_id, "type": run.script_type}
        with suppress(UserError):
            fields |= (
                scripts(self._project)
                .get(run.script_id)
                .model_dump(include={"name", "description", "format_version"})
            )
        started = self._project.files.readable(f"{run.folder_id}/{COMMAND_FILE}").read_bytes()
        return languages.started_as(Script(**self._redactor.value(fields)), started)

    def _notes_on_inputs(self, run: Run) -> dict[str, Any]:
        """Return the notes on a run's inputs. They have labels, so they count as input data."""
        path = run.folder(self._project) / languages.INPUTS_FILE
        if not (self._with_inputs and path.is_file() and not path.is_symlink()):
            return {}
        inputs = json.loads(path.read_bytes())
        notes = {name: each["notes"] for name, each in inputs.items() if "notes" in each}
        return dict(self._redactor.value(notes))

    def _variables(self, run: Run) -> dict[str, str]:
        """Return the environment variables of the run's spec, without any secrets.

        They are read as they are now. If they have changed, the run is reported as stale.
        """
        try:
            target = templates.choose(self._project, run.template_id, run.spec_id)
        except UserError:
            return {}
        if not run.image and run.facts.environment not in self._packages:
            self._packages[run.facts.environment] = packages_of(target, run.facts.environment)
        spec, template = target.spec, target.template
        plain = {
            name: value
            for name, value in spec.variables.items()
            if not looks_secret(name) and self._redactor.text(value) == value
        }
        if plain != spec.variables or spec.pass_variables or template.setup or template.mounts:
            self._note(_PRIVATE, run.node_id)
        return plain

    def _log(self, run: Run) -> str:
        real = contents.find(self._project, f"{run.folder_id}/{LOG_FILE}")
        if real is None:
            return ""
        with real.open("rb") as file:
            cut = file.seek(max(real.stat().st_size - LONGEST_LOG, 0))
            text = file.read(LONGEST_LOG).decode(errors="replace")
        text = self._redactor.text(text).replace(f"{self._project.root}/", "")
        # Half of a credential would not be recognised.
        return f"[The start of the log was left out.]\n{text[_OVERLAP:]}" if cut else text

    def _holds_credential(self, real: Path) -> bool:
        if real.name.lower().endswith(COMPRESSED):
            return False
        before = b""
        with real.open("rb") as file:
            for piece in pieces(file):
                text = (before + piece).decode(errors="replace")
                if self._redactor.text(text) != text:
                    return True
                before = piece[-_OVERLAP:]
        return False

    def _rewrite_link(self, embed: re.Match[str]) -> str:
        file_id = linked_id(self._opened.folder_id, embed)
        path = self._places.of(self._opened.shown(file_id))
        return f"![{embed['caption']}]({quote(path)})" if path in self._files else embed[0]

    def _unique_name(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}~{self._names[name]}"

    def _note(self, wording: str, about: str) -> None:
        self.notes.setdefault(wording, []).append(about)


class _Changed(UserError):
    """A file has changed since its run."""


def _changed(file_id: str) -> _Changed:
    return _Changed(
        f"`{file_id}` is no longer what it was for the run, so an archive would prove nothing.",
        hint="Run what is stale again: `jupyter-agent status` lists it.",
    )
