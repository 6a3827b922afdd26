"""What both kinds of terminal have in common: what they see, and what they report."""

import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.runtimes.base import Launch, Target
from jupyter_agent.runs.templates import passed_variables, project_view

KEPT_BYTES = 64 * 1024
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(?:\a|\x1b\\)|[ -/]*[0-~])")


@dataclass(frozen=True)
class Report:
    """How a command is going, or went."""

    accepted: bool = True
    running: bool = False
    exit_code: int | None = None
    timed_out: bool = False
    seconds: float = 0
    output: str = ""
    truncated: bool = False
    folder: str = ""  # where a persistent shell now is
    message: str = ""


def private_folder() -> Path:
    """Where terminals keep their files.

    It is on this machine's own disk, has a path short enough for a socket, and cannot come with
    a clone. Every process of the user must find the same one, so TMPDIR has no say.
    """
    folder = Path("/tmp").resolve() / f"jupyter-agent-terminals-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
        raise UserError(f"{folder} is not a folder of yours alone.", hint="Have it removed.")
    return folder


def terminal_launch(
    project: ProjectFolder, target: Target, folder: Path, command: list[str], *, isolated: bool
) -> Launch:
    """A launch with the project read-only and its datasets writable. `folder` is its own."""
    datasets = project.analysis / "datasets"
    writable = [datasets] if datasets.resolve() == datasets else []  # a link could lead anywhere
    if writable:
        project.prepare()
        datasets.mkdir(parents=True, exist_ok=True)
    return Launch(
        id=folder.name,
        target=target,
        command=command,
        project=project.root,
        workdir=project.root,
        control=folder / "control",
        log=folder / "log",
        readable=project_view(project),
        writable=writable,
        variables={"PAGER": "cat", "GIT_PAGER": "cat", **passed_variables(target.spec)},
        network=target.spec.network,
        unisolated=not isolated,
    )


def plain_text(output: bytes) -> str:
    """Output as it would stand on a screen: no colours, and only a progress bar's last state."""
    lines = _ESCAPES.sub("", output.decode(errors="replace")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
