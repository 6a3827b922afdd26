"""What a call did, as its tool tells it. The layers above read this, and never a result's keys."""

import re
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from jupyter_agent.project.references import Reference

Status = Literal[
    "done", "success", "not_run", "queued", "running", "timeout", "failed", "error", "cancelled"
]


class RunId(NamedTuple):
    node: str
    run: str


class Output(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    file_id: str
    path: str
    name: str
    role: str = ""
    size: int = 0
    analysis_node_id: str = ""  # in a workflow, the node that made it


class Effects(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    status: Status = "done"
    """Of the call itself: to look at a run that failed is `done`."""
    subject: Reference | None = None
    """The script, node, workflow, dataset, report or file that it made, changed, ran or read."""
    runs: list[RunId] = []
    """The subject's run; for a workflow, those of its last steps."""
    outputs: list[Output] | None = None
    """None unless the run or the workflow succeeded."""
    values: dict[str, Any] = {}
    """What a node's run glued, if it succeeded."""
    request_param: dict[str, Any] | None = None
    """What a node was given, with its references unresolved."""
    in_progress: bool = False
    """Whether it looked at work that is still going, so that to look again is no mere repeat."""
    log: str = ""
    error: str = ""
    hint: str = ""
    warnings: list[str] = []
    notes: list[str] = []
    """A few words each for the call's line, as in "cached"."""
    links: dict[str, str] = {}
    """Paths by their words, for the same line."""

    @property
    def ok(self) -> bool:
        return self.status not in ("failed", "error", "cancelled")

    @property
    def left_going(self) -> bool:
        return self.status in ("queued", "running", "timeout")

    @property
    def run_id(self) -> str:
        """That of a node's run, if the subject is a node that has one."""
        return self.runs[0].run if self.runs and self.id_of("analysis_node") else ""

    @property
    def script_id(self) -> str:
        """The script that is the subject, or that the subject is a file of."""
        within = re.match(r"analysis/scripts/([^/]+)/.", self.id_of("file"))
        return within[1] if within else self.id_of("script")

    def id_of(self, kind: str) -> str:
        """The subject's id if it is of this kind, and else empty."""
        return self.subject.id if self.subject and self.subject.kind == kind else ""
