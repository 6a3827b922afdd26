"""The result cache: it finds a run with the same facts, or says what has changed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import records
from jupyter_agent.runs.hashes import Hashes, digest
from jupyter_agent.runs.input_files import FileInput
from jupyter_agent.runs.outputs import why_not_intact
from jupyter_agent.runs.parameters import TableInput
from jupyter_agent.runs.records import Facts, InputFile, Run
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.runtimes.environment import Environment
from jupyter_agent.runs.table_inputs import TableStore
from jupyter_agent.runs.templates import passed_variables, runtime_for
from jupyter_agent.runs.work import Work

HIT = "the code, inputs and environment are unchanged"
HIT_UNISOLATED = f"{HIT}; it was not isolated, so undeclared inputs weren't checked"


class Cache:
    """Looks up earlier runs. It hashes each file only once, so use a new one for each call."""

    def __init__(self, project: ProjectFolder, identities: dict[str, str] | None = None) -> None:
        self._project = project
        self.hashes = Hashes(project)
        self.tables = TableStore(project, self.hashes)
        self._identities = {} if identities is None else identities  # by template
        self._aliases: dict[str, list[str]] = {}  # by identity
        self._last_read: Run | None = None

    def facts(self, work: Work) -> Facts:
        template, spec = work.target.template, work.target.spec
        variables = spec.variables | passed_variables(spec)
        # Mounts are made relative to the root, so that moving the project keeps its cache.
        mounts = [each.removeprefix(f"{self._project.root}/") for each in template.mounts]
        tables = {
            name: [
                item.file.path
                for item in _items(value)
                if isinstance(item, TableInput) and item.file
            ]
            for name, value in work.parameters.values.items()
        }
        return Facts(
            code={name: digest(content) for name, content in work.code.items()},
            inputs={
                name: digest([content, work.notes[name]] if name in work.notes else content)
                for name, value in work.parameters.values.items()
                for content in [self._content(value)]
            },
            environment=self._environment(work),
            settings=digest([template.setup, mounts, variables]),
            starter=digest([*map(digest, work.starter.files.values()), *work.format]),
            readings={name: self.tables.reading(paths) for name, paths in tables.items() if paths},
            empty_folders={
                name: digest(empty)
                for name, value in work.parameters.values.items()
                for empty in [[list(file.empty) for file in files_in(value)]]
                if any(empty)
            },
        )

    def identity(self, target: Target) -> str:
        if target.template_id not in self._identities:
            identity = runtime_for(self._project, target).identity(target)
            self._identities[target.template_id] = identity
        return self._identities[target.template_id]

    def _environment(self, work: Work) -> str:
        """Return the environment's identity, in the last run's spelling if that is equivalent."""
        target, now = work.target, self.identity(work.target)
        last = self._load(work.node_id, records.latest_id(self._project, work.node_id))
        if last is None or last.facts.environment == now or target.template.image:
            return now
        if now not in self._aliases:
            self._aliases[now] = Environment.of(target).fingerprints(target.template.setup)
        return last.facts.environment if last.facts.environment in self._aliases[now] else now

    def input_files(self, work: Work) -> list[InputFile]:
        return [
            InputFile(input=name, file_id=file.id + rest, sha256=sha256, size=size)
            for name, value in work.parameters.values.items()
            for file in files_in(value)
            for rest, path in file.members.items()
            for sha256, size in [self.hashes.of(path)]
        ]

    def look_up(self, work: Work, facts: Facts) -> tuple[Run | None, str]:
        """Return the run that has this result, or None, and the reason for the hit or miss."""
        if work.not_cacheable:
            return None, work.not_cacheable
        key, damage = key_of(facts), ""
        for run_id in records.run_ids(self._project, work.node_id):
            run = self._load(work.node_id, run_id) if records.may_have_key(run_id, key) else None
            is_good = run and run.status == "success" and not run.not_cacheable
            if run and is_good and run.facts == comparable(facts, work, run):
                if not (problem := why_not_intact(self._project, run, self.hashes)):
                    return run, HIT if run.isolated else HIT_UNISOLATED
                damage = damage or problem
        last = self._load(work.node_id, records.latest_id(self._project, work.node_id))
        if damage or last is None:
            return None, damage or "it has not run before"
        return None, differences(last, comparable(facts, work, last)) or why_not_used(last)

    def _load(self, node_id: str, run_id: str) -> Run | None:
        """Read a run's record. The last one read is kept, if it has ended and so cannot change."""
        if not run_id:
            return None
        run = self._last_read
        if not (run and run.ended and (run.node_id, run.id) == (node_id, run_id)):
            self._last_read = None
            with suppress(UserError):  # A damaged record is only a miss.
                self._last_read = records.load_run(self._project, node_id, run_id)
        return self._last_read

    def _content(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._content(item) for item in value]
        if isinstance(value, TableInput):
            return [self.tables.key(value), value.file and self._content(value.file), value.chosen]
        if isinstance(value, FileInput):
            contents = {rest: self.hashes.of(path)[0] for rest, path in value.members.items()}
            # The run's id is left out, so that a step that is run again with the same result
            # changes nothing.
            return [records.in_run(value.id, ""), contents]
        return value


