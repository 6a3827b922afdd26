"""The scripts and nodes that quick questions left behind, and that nothing uses."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.history import keep_in_history
from jupyter_agent.project.nodes import COMMAND_FILE, nodes
from jupyter_agent.project.scripts import read_files, scripts
from jupyter_agent.project.scripts_content import notebook_source
from jupyter_agent.runs import records
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.retention import folder_size, is_own
from jupyter_agent.runs.runtimes.control import remove_folder

QUICK = "analyze"  # the `creation_source` of a quick question's node

_USERS = (
    "recordings/*.json",
    "reports/*/report.json",
    "reports/*/*.md",
    "workflows/*/workflow.json",
    "datasets/*/dataset.json",
)
_NAMED = re.compile(r"(?:\bnodes/|\bscripts/|@analysis_node:|@script:)([\w-]+)")
_TAKES_BARE_IDS = re.compile(r"(?:%agent_run|%%script|jupyter-agent) .*")


@dataclass(frozen=True)
class Unused:
    node_id: str
    script_id: str  # empty if the script stays, because something else uses it
    size: int

    def __str__(self) -> str:
        script = f" and @script:{self.script_id}" if self.script_id else ""
        return f"@analysis_node:{self.node_id}{script}"

    def remove(self, project: ProjectFolder) -> None:
        """Remove the node and script. The script goes to the history, as it may have edits."""
        run_ids = records.run_ids(project, self.node_id)
        _remove(project, nodes(project).path(self.node_id))
        for run_id in run_ids:
            _remove(project, records.control_folder(project, run_id))
        if self.script_id in scripts(project):
            for name, content in read_files(project, self.script_id).items():
                keep_in_history(project, f"{self.script_id}/{name}", content)
            _remove(project, scripts(project).path(self.script_id))


def find_unused(project: ProjectFolder, among: Collection[str] = ()) -> list[Unused]:
    """Find the unused nodes in `among`, or in the whole project if that is empty.

    If a name in use could be a script's or a node's, both are kept.
    """
    catalog = nodes(project)
    for node_id in among:
        catalog.require(node_id)
    every = {node_id: catalog.get(node_id) for node_id in catalog.ids()}
    quick = {node_id for node_id, node in every.items() if node.creation_source == QUICK}
    quick &= set(among or quick)
    if not quick:
        return []
    named = {run.node_id for run in list_runs(project, limit=None, active=True)}
    for path in (each for pattern in _USERS for each in project.analysis.glob(pattern)):
        named.update(_names_in(path))
    for file_id in project.files.matching("*.ipynb"):
        named.update(_names_in(project.files.locate(file_id)))

    # What a node that stays takes as input stays too, and so on upstream.
    kept: set[str] = set()
    while more := {
        node_id
        for node_id, node in every.items()
        if node_id not in kept and (node_id not in quick or named & {node_id, node.script_id})
    }:
        kept |= more
        for node_id in more:
            named.update(_taken_by(project, node_id, every[node_id].request_param))
    scripts_kept = {every[node_id].script_id for node_id in kept}
    found = []
    for node_id in sorted(quick - kept):
        script_id, folder = every[node_id].script_id, catalog.folder / node_id
        goes = script_id not in scripts_kept and script_id in scripts(project)
        if is_own(project, folder):
            found.append(Unused(node_id, script_id if goes else "", folder_size(folder)))
    return found


def _taken_by(project: ProjectFolder, node_id: str, request: Any) -> Iterator[str]:
    for text in _strings(request):
        yield from _NAMED.findall(text)
    if (command := records.node_folder(project, node_id) / COMMAND_FILE).is_file():
        yield from _names_in(command)
    # A variable's value is in no manifest, but its runs know what they took.
    for run_id in records.run_ids(project, node_id):
        if run := records.load_run(project, node_id, run_id):
            made_by = (records.producer(each.file_id) for each in run.input_files)
            yield from (each[0] for each in made_by if each)


def _names_in(path: Path) -> Iterator[str]:
    content = path.read_bytes()
    if path.suffix == ".ipynb":  # Only the cells count, since their outputs link to every run.
        texts = [notebook_source(content) or content.decode(errors="replace")]
        yield from re.findall(r"[\w-]+", " ".join(_TAKES_BARE_IDS.findall(texts[0])))
    elif path.suffix == ".json":
        try:
            texts = list(_strings(json.loads(content)))
        except ValueError:
            raise UserError(
                f"{path} is not valid JSON, so what it uses is not known.",
                hint="Mend it or remove it.",
            ) from None
        yield from texts
    else:
        texts = [unquote(content.decode(errors="replace"))]
    for text in texts:
        yield from _NAMED.findall(text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _remove(project: ProjectFolder, folder: Path) -> None:
    """Remove a folder. It is renamed first, so that a partly removed one never looks complete."""
    if folder.exists() and is_own(project, folder):
        remove_folder(folder.rename(storage.draft_in(folder.parent)))
