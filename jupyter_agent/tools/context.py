"""What a call knows besides its arguments. None of it comes from the model."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.guard.plan import Plan
from jupyter_agent.guard.policy import Caller, RecordedCall
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.guard.requests import Person
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.settings import Grant, Mode
from jupyter_agent.runs import records
from jupyter_agent.tools.calls import Call, Outcome, Progress, Result
from jupyter_agent.tools.screen import Screen, ScreenCell, SeenCells

if TYPE_CHECKING:
    from jupyter_agent.runs.cache import Cache
    from jupyter_agent.runs.work import Work

WayIn = Literal["model", "replay", "magic", "cli", "python", "http", "mcp"]


class Notebook(Protocol):
    """The kernel's side of a call."""

    @property
    def variables(self) -> Mapping[str, Any]:
        """The user's own variables."""

    def screen(self, detailed: Sequence[str] = ()) -> Screen:
        """Return the notebook's cells. Only those in `detailed` are sure to have full outputs."""

    def recent_cells(self) -> list[str]:
        """Return the source of the last few cells that ran, oldest first.

        A batch gives the same list as a live notebook.
        """

    def last_error(self) -> BaseException | None:
        """Return the exception of the last cell that failed."""

    def run_python(self, code: str) -> Result:
        """Run code in the namespace, and return its output, figures and changed variables."""

    def edit_cell(self, cell: ScreenCell, code: str, run: bool) -> None:
        """Replace a cell's source, unless it has changed since it was read.

        With `run`, the cell runs when the turn ends.
        """

    def propose(self, cell_name: str, code: str) -> None:
        """Show the person new code for a cell that cannot be edited here."""

    def insert_cell(self, code: str, cell_type: str, after: str, run: bool) -> str:
        """Add a cell, and return its id, or "" if the frontend does not report one."""


class Observer:
    """Receives redacted events about calls, for display. This base class ignores them."""

    def started(self, call: Call, plan: Plan) -> None:
        """Handle a call that was allowed and is starting."""

    def progressed(self, call: Call, progress: Progress) -> None:
        """Handle an update on a running call. It may be called many times a second."""

    def finished(self, outcome: Outcome) -> None:
        """Handle the end of a call, even one that never started."""


class Delegate(Protocol):
    def __call__(self, ctx: "Context", agent_type: str, task: str) -> str:
        """Run a sub-agent, and return its final text."""


class OwnRuns(dict[str, str]):
    """The id of each node's last run from this kernel, kept while its project is open."""


@dataclass
class Permissions:
    """What a person has decided for one conversation."""

    conversation_id: str = field(default_factory=lambda: secrets.token_hex(8))
    mode: Mode | None = None
    grants: set[Grant] = field(default_factory=set)


