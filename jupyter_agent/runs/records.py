"""A run's folder, and run.json: all that is known of a run, kept beside its results."""

import os
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import NodeType
from jupyter_agent.project.references import variables_in

Status = Literal["queued", "running", "success", "failed", "cancelled"]

RECORD_FILE = "run.json"
LOG_FILE = "command.log"
RUN_ID = re.compile(r"\d{8}-\d{6}-\d{3}[0-9a-f]{9}")
# Where any text names a node's output: the node, and the run if it names one.
OUTPUT_PATH = re.compile(rf"\bnodes/([\w.-]+)/(?:runs/({RUN_ID.pattern})/)?(?=output\b)")
_OUTPUT_ID = re.compile(
    rf"analysis/nodes/(?P<node>[^/]+)/(?:runs/(?P<run>{RUN_ID.pattern})/)?output(?P<rest>/.*)?",
    re.DOTALL,
)


def _within(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError("it must be a path within output/")
    return path


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Facts(_Part):
    """Hashes of all that decides a run's result. Equal facts are a cache hit."""

    code: dict[str, str]  # by file
    inputs: dict[str, str]  # by name
    environment: str  # the image's digest, or a fingerprint of the packages
    settings: str  # the template's setup and mounts, and the spec's variables
    starter: str  # the files of ours that start the code
    # By each input that is a table's file: the reader's version, and any saved corrections.
    readings: dict[str, str] = Field(default_factory=dict)
    # By each input that has any: the names of the folders in it that hold no file.
    empty_folders: dict[str, str] = Field(default_factory=dict)


class InputFile(_Part):
    input: str
    file_id: str  # another run's output is named within that very run
    sha256: str
    size: int


class OutputFile(_Part):
    path: Annotated[str, AfterValidator(_within)]
    name: str
    role: str
    sha256: str
    size: int


class Run(storage.Stored):
    id: str
    node_id: str
    node_type: NodeType
    script_id: str = ""
    script_type: str = ""
    request_param: dict[str, Any] = Field(default_factory=dict)
    # The inputs whose text held a secret of the process that gave them, which no other may know.
    secret_inputs: list[str] = Field(default_factory=list)
    status: Status = "queued"

    facts: Facts
    input_files: list[InputFile] = Field(default_factory=list)
    cache_reason: str = ""  # why it ran
    not_cacheable: str = ""  # why its result is never used again, if it isn't
    # Each with a wording that quotes no data.
    warnings: list[tuple[str, str]] = Field(default_factory=list)

    template_id: str
    spec_id: str
    runtime: str  # For a run that went to a cluster, this is the executor's name.
    image: str = ""
    network: bool = False
    isolated: bool = True
    container_id: str = ""
    user: str
    notebook: str = ""  # that started it, from the project's root, if that is known
    supervised_by: str = ""  # server, caller or background
    submitted: float
    started: float | None = None
    finished: float | None = None
    held: str = ""  # Why the run is waiting, if it has not ended.

    exit_code: int | None = None
    cause: str = ""
    error: str = ""
    hint: str = ""
    exception_type: str = ""
    outputs: list[OutputFile] = Field(default_factory=list)
    output_validation_errors: list[str] = Field(default_factory=list)

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def variables(self) -> list[tuple[str, str]]:
        """Each input that took a variable of the notebook, with that variable's name."""
        return [
            (name, e) for name, value in self.request_param.items() for e in variables_in(value)
        ]

    @property
    def folder_id(self) -> str:
        return f"analysis/nodes/{self.node_id}/runs/{self.id}"

    def folder(self, project: ProjectFolder) -> Path:
        return project.root / self.folder_id

    def output_id(self, path: str) -> str:
        """The file id of a path within this run's output/."""
        return f"{self.folder_id}/output/{path}"

    def seconds(self) -> float | None:
        """How long it took, or has taken so far. None if it has not started."""
        return max((self.finished or time.time()) - self.started, 0) if self.started else None


def new_run_id(key: str) -> str:
    """Ids sort by time, and hold the start of the cache key so that a look-up reads few records."""
    now = time.time()
    moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    return f"{moment}-{int(now % 1 * 1000):03}{key[:4]}{secrets.token_hex(3)[:5]}"


def may_have_key(run_id: str, key: str) -> bool:
    """Return whether a run's id holds the first four characters of this cache key."""
    return run_id[-9:-5] == key[:4]


def node_folder(project: ProjectFolder, node_id: str) -> Path:
    return project.analysis.joinpath("nodes", node_id)


def control_folder(project: ProjectFolder, run_id: str) -> Path:
    """Return a run's control folder. No run sees it, as it holds the exit record and variables."""
    return project.state.joinpath("runs", run_id)


def run_ids(project: ProjectFolder, node_id: str) -> list[str]:
    """A node's runs, newest first."""
    try:
        names = os.listdir(f"{project.analysis}/nodes/{node_id}/runs")  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(filter(RUN_ID.fullmatch, names), reverse=True)


def load_run(project: ProjectFolder, node_id: str, run_id: str) -> Run | None:
    """The record as it stands. None for a run that is gone, or not yet submitted."""
    path = f"{project.analysis}/nodes/{node_id}/runs/{run_id}/{RECORD_FILE}"
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            content = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not content:  # the power failed just after it was submitted
        return None
    try:
        run = storage.parse(content, Run, path)
    except UserError as error:
        error.hint = error.hint or "Delete that run's folder, and run its node again."
        raise
    # The folders decide, so that a node can be copied or renamed by hand.
    run.id, run.node_id = run_id, node_id
    return run


def save_run(project: ProjectFolder, run: Run) -> None:
    content = run.to_json().encode(errors="backslashreplace")  # a file's name may not be UTF-8
    storage.write_atomic(run.folder(project) / RECORD_FILE, content, durable=run.ended)


def latest_id(project: ProjectFolder, node_id: str) -> str:
    """The run that the node shows: the last that was started, or served from the cache."""
    node = f"{project.analysis}/nodes/{node_id}"
    with suppress(OSError):
        shown = RUN_ID.search(os.readlink(f"{node}/output"))  # noqa: PTH115
        if shown and os.path.exists(f"{node}/runs/{shown[0]}/{RECORD_FILE}"):  # noqa: PTH110
            return shown[0]
    for run_id in run_ids(project, node_id):
        if os.path.exists(f"{node}/runs/{run_id}/{RECORD_FILE}"):  # noqa: PTH110
            return run_id
    return ""


def shown_at(project: ProjectFolder, node_id: str, moment: float) -> str:
    """The successful run that a node had last made or served by then; empty if there is none."""
    times = []
    for run_id in run_ids(project, node_id):
        with suppress(UserError, OSError):
            run = load_run(project, node_id, run_id)
            if run and run.status == "success" and run.finished and run.finished <= moment:
                served = (run.folder(project) / RECORD_FILE).stat().st_mtime
                times.append((served if served <= moment else run.finished, run_id))
    return max(times, default=(0, ""))[1]


def show_as_latest(project: ProjectFolder, run: Run) -> None:
    """Point the node's output/ and command.log at this run."""
    node = node_folder(project, run.node_id)
    for name in ("output", LOG_FILE):
        link, draft = node / name, storage.draft_in(node)
        with suppress(OSError):  # a file system without links still has the run's own folder
            if link.exists() and not link.is_symlink():  # copied by a tool that follows links
                link.rename(node / "runs" / f"{name}-{secrets.token_hex(3)}")
            draft.symlink_to(f"runs/{run.id}/{name}")
            draft.replace(link)


def producer(file_id: str) -> tuple[str, str] | None:
    """The node and run that made a file. The run is empty for an id that follows the latest."""
    match = _OUTPUT_ID.fullmatch(file_id)
    return (match["node"], match["run"] or "") if match else None


def in_run(file_id: str, run_id: str) -> str:
    """Return an output's id in another run of its node. An empty `run_id` means the latest."""
    match = _OUTPUT_ID.fullmatch(file_id)
    if not match:
        return file_id
    run = f"runs/{run_id}/" if run_id else ""
    return f"analysis/nodes/{match['node']}/{run}output{match['rest'] or ''}"


def following_latest(file_id: str, latest_of: Callable[[str], str]) -> str:
    """For an output of its node's latest run, the id that follows the node to later runs.

    Any other id stays as it is: whoever names an earlier run means that one.
    """
    made_by = producer(file_id)
    is_latest = made_by and made_by[1] == latest_of(made_by[0])
    return in_run(file_id, "") if is_latest else file_id
