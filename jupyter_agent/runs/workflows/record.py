"""last-run.json: which nodes a workflow had when it was last run, and how each of them went."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.locks import is_locked
from jupyter_agent.project.workflows import workflows
from jupyter_agent.runs import records
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.workflows import drivers

State = Literal["waiting", "queued", "running", "ran", "cached", "failed", "skipped"]
ENDINGS: tuple[State, ...] = ("ran", "cached", "failed", "skipped")
RECORD_FILE = "last-run.json"
_Name = Annotated[str, Field(pattern=r"^([^./][^/]*)?$")]


class NodeState(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    id: _Name
    state: State = "waiting"
    run_id: _Name = ""
    # Why it failed without a run, or is not getting on; and the same without quoting any data.
    note: str = ""
    discreet_note: str = ""

    @property
    def succeeded(self) -> bool:
        return self.state in ("ran", "cached")


class WorkflowRun(storage.Stored):
    driver: _Name
    # `lost` means that the driver was killed. It is worked out on reading, and never stored.
    status: Literal["running", "success", "failed", "cancelled", "lost"] = "running"
    definition: str  # a hash of the workflow as it was
    last_steps: list[str]
    request_param: dict[str, Any] = Field(default_factory=dict)
    started: float
    # When the first attempt began, if this run resumes attempts that did not succeed.
    first_started: float
    finished: float | None = None
    steps: dict[str, list[NodeState]]

    def counts(self) -> dict[str, int]:
        found = Counter(node.state for nodes in self.steps.values() for node in nodes)
        return {state: found[state] for state in ENDINGS}

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"


def save(project: ProjectFolder, workflow_id: str, run: WorkflowRun, *, first: bool) -> None:
    """The file is that of the run that was started last, unless its driver was killed.

    Or whoever follows that run would be shown the ending and outputs of another.
    """
    with project.db.transaction():
        shown = None if first else _load(project, workflow_id)
        if shown and shown.driver != run.driver:
            held = is_locked(drivers.lock_path(project, workflow_id, shown.driver))
            if held or shown.status != "running":
                return
        storage.write_atomic(_path(project, workflow_id), run.to_json(), durable=False)


def last_run(project: ProjectFolder, workflow_id: str) -> WorkflowRun | None:
    """The run that is going on, or ended last. None if there has been none in this folder."""
    record = _load(project, workflow_id)
    if record is None or record.status != "running":
        return record
    if is_locked(drivers.lock_path(project, workflow_id, record.driver)):
        return record
    again = _load(project, workflow_id)  # a driver writes its ending, and only then lets go
    if again != record or drivers.living(project, workflow_id):
        return again
    record.status = "lost"
    return record


def last_runs(project: ProjectFolder, workflow_id: str, *, outputs_only: bool = False) -> list[Run]:
    """The run that each node had in the workflow's last run, step by step. Nothing is started.

    `outputs_only` leaves the successful runs of the last steps, whose outputs are the workflow's.
    """
    record = last_run(project, workflow_id)
    if record is None:
        return []
    steps = record.last_steps if outputs_only else record.steps
    nodes = (node for step in steps for node in record.steps.get(step, ()))
    wanted = (node for node in nodes if node.succeeded or not outputs_only)
    return [run for node in wanted if (run := run_of(project, node))]


def run_of(project: ProjectFolder, node: NodeState) -> Run | None:
    return records.load_run(project, node.id, node.run_id) if node.run_id else None


def _load(project: ProjectFolder, workflow_id: str) -> WorkflowRun | None:
    path = _path(project, workflow_id)
    # If it is missing or damaged, the next run rebuilds it from the cache.
    with suppress(UserError):
        return storage.load(path, WorkflowRun)
    return None


def _path(project: ProjectFolder, workflow_id: str) -> Path:
    return project.files.inside(workflows(project).path(workflow_id) / RECORD_FILE)
