"""The summary of a cell that a magic passes to a batch, in an invisible output's metadata."""

import copy
import re
from collections.abc import Iterable, Iterator
from typing import Any

import nbformat
from nbformat import NotebookNode
from pydantic import Field

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import Stored, parse
from jupyter_agent.runs.records import Run, load_run
from jupyter_agent.tools.effects import RunId

# A batch sets this variable in its kernel, and only then do magics emit summaries. It is `accept`
# under --accept.
IN_BATCH = "JUPYTER_AGENT_IN_BATCH"
# A batch also sets this to a JSON object that maps each changed cell's code to its saved code.
AS_SAVED = "JUPYTER_AGENT_CELLS_AS_SAVED"
# A magic's first output has nothing under this key, and its last has the summary.
KEY = "jupyter_agent_summary"
# An invisible output has a warning of the notebook's own code under this key.
WARNING_KEY = "jupyter_agent_warning"
# This matches such warnings as printed, for the cells above the one that loads the magics.
_OWN_WARNING = re.compile(
    r"^(?:WARNING:(?:root:)?|\S*ipykernel_\d+\S*:\d+: (?:User|Table)Warning:)(.+)", re.MULTILINE
)


class Summary(Stored):
    question: str = ""
    """The prompt, with names and values in place of its references."""
    warnings: list[str] = Field(default_factory=list)
    usual: list[str] = Field(default_factory=list)
    """The reader's warnings that the recording had too."""
    edited: list[str] = Field(default_factory=list)
    """The code that a person edited after the turn was recorded, as in "script `means`"."""
    answer: str = ""
    """The answer as HTML, since only the kernel knows which of its parts are values."""
    reports: list[str] = Field(default_factory=list)
    """The HTML of each report that it wrote or showed."""
    files: list[str] = Field(default_factory=list)
    """The ids of the outputs to show after it."""
    printed: str = ""
    """What a script printed, if there is no answer to show in its place."""
    runs: list[RunId] = Field(default_factory=list)
    """The runs whose results the cell shows."""
    ran: list[RunId] = Field(default_factory=list)
    """The runs among those that the cell made, or found in the cache."""
    scripted: bool = False


def contents(cell: NotebookNode) -> Iterator[Summary | NotebookNode]:
    """Yield a cell's outputs, with a summary in place of all that each magic showed."""
    in_magic = False
    for output in cell.get("outputs", ()):
        told: Any = output.get("metadata", {}).get(KEY)
        if told:
            yield parse(told, Summary, "A cell's summary")
        elif told is None and not in_magic:
            yield output
        if told is not None:
            in_magic = not told


def runs_in(project: ProjectFolder, summaries: Iterable[Summary]) -> list[Run]:
    """Return the runs of these summaries, and those upstream of them."""
    from jupyter_agent.reports.lineage import with_upstream

    made = (load_run(project, *run) for each in summaries for run in each.runs)
    return with_upstream(project, filter(None, made))


def warnings_in(project: ProjectFolder, notebook: NotebookNode) -> tuple[list[str], list[str]]:
    """Return the warnings that need attention and the reader's usual ones, without repeats."""
    found: list[str] = []
    usual: list[str] = []
    shown = [each for cell in notebook.cells for each in contents(cell)]
    for each in shown:
        if isinstance(each, Summary):
            found += each.warnings
            usual += each.usual
        elif own := each.get("metadata", {}).get(WARNING_KEY):
            found.append(own)
        elif each.output_type == "stream":
            found += (match[1].strip() for match in _OWN_WARNING.finditer(each.text))
    summaries = [each for each in shown if isinstance(each, Summary)]
    found += _out_of_order(project, summaries)
    found += _left_over(project, notebook, summaries)
    # A turn repeats its report's warnings, with the report's name added.
    told = {*usual, *(f"{each.partition(' (in the report ')[0]}." for each in found)}
    return [each for each in dict.fromkeys(found) if each not in told], list(dict.fromkeys(usual))


def _out_of_order(project: ProjectFolder, summaries: list[Summary]) -> Iterator[str]:
    """Warn of each cell above the one that makes its input, as it got the last batch's data."""
    ran = {run for each in summaries for run in each.ran}
    for at, summary in enumerate(summaries):
        below = {node for each in summaries[at + 1 :] for node, _ in each.ran}
        for run in runs_in(project, [summary]):
            if run.node_id in below and (run.node_id, run.id) not in ran:
                yield (
                    f"A result comes from an earlier run of `{run.node_id}`, and not from this "
                    f"one. Move the cell that runs `{run.node_id}` above those that use its output."
                )


def _left_over(
    project: ProjectFolder, notebook: NotebookNode, summaries: list[Summary]
) -> Iterator[str]:
    """Warn of each result that depends on a variable of this notebook, and that no cell ran."""
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assigned = set(re.findall(r"(?m)^(\w+) *(?::.*)?=", code))
    # A workflow names only its last nodes, and the ids of all its nodes start with its own.
    ran = {node.partition(".")[0] for each in summaries for node, _ in each.ran}
    for run in runs_in(project, summaries):
        work = run.node_id.partition(".")[0]
        if work not in ran and (names := sorted(assigned & {name for _, name in run.variables})):
            yield (
                f"A result comes from an earlier run of `{work}`, with an earlier value of "
                f"`{names[0]}`. Add a cell that runs `{work}`."
            )


def as_saved(notebook: NotebookNode) -> str:
    """Return the text of the notebook's file, without the summaries."""
    saved, hidden = copy.deepcopy(notebook), {KEY, WARNING_KEY}
    for cell in saved.cells:
        if "outputs" in cell:
            cell.outputs = [e for e in cell.outputs if hidden.isdisjoint(e.get("metadata", {}))]
    return f"{nbformat.writes(saved)}\n"
