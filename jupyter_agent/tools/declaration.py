"""What a tool declares of itself. The layers above read this, and never its name."""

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
    "list",  # It finds the way about, and counts only where the answer rests on nothing more.
    "look",  # It reads its subject's state, on which the answer then depends.
    "preview",  # It shows a file or a variable, and computes nothing.
    "call",  # It is made again, and its result is compared.
    "cells",  # It reads the notebook, so the answer depends on the cells.
    "question",  # Its answer is recorded, and not asked for again.
    "stop",  # It ends work, so the turn has not got that done.
    "script",  # It writes a script, which is recorded as the later steps used it.
    "workflow",  # The same for a workflow.
    "node",  # It saves or runs a node, which is recorded as it last worked.
    "run workflow",
    "file",  # It writes a file, which is written again only if it is missing.
    "make",  # The same for its subject, such as a dataset.
    "report",  # It reads a report's results, on which the answer then depends.
]
SubAgent = Literal["explore", "review"]


@dataclass(frozen=True)
class Declaration:
    name: str
    function: Function
    needs: Plan  # what every call of it needs; a call's own plan may need more
    replay: Replay
    may_need: Collection[Operation] = ()  # what a tool that may only read needs for some calls
    label: str = ""  # its line where its plan has no summary, with arguments in braces
    drafting: str = "Preparing a step…"  # shown while the model writes a call of it
    view: View = ""
    evidence: Collection[str] = ()  # the result's fields that may bear out an answer's numbers
    structural: Collection[str] = ()  # the result's fields that hold no data
    file_argument: str = ""  # the argument that names a file to read
    code: Mapping[str, str] = field(default_factory=dict)  # by name in its plan, the argument
    makes: str = ""  # the kind of thing that it makes, such as a dataset
    # It picks the part of a result that a replay compares.
    compare: Callable[[dict[str, Any]], Any] | None = None
    takes_values: bool = False  # it knows no references, so a replay resolves them for it
    core: Collection[str] = ()  # the arguments that a small model is offered, if it is offered any
    subagents: Collection[SubAgent] = ()  # those that may call it
    needs_notebook: bool = False
    destructive: bool = False
    builtin: bool = True
    internal: bool = False
