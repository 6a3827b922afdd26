"""What a recording holds. It may come with a clone, so nothing in it is trusted."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from jupyter_agent.checks.format import Checks
from jupyter_agent.project.nodes import Node
from jupyter_agent.project.reports import Basis, Item, Written
from jupyter_agent.project.scripts import Script
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.storage import Stored

FOLDER = "analysis/recordings"

Id = Annotated[str, Field(pattern=r"^[^./\\\x00][^/\\\x00]{0,199}$")]
Content = list[str] | str
"""A file's lines, which read well in a diff; or only its SHA-256, if it is data or holds a key."""


class _Step(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ScriptWork(_Step):
    """A script as the steps after this one used it."""

    type: Literal["script"] = "script"
    id: Id
    written: bool
    """Whether the model wrote this version, rather than finding it."""
    script: Script
    files: dict[str, Content]
    original: str = ""
    """If the code named a folder of its machine: a digest of it as it was, and as git has it."""


class WorkflowWork(_Step):
    """A workflow as the steps after this one used it."""

    type: Literal["workflow"] = "workflow"
    id: Id
    written: bool
    definition: Content


class NodeWork(_Step):
    """A node as it ran, however many calls it took to get there."""

    type: Literal["node"] = "node"
    tool: str
    id: Id
    node: Node
    command: Content | None = None
    original: str = ""
    """As for a script."""
    run: bool = True
    operations: list[Operation]
    queries: dict[str, str] = Field(default_factory=dict)
    """A digest of each query's SQL and database, which the grant `recorded` counts as code."""


class FileWork(_Step):
    """A file outside any script, as the turn left it."""

    type: Literal["file"] = "file"
    id: str
    content: Content


class CallWork(_Step):
    """Any other call."""

    type: Literal["call"] = "call"
    tool: str
    arguments: dict[str, Any]
    operations: list[Operation] = Field(default_factory=list)
    code_hash: str = ""
    """Of code that is not among the arguments, such as that of a tool of the user's own."""
    queries: dict[str, str] = Field(default_factory=dict)
    """As for a node."""
    made: str = ""
    """The id of the dataset or report that it made."""
    compared: bool = True
    """False for a look at something whose state the recording has under `read`."""


class ReportWork(_Step):
    """The results of a report that the turn read. They may come from runs that it did not make."""

    type: Literal["report"] = "report"
    items: list[Item]
    results: list[str]
    """A digest for each item; empty for one that had no result."""


class Question(_Step):
    """What the person was asked. The steps after it already follow the answer."""

    type: Literal["question"] = "question"
    question: str
    answer: str


Work = Annotated[
    ScriptWork | WorkflowWork | NodeWork | FileWork | CallWork | ReportWork | Question,
    Field(discriminator="type"),
]


class Fixed(_Step):
    """A reference whose value the work cannot follow."""

    reference: str
    reason: str
    digest: str
    """Of the value that it had."""


class Use(_Step):
    """A run whose output the steps or the answer name. A replay puts its own in that place."""

    node: Id
    run: str = ""
    """The run's id as they name it, if they do."""
    turn: str = ""
    """The recording of the turn that ran it; empty for this turn."""
    number: int = Field(default=0, ge=0)
    """Which of that turn's runs of the node it was, from 1; or 0 for the node's latest."""


class Recording(Stored):
    format_version: int = 2

    prompt: list[str]
    after: str = ""
    """The recording of the earlier turn that this one follows from, if any."""
    error: str = ""
    """A digest of the notebook's last error, if the turn may be about that."""
    cells: list[str] | None = None
    """A digest of each cell that the model was shown, if the turn may be about those."""
    model: str
    scripted: bool = False
    """Whether the replies were scripted, and not a model's."""
    has_result: bool = True
    """False if the model only looked about and talked."""
    steps: list[Work]
    fixed: list[Fixed] = Field(default_factory=list)
    copied: dict[str, str] = Field(default_factory=dict)
    """By step and name, a digest of each earlier turn's value that the code writes out."""
    uses: list[Use] = Field(default_factory=list)
    read: dict[str, str] = Field(default_factory=dict)
    """By reference, a digest of the state of what the turn read and did not change."""
    failed: list[Id] = Field(default_factory=list)
    """The nodes that the turn tried and left failed, which the answer may speak of."""
    cuts: list[str] = Field(default_factory=list)
    """The warnings that a `range` did not fit its table. Any other stops a replay on new data."""
    results: str
    """A digest of what the steps gave, to tell whether the answer still holds."""
    answer: list[str]
    checked: list[str] = Field(default_factory=list)
    """The answer's numbers that a result held. If one of them no longer is, it is out of date."""
    written: Written | None = None
    """If the answer is a template: the step of each name, and what it showed."""
    rests_on: list[str] = Field(default_factory=list)
    """A digest of the results of each earlier turn that the template takes values from."""
    reports: dict[str, Basis] = Field(default_factory=dict)
    """By id, the results that each report's text was written for, if the turn wrote that."""

    checks: Checks | None = None
    """None in a recording from before there were checks."""

    @property
    def acts(self) -> bool:
        """Whether its steps write or run anything."""
        return any(
            step.operations if step.type == "call" else step.type not in ("report", "question")
            for step in self.steps
        )