@dataclass(frozen=True)
class Context:
    project: ProjectFolder
    way_in: WayIn
    # A person typed or clicked the call, or their client confirmed it: it needs no approval.
    confirmed: bool = False
    permissions: Permissions | None = None  # None outside a conversation
    # These are the ids of this conversation's scripts, by name. Using a name again replaces that
    # script.
    own_scripts: dict[str, str] = field(default_factory=dict)
    person: Person | None = None
    notebook: Notebook | None = None
    observer: Observer = field(default_factory=Observer)
    delegate: Delegate | None = None
    allowlist: frozenset[str] | None = None  # the only tools that a sub-agent may call
    user: str = ""  # who is calling, where that is not the process's own user
    # How long a call waits for its run: its `timeout_seconds`, to the end, or not at all.
    wait: Literal["timeout", "end", "no"] = "timeout"
    force: bool = False  # runs ignore the cache
    # This is set in a replay, unless the call's code was edited.
    recorded: RecordedCall | None = None
    call: Call | None = None  # set by the dispatcher
    # This is called once a call is allowed, just before it submits runs. It may raise to stop the
    # call.
    before_runs: Callable[["Context", Iterable["Work"], "Cache"], object] = lambda *_: None

    @property
    def mode(self) -> Mode:
        return (self.permissions and self.permissions.mode) or self.project.settings.mode

    @property
    def conversation_id(self) -> str:
        return self.permissions.conversation_id if self.permissions else ""

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.project.settings, self._variables)

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.project.settings, self._variables)

    @property
    def own_runs(self) -> dict[str, str]:
        """The id of the last run that this notebook made of each node.

        A batch or another notebook may run the same nodes meanwhile, on other data.
        """
        return self.project.instance(OwnRuns) if self.notebook or self.permissions else {}

    def latest_run_id(self, node_id: str, *, or_newer: bool = False) -> str:
        """Return this notebook's own run of a node if it made one, and else the node's latest.

        With `or_newer`, an own run that did not succeed, or is gone, yields to the latest: the
        node may have been mended elsewhere.
        """
        own = self.own_runs.get(node_id)
        if own and or_newer:
            run = records.load_run(self.project, node_id, own)
            own = own if run and run.status == "success" else None
        return own or records.latest_id(self.project, node_id)

    def with_own_runs(self, text: str) -> str:
        """Rewrite the paths of nodes' outputs in a text so that they name this notebook's runs."""

        def own(match: re.Match[str]) -> str:
            node_id, run_id = match[1], not match[2] and self.own_runs.get(match[1])
            is_other = run_id and run_id != records.latest_id(self.project, node_id)
            return f"nodes/{node_id}/runs/{run_id}/" if is_other else match[0]

        return records.OUTPUT_PATH.sub(own, text)

    def following_latest(self, file_id: str) -> str:
        """If a file is an output of a node's latest run, return the id that follows later runs."""
        return records.following_latest(file_id, self.latest_run_id)

    @property
    def seen_cells(self) -> dict[str, str]:
        """The source of each cell as the model last saw it in full, by id.

        A sub-agent gets a throwaway dict, since the main agent has not seen what it reads.
        """
        return (
            self.project.instance(SeenCells)[self.conversation_id] if self.allowlist is None else {}
        )

    @property
    def _variables(self) -> Mapping[str, Any]:
        return self.notebook.variables if self.notebook else {}

    def caller(self, tool: str) -> Caller:
        settings = self.project.settings
        grants = frozenset(settings.allow).union(
            self.permissions.grants if self.permissions else ()
        )
        return Caller(settings.role, self.mode, settings.tools.get(tool), grants, self.confirmed)

    def report(self, progress: Progress) -> None:
        """Send redacted progress to the observer."""
        if self.call and type(self.observer) is not Observer:
            self.observer.progressed(self.call, Progress(**self.redactor.value(vars(progress))))

    def variable(self, name: str) -> Any:
        if self.notebook is None:
            raise UserError(f"The variable `{name}` is in a notebook, and there is none here.")
        variables = self.notebook.variables
        if name not in variables:
            raise UserError(
                f"The notebook has no variable `{name}`.", hint=suggest(name, variables)
            )
        return variables[name]

    def file_id(self, value: str) -> str:
        """Return the id or path in `a.csv`, `@file:a.csv`, `@file:$name` or `@var:name`."""
        return self.with_own_runs(self._named_by(value))

    def _named_by(self, value: str) -> str:
        reference = parse_reference(value)
        if reference is None:
            return value
        if reference.variable:
            path = self.variable(reference.variable)
            if not isinstance(path, str | os.PathLike):
                raise UserError(
                    f"`{reference.variable}` holds a {type(path).__name__}, not a path.",
                    hint="Look at it with inspect_variable, or pass it to a script's input.",
                )
            return os.fsdecode(self.project.files.from_variable(path))
        if reference.kind != "file":
            raise UserError(f"`{value}` is not a file.")
        return reference.id

    def readable(self, value: str) -> Path:
        """Return the real path of a file or folder that tools may read, from any form of id."""
        file_id, reference = self.file_id(value), parse_reference(value)
        try:
            return self.project.files.readable(file_id)
        except UserError as error:
            # The variable's value may be data, so the error must not quote it.
            if reference and reference.variable:
                wording = f"`{reference.variable}` does not hold the path of a readable file."
                raise type(error)(str(error), discreet=wording) from error
            raise

    def admit(self, value: str) -> None:
        """Let tools read a file outside the project. Use it only for what a person typed."""
        self.project.files.admit(self.file_id(value))
