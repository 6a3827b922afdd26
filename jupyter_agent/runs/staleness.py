"""Whether a node's result still holds, told without running anything or writing any file."""

import json
import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import Node, nodes, read_command
from jupyter_agent.project.references import find_references
from jupyter_agent.project.scripts import Snapshot, read_script
from jupyter_agent.runs import records
from jupyter_agent.runs.cache import Cache, comparable, differences, files_in
from jupyter_agent.runs.finishing import INPUT_CHANGED
from jupyter_agent.runs.hashes import digest, stamp
from jupyter_agent.runs.input_files import find_input, is_prefix
from jupyter_agent.runs.outputs import why_not_intact
from jupyter_agent.runs.parameters import Parameters, Resolver
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.table_inputs import READER_VERSION
from jupyter_agent.runs.templates import choose
from jupyter_agent.runs.work import Work

T = TypeVar("T")


class InNotebook(Exception):
    """The value was a notebook's variable, which no later reader can see, or a query."""


class Onlooker(Resolver):
    """Resolves what can be seen without a notebook, and without asking a database."""

    def __init__(self, project: ProjectFolder) -> None:
        super().__init__(project, no_variable)

    def _query(self, given: Mapping[str, Any]) -> QueryInput:
        raise InNotebook


class Setup(NamedTuple):
    """What a node shares with others: its script, and where it runs."""

    script_id: str
    template_id: str
    spec_id: str


class Staleness:
    """Checks nodes for staleness. It caches what they share, so use a new one for each status."""

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self.cache = Cache(project)
        self._resolver = Onlooker(project)
        self._shared: dict[Hashable, Any] = {}

    def reason(self, run: Run) -> str:
        """What has changed since this run of a node; empty if nothing has.

        It looks at this node alone: `records.producer` of each input file leads upstream.
        """
        return self.examine(run)[0]

    def examine(self, run: Run) -> tuple[str, Setup | None]:
        """Return the reason, and the node's setup if the verdict rests on nothing but that setup,
        the node's own files, and the files that the run lists.
        """
        project, parameters = self._project, Parameters()
        try:
            node = self._as_run(nodes(project).get(run.node_id), run)
            setup = Setup(node.script_id, node.template_id, node.spec_id)
            self.fingerprint(setup)  # It comes first, so that a change meanwhile is noticed later.
            changes = self._changes(run, node, setup, parameters)
            changes = changes or why_not_intact(project, run, self.cache.hashes)
            has_secrets = bool(nodes(project).kept_apart(run.node_id))
        except (UserError, OSError) as error:
            return f"it cannot be run as it is: {clause(error)}", None
        files = (file for value in parameters.values.values() for file in files_in(value))
        # A file that appears beside a prefix's files, or beside a SAS file, may be part of it.
        are_plain = all(file.is_file and not is_prefix(project, file.id) for file in files)
        are_plain &= not any(each.file_id.lower().endswith(".sas7bdat") for each in run.input_files)
        reason = changes or (INPUT_CHANGED if run.not_cacheable == INPUT_CHANGED else "")
        return reason, setup if are_plain and not has_secrets else None

    def fingerprint(self, setup: Setup) -> str:
        """Return a digest of all that decides the verdict on every node with this setup."""
        return self._once(("fingerprint", setup), lambda: self._fingerprint(setup))

    def _fingerprint(self, setup: Setup) -> str:
        from jupyter_agent.tables.corrections import FILE_ID

        project, (script, target) = self._project, self._open(setup)
        work = Work("", Node(name="", type="agent"), target, True, script)
        shared = [project.root / FILE_ID, *sorted(project.analysis.glob("datasets/*/dataset.json"))]
        return digest(
            [
                self.cache.facts(work).model_dump(),
                script and script.script.to_json(),
                {str(path): digest(path.read_bytes()) for path in shared if path.exists()},
                [str(project.root), project.settings.data_roots],
                [READER_VERSION, stamp(__file__)],  # An upgrade may change the rules.
            ]
        )

    def _open(self, setup: Setup) -> tuple[Snapshot | None, Target]:
        project, script = self._project, None
        if setup.script_id:
            script = self._once(setup.script_id, lambda: read_script(project, setup.script_id))
        where = (script.script.template_id if script else setup.template_id, setup.spec_id)
        target = self._once(where, lambda: choose(project, *where))
        self._once(("identity", where), lambda: self.cache.identity(target))
        return script, target

    def _changes(self, run: Run, node: Node, setup: Setup, parameters: Parameters) -> str:
        """Return how the node's facts differ from the run's. This fills `parameters`."""
        project, (script, target) = self._project, self._open(setup)
        if node.request_param == run.request_param and (gone := self._gone(run)):
            return gone
        assumed: dict[str, str] = {}
        readings: dict[str, str] = {}
        for declared in script.schema.inputs if script else ():
            name = declared.name
            try:
                found = self._resolver.resolve([declared], node.request_param)
            except InNotebook:
                asked = node.request_param.get(name) == run.request_param.get(name)
                same = asked and self._same_files(run, name)
                assumed[name] = run.facts.inputs.get(name, "") if same else ""
                ids = [each.file_id for each in run.input_files if each.input == name]
                if ids and declared.type == "table":
                    readings[name] = self.cache.tables.reading(map(project.files.locate, ids))
                continue
            if found.errors:
                return str(found.errors[name]).replace("Input", "input", 1).removesuffix(".")
            parameters.values |= found.values
        command = b"" if script else read_command(project, run.node_id)
        work = Work(run.node_id, node, target, run.isolated, script, command, parameters)
        facts = comparable(self.cache.facts(work), work, run)
        unseen = {name: each for name, each in run.facts.empty_folders.items() if name in assumed}
        known = {"inputs": facts.inputs | assumed, "readings": facts.readings | readings}
        known["empty_folders"] = facts.empty_folders | unseen
        return differences(run, facts.model_copy(update=known))

    def _as_run(self, node: Node, run: Run) -> Node:
        """Return the node with the variables that a replay passed to this run but did not save."""
        if node.request_param == run.request_param:
            return node
        passed = {
            name: value
            for name, value in run.request_param.items()
            if any(each.variable for each in find_references(json.dumps(value)))
        }
        manifest = nodes(self._project).path(run.node_id) / "node.json"
        if manifest.stat().st_mtime > run.submitted:
            return node
        return node.model_copy(update={"request_param": node.request_param | passed})

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Cache a result or its `UserError`, so that a dead engine is not asked for every node."""
        if key not in self._shared:
            try:
                self._shared[key] = make()
            except UserError as error:
                self._shared[key] = error
        if isinstance(found := self._shared[key], UserError):
            raise found.with_traceback(None)
        return cast(T, found)

    def _gone(self, run: Run) -> str:
        """Report a missing input file, without the slow search for a name to suggest."""
        for file in run.input_files:
            raw = not records.producer(file.file_id)
            if raw and not os.path.lexists(self._project.files.locate(file.file_id)):
                return f"`{file.file_id}`, of input `{file.input}`, is gone"
        return ""

    def _same_files(self, run: Run, name: str) -> bool:
        try:
            return all(
                self.cache.hashes.of(find_input(self._project, latest, {}).path)[0] == file.sha256
                for file in run.input_files
                if file.input == name
                for latest in [records.in_run(file.file_id, "")]
            )
        except (UserError, OSError):
            return False


def clause(error: UserError | OSError) -> str:
    """An error as part of a reason, which quotes no data."""
    return str(error.wordings if isinstance(error, UserError) else error).rstrip(".")


def no_variable(name: str) -> Any:
    raise InNotebook
