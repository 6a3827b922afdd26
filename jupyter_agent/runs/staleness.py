"""Whether a node's result still holds, told without running anything or writing any file."""

import dataclasses
import json
import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar, cast

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import Node, nodes, read_command
from jupyter_agent.project.references import find_references
from jupyter_agent.project.scripts import read_script
from jupyter_agent.runs import records
from jupyter_agent.runs.cache import Cache, comparable, differences
from jupyter_agent.runs.finishing import INPUT_CHANGED
from jupyter_agent.runs.input_files import find_input
from jupyter_agent.runs.outputs import why_not_intact
from jupyter_agent.runs.parameters import Parameters, Resolver
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.records import Run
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


class Staleness:
    """For one look at a project: what its nodes share is read and hashed once."""

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self.cache = Cache(project)
        self._resolver = Onlooker(project)
        self._shared: dict[Hashable, Any] = {}

    def reason(self, run: Run) -> str:
        """What has changed since this run of a node; empty if nothing has.

        It looks at this node alone: `records.producer` of each input file leads upstream.
        """
        try:
            changes = self._changes(run) or why_not_intact(self._project, run, self.cache.hashes)
        except (UserError, OSError) as error:
            return f"it cannot be run as it is: {clause(error)}"
        return changes or (INPUT_CHANGED if run.not_cacheable == INPUT_CHANGED else "")

    def _changes(self, run: Run) -> str:
        project = self._project
        node = self._as_run(nodes(project).get(run.node_id), run)
        script = None
        if node.type != "agent":
            script = self._once(node.script_id, lambda: read_script(project, node.script_id))
        where = (script.script.template_id if script else node.template_id, node.spec_id)
        target = self._once(where, lambda: choose(project, *where))
        self._once(("identity", where), lambda: self.cache.identity(target))
        if node.request_param == run.request_param and (gone := self._gone(run)):
            return gone
        values: dict[str, Any] = {}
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
            values |= found.values
        command = b"" if script else read_command(project, run.node_id)
        work = Work(run.node_id, node, target, run.isolated, script, command)
        work = dataclasses.replace(work, parameters=Parameters(values))
        facts = comparable(self.cache.facts(work), work, run)
        unseen = {name: each for name, each in run.facts.empty_folders.items() if name in assumed}
        known = {"inputs": facts.inputs | assumed, "readings": facts.readings | readings}
        known["empty_folders"] = facts.empty_folders | unseen
        return differences(run, facts.model_copy(update=known))

    def _as_run(self, node: Node, run: Run) -> Node:
        """A replay passes a variable where the node has its first value, and saves nothing."""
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
        """A failure is kept too: an engine that is down would be asked again for each node."""
        if key not in self._shared:
            try:
                self._shared[key] = make()
            except UserError as error:
                self._shared[key] = error
        if isinstance(found := self._shared[key], UserError):
            raise found.with_traceback(None)
        return cast(T, found)

    def _gone(self, run: Run) -> str:
        """Resolving would find this too, but searches the project for a file to suggest."""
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