def key_of(facts: Facts) -> str:
    # A fact that was added later leaves the keys of earlier runs as they were.
    return digest(facts.model_dump(exclude_defaults=True, exclude={"empty_folders"}))


def comparable(facts: Facts, work: Work, run: Run) -> Facts:
    """Return the facts in a form that can be compared with those of `run`.

    Version 0.1 did not record empty folders, so they are ignored if they are older than the run.
    """
    if run.facts.empty_folders or not facts.empty_folders:
        return facts
    files = (file for value in work.parameters.values.values() for file in files_in(value))
    with suppress(OSError):
        if all(each.stat().st_ctime < run.submitted for f in files for each in f.empty.values()):
            return facts.model_copy(update={"empty_folders": {}})
    return facts


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def files_in(value: Any) -> Iterator[FileInput]:
    for item in _items(value):
        file = item.file if isinstance(item, TableInput) else item
        if isinstance(file, FileInput):
            yield file


def differences(run: Run, now: Facts) -> str:
    """One line on what changed since a run; empty if nothing did. It quotes no value."""
    then = run.facts
    inputs = [*_changed(then.inputs, now.inputs), *_changed(then.empty_folders, now.empty_folders)]
    found = [
        *(f"script file `{name}` changed" for name in _changed(then.code, now.code)),
        *(f"input `{name}` changed" for name in dict.fromkeys(inputs)),
    ]
    if found and run.node_type == "agent":
        found = ["the command changed"]
    if then.environment != now.environment:
        kind = now.environment.partition(":")[0]
        if not then.environment.startswith(kind):
            found.append(f"it last ran in another template, `{run.template_id}`")
        else:
            packages = kind == "packages"
            found.append("the environment's packages changed" if packages else "the image changed")
    if then.settings != now.settings:
        found.append("the template's setup or the spec's variables changed")
    for name in () if found else _changed(then.readings, now.readings):
        found.append(f"the table reader, or the corrections saved for `{name}`, changed")
    if then.starter != now.starter and not found:
        found.append("the way the script is started changed")
    return ", ".join(found[:3]) + (f", and {len(found) - 3} more" if len(found) > 3 else "")


def why_not_used(run: Run) -> str:
    """Explain why a run with identical facts cannot be reused."""
    if run.status == "success":
        return f"the last run cannot be used: {run.not_cacheable or 'it has only just ended'}"
    words = {"failed": "failed", "cancelled": "was stopped"}
    return f"the last run {words.get(run.status, 'has not ended')}"


def _changed(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in {**now, **then} if then.get(name) != now.get(name)]
