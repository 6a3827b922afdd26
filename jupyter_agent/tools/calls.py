"""A call, the stages that a tool hands back, and what came of it."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan

if TYPE_CHECKING:
    from jupyter_agent.tools.context import Context

Result = dict[str, Any]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Mapping[str, Any]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    # For what a person types and no tool's arguments can say, such as a `%%script` cell. It plans
    # the call in place of the tool, under whose name the call is still decided and audited.
    planner: Callable[["Context"], "Action"] | None = None


@dataclass(frozen=True)
class Waiting:
    """Work that has started. The dispatcher waits for it, so that several can go on at once."""

    poll: Callable[[], Result | None]  # quick; None until there is a result
    stop: Callable[[], None]  # on an interrupt
    # The ids and folders that it works on. A later call that mentions one waits for this.
    subjects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Action:
    """What a tool returns when it plans its own call. Making one must change nothing.

    `perform` is called once the plan is allowed. It uses the code that is in the plan and never
    reads it again, so what was approved is what runs.
    """

    plan: Plan
    perform: Callable[[], Result | Waiting]


@dataclass(frozen=True)
class Progress:
    """News of a call that is still going."""

    status: str  # as in queued, running
    message: str = ""  # such as a pull's progress, or why a job is pending
    log: str = ""  # the end of the log so far
    analysis_node_id: str = ""
    run_id: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)  # such as a workflow's steps


@dataclass(frozen=True)
class Outcome:
    """A finished call, with credentials removed."""

    call: Call
    plan: Plan | None  # None if it failed before there was one
    result: Result  # within the size limits: for programs
    whole: Result  # not cut: for displays
    shared: Result  # past the outbound checkpoint: for a model
    error: UserError | None = None
    seconds: float = 0
    stop: Callable[[], None] | None = None  # stops a run that the call left going

    @property
    def ok(self) -> bool:
        """False for an error, and for a run that ended without success."""
        result = self.result
        # To look at such a run, or to stop one, is no failure.
        tells = self.call.tool == "stop_analysis_node" or (self.plan and self.plan.only_reads)
        unsuccessful = result.get("status") in ("failed", "cancelled") and not tells
        return "error" not in result and not unsuccessful

    def checked(self) -> Result:
        """The whole result, for a caller that is a person: an error is raised."""
        if self.error:
            raise self.error
        return self.whole
