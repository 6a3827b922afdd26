"""What a call did, as its tool reports it. Higher layers read this, never the JSON result."""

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
    """The status of the call itself. A call that looks at a failed run is `done`."""
    subject: Reference | None = None
    """The script, node, workflow, dataset, report or file that it made, changed, ran or read."""
    runs: list[RunId] = []
    """The subject's run; for a workflow, those of its last steps."""
    outputs: list[Output] | None = None
    """The outputs, or None unless the run or the workflow succeeded."""
    values: dict[str, Any] = {}
    """What a node's run glued, if it succeeded."""
    request_param: dict[str, Any] | None = None
    """What a node was given, with its references unresolved."""
    in_progress: bool = False
    """Whether it looked at unfinished work, so that looking again does not count as a loop."""
    log: str = ""
    error: str = ""
    hint: str = ""
    warnings: list[str] = []
    notes: list[str] = []
    """Short notes for the call's summary line, such as "cached"."""
    links: dict[str, str] = {}
    """Links for the summary line, as paths by their labels."""

    @property
    def ok(self) -> bool:
        return self.status not in ("failed", "error", "cancelled")

    @property
    def left_going(self) -> bool:
        return self.status in ("queued", "running", "timeout")

    @property
    def run_id(self) -> str:
        """The id of the subject's run, if the subject is a node that has one."""
        return self.runs[0].run if self.runs and self.id_of("analysis_node") else ""

    @property
    def script_id(self) -> str:
        """The script that is the subject, or that the subject is a file of."""
        within = re.match(r"analysis/scripts/([^/]+)/.", self.id_of("file"))
        return within[1] if within else self.id_of("script")

    def id_of(self, kind: str) -> str:
        """Return the subject's id if it is of this kind, and else ""."""
        return self.subject.id if self.subject and self.subject.kind == kind else ""
