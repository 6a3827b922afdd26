"""The interface of a runtime, which is what a run is inside, and the data that it exchanges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from jupyter_agent.errors import UserError
from jupyter_agent.project.templates import Spec, Template
from jupyter_agent.runs.runtimes.kernel import Kernel

RuntimeName = Literal["docker", "apptainer", "host"]
Interpreter = Literal["bash", "python", "Rscript", "quarto"]
Cause = Literal["exit code", "out of memory", "time limit", "lost", "cancelled"]
OnProgress = Callable[[str], None]
"""Gets one line, which replaces the one before it."""

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


class Unreachable(UserError):
    """The engine or the cluster does not answer. Its runs may well go on: ask again later."""


class Target(BaseModel):
    """A template and a spec, as chosen for one kernel."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    template_id: str
    template: Template
    spec_id: str
    spec: Spec
    kernel: Kernel

    @property
    def runtime(self) -> RuntimeName:
        return self.template.runtime

    @property
    def executor(self) -> Literal["local", "slurm"]:
        return "slurm" if self.spec.slurm else "local"


class Launch(BaseModel):
    """All that a runtime needs to know of one run. Paths are the same inside and outside it.

    The run sees system folders, its environment, its template's mounts, and `readable` and
    `writable`, which must exist and may lie within each other. It gets a temporary folder of its
    own as `$TMPDIR` and `$HOME`, and the template's Python as `$PYTHON`.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]  # unique among all projects
    target: Target
    command: list[str]
    project: Path  # looks empty and read-only, but for the paths below
    workdir: Path  # It also looks empty, unless it is in `readable` or `writable`.
    control: Path  # the runtime's own folder for this run, outside every writable path
    log: Path  # output and errors are appended, byte for byte
    readable: list[Path] = []
    writable: list[Path] = []
    variables: dict[str, str] = {}  # on top of the spec's; see `runs.templates.passed_variables`
    layers: list[Path] = []  # of Python packages, found before the template's; also in `readable`
    network: bool = False  # This is the approved value. A runtime ignores `spec.network`.
    unisolated: bool = False  # as approved; without it, a run that cannot be isolated won't start
    image: str = ""  # a container's `identity`, to run that very image even if its tag has moved

    def all_variables(self) -> dict[str, str]:
        spec = self.target.spec
        # Libraries count the machine's CPUs, not the run's.
        threads = dict.fromkeys(_THREAD_VARIABLES, str(math.ceil(spec.cpus))) if spec.cpus else {}
        return {"PYTHONUNBUFFERED": "1", **threads, **spec.variables, **self.variables}


@dataclass(frozen=True)
class Probe:
    usable: bool
    isolated: bool = True
    reason: str = ""  # why it is not usable or not isolated, and what to do about it
    ready: bool = True  # false while `prepare` has an image to pull


@dataclass(frozen=True)
class Unstarted:
    """Nobody has started the run, or whoever was about to has died. Call `start`."""


@dataclass(frozen=True)
class Running:
    pending: str = ""  # why a cluster has not begun it yet


@dataclass(frozen=True)
class Exit:
    cause: Cause  # a success is "exit code" with the code 0
    code: int | None = None
    detail: str = ""  # a sentence for people, for any cause but an exit code
    started: float | None = None  # seconds since the epoch
    finished: float | None = None
    disk_full: bool = False  # The disk had no room for the exit record.

    @property
    def success(self) -> bool:
        return self.cause == "exit code" and self.code == 0


State = Unstarted | Running | Exit


class Tty(Protocol):
    """Our end of the terminal of a command that is running."""

    def fileno(self) -> int:
        """Reads what the command shows, and writes what is typed."""

    def resize(self, rows: int, columns: int) -> None: ...

    def close(self) -> Exit:
        """End the command and all its processes, if they have not ended, and free the rest."""


class Runtime(Protocol):
    """Safe to share among threads. A problem that a person can fix is a `UserError`."""

    def probe(self, target: Target) -> Probe:
        """Whether a run could start now, and be isolated. Quick; pulls nothing; never raises."""

    def prepare(self, target: Target, progress: OnProgress) -> None:
        """Pull the image as its policy says, or raise if the template cannot be used."""

    def identity(self, target: Target) -> str:
        """The image's digest, or a fingerprint of the environment's packages. Quick.

        Raises if the image is not here yet.
        """

    def interpreters(self, target: Target) -> frozenset[Interpreter] | None:
        """Return the interpreters, or None if only a run can tell or the image is absent.

        The first call for an image starts a container, so keep this off a good run's path.
        """

    def open_tty(self, launch: Launch) -> Tty:
        """Run the command on a terminal, on this machine, with no log and no time limit."""

    # The rest runs a launch on this machine, with the guarantees that `Executor` states.

    poll_seconds: float

    def start(self, launch: Launch) -> str: ...

    def poll(self, launches: Sequence[Launch]) -> list[State]: ...

    def stop(self, launch: Launch) -> None: ...

    def clean_up(self, launch: Launch) -> None: ...
