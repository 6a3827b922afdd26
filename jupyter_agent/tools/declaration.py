"""What a tool declares about itself. Higher layers act on this, never on a tool's name."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.settings import Operation

Function = Callable[..., Any]
# How a cell shows a call, beyond its line. A `nested` one holds the calls of a sub-agent.
View = Literal["", "table", "rows", "figures", "graph", "question", "nested", "terminal"]

# How a replay repeats a tool's calls.
Replay = Literal[
    "never",  # It changes memory, the mode or the notebook, or only a model has a use for it.
    "list",  # It lists things, and is compared only if the answer rests on nothing else.
    "look",  # It reads its subject's state, on which the answer then depends.
    "preview",  # It shows a file or a variable, and computes nothing.
    "call",  # It is made again, and its result is compared.
    "cells",  # It reads the notebook, so the answer depends on the cells.
    "question",  # Its answer is recorded, and not asked for again.
    "stop",  # It ends work, so the turn has not got that done.
    "script",  # It writes a script, which is recorded as the later steps used it.
    "workflow",  # It writes a workflow, which is recorded in the same way.
    "node",  # It saves or runs a node, which is recorded as it last worked.
    "run workflow",
    "file",  # It writes a file, which is written again only if it is missing.
    "make",  # It makes something, such as a dataset, which is made again only if missing.
    "report",  # It reads a report's results, on which the answer then depends.
]
SubAgent = Literal["explore", "review"]


@dataclass(frozen=True)
class Declaration:
    name: str
    function: Function
    needs: Plan  # Every call needs this much, and a call's own plan may need more.
    replay: Replay
    # A tool that usually only reads needs these for some calls.
    may_need: Collection[Operation] = ()
    label: str = ""  # This is shown for a call whose plan has no summary. Arguments go in braces.
    drafting: str = "Preparing a step…"  # shown while the model writes a call of it
    view: View = ""
    # An answer's numbers are looked up in these fields of the result.
    evidence: Collection[str] = ()
    structural: Collection[str] = ()  # the result's fields that hold no data
    file_argument: str = ""  # the argument that names a file to read
    # This maps each key of the plan's code to the argument that holds it.
    code: Mapping[str, str] = field(default_factory=dict)
    makes: str = ""  # the kind of thing that it makes, such as a dataset
    # It picks the part of a result that a replay compares.
    compare: Callable[[dict[str, Any]], Any] | None = None
    takes_values: bool = False  # The tool cannot resolve references, so a replay does that for it.
    # A small model is offered only these arguments. With none, it is not offered the tool.
    core: Collection[str] = ()
    core_omits: Collection[str] = ()  # A small model is not sent these fields of the result.
    subagents: Collection[SubAgent] = ()  # These sub-agents may call it.
    needs_notebook: bool = False
    destructive: bool = False
    builtin: bool = True
    internal: bool = False
