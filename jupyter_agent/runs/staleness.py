"""Whether a node's result still holds, told without running anything or writing any file."""

import dataclasses
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes, read_command
from jupyter_agent.project.scripts import Snapshot, read_script
from jupyter_agent.runs import records
from jupyter_agent.runs.cache import Cache, differences
from jupyter_agent.runs.finishing import INPUT_CHANGED
from jupyter_agent.runs.input_files import find_input
from jupyter_agent.runs.outputs import why_not_intact
from jupyter_agent.runs.parameters import Parameters, Resolver
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.templates import choose
from jupyter_agent.runs.work import Work


class _InNotebook(Exception):
    """The value was a notebook's variable, which no later reader can see."""


class Staleness:
    """For one look at a project: what its nodes share is read and hashed once."""

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self.cache = Cache(project)
        self._resolver = Resolver(project, _no_variable)
        self._scripts: dict[str, Snapshot] = {}
        self._targets: dict[tuple[str, str], Target] = {}

    def reason(self, run: Run) -> str:
        """What has changed since this run of a node; empty if nothing has.

        It looks at this node alone: `records.producer` of each input file leads upstream.
        """
        try:
            changes = self._changes(run) or why_not_intact(self._project, run, self.cache.hashes)
        except (UserError, OSError) as error:
            return f"it cannot be run as it is: {error}"
        return changes or (INPUT_CHANGED if run.not_cacheable == INPUT_CHANGED else "")

    def _changes(self, run: Run) -> str:
        project = self._project
        node = nodes(project).get(run.node_id)
        script = None
        if node.type != "agent":
            if node.script_id not in self._scripts:
                self._scripts[node.script_id] = read_script(project, node.script_id)
            script = self._scripts[node.script_id]
        where = (script.script.template_id if script else node.template_id, node.spec_id)
        if where not in self._targets:
            self._targets[where] = choose(project, *where)
        values: dict[str, Any] = {}
        assumed: dict[str, str] = {}
        for declared in script.schema.inputs if script else ():
            name = declared.name
            try:
                found = self._resolver.resolve([declared], node.request_param)
            except _InNotebook:
                asked = node.request_param.get(name) == run.request_param.get(name)
                same = asked and self._same_files(run, name)
                assumed[name] = run.facts.inputs.get(name, "") if same else ""
                continue
            if found.errors:
                return found.errors[name].replace("Input", "input", 1).removesuffix(".")
            values |= found.values
        command = b"" if script else read_command(project, run.node_id)
        work = Work(run.node_id, node, self._targets[where], run.isolated, script, command)
        facts = self.cache.facts(dataclasses.replace(work, parameters=Parameters(values)))
        return differences(run, facts.model_copy(update={"inputs": facts.inputs | assumed}))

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


def _no_variable(name: str) -> Any:
    raise _InNotebook
