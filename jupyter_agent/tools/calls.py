"""The types of a call, of what a tool returns, and of the call's outcome."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.references import Kind, Reference
from jupyter_agent.tools.declaration import Declaration, View
from jupyter_agent.tools.effects import Effects

Result = dict[str, Any]
UNREADABLE = "INVALID_JSON"  # The one argument of a call whose arguments were no JSON object.


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Mapping[str, Any]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    # The dispatcher fills these in from the tool's declaration, for whoever shows the call.
    label: str = ""
    view: View = ""


@dataclass(frozen=True)
class Done:
    """A tool's finished work: a JSON result for models and programs, and its effects.

    A tool that has no effects to report may return the JSON alone.
    """

    result: Result
    effects: Effects = field(default_factory=Effects)
    # These are the package locks that the call resolved, by file id. The plan was made before they
    # existed.
    locks: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def on(cls, kind: Kind, subject_id: str, result: Result, **effects: Any) -> Self:
        return cls(result, Effects(subject=Reference(kind, subject_id), **effects))

    def adding(self, fields: Result, **effects: Any) -> "Done":
        return Done(self.result | fields, self.effects.model_copy(update=effects), self.locks)


@dataclass(frozen=True)
class Waiting:
    """Work that has started. The dispatcher waits for it, so that several can go on at once."""

    poll: Callable[[], Done | None]  # This must be quick. It returns None until there is a result.
    stop: Callable[[], None]  # This is called on an interrupt.
    # The ids and folders that it works on. A later call that mentions one waits for this.
    subjects: tuple[str, ...] = ()
    locks: Mapping[str, bytes] = field(default_factory=dict)  # See `Done.locks`.


@dataclass(frozen=True)
class Action:
    """What a tool returns when it plans its own call. Making one must change nothing.

    `perform` is called once the plan is allowed. It uses the code that is in the plan and never
    reads it again, so what was approved is what runs.
    """

    plan: Plan
    perform: Callable[[], Result | Done | Waiting]
    # This replaces `perform` if the person also wants the changed cell to run.
    and_run: Callable[[], Done] | None = None


@dataclass(frozen=True)
class Progress:
    """An update on a call that is still running."""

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
    tool: Declaration | None  # None if there is no such tool
    plan: Plan | None  # None if it failed before there was one
    effects: Effects
    evidence: str  # the text in which an answer's numbers are looked up
    result: Result  # This is cut to the size limits, for programs.
    whole: Result  # This is not cut, and is for displays.
    shared: Result  # This has passed the outbound checkpoint, and is for a model.
    error: UserError | None = None
    seconds: float = 0
    stop: Callable[[], None] | None = None  # stops a run that the call left going

    @property
    def ok(self) -> bool:
        """Whether the call succeeded. An error, or a run or command that failed, is not ok."""
        return self.effects.ok

    def checked(self) -> Result:
        """Return the uncut result, or raise the call's error."""
        if self.error:
            raise self.error
        return self.whole
