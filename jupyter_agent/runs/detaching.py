"""Starting a process that outlives this one."""

import _thread
import os
import subprocess
import sys
from typing import Any

from jupyter_agent.project.folder import ProjectFolder


def start_detached(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process in its own session, safe from interrupts. `options` go to `Popen`."""
    silent: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd="/", start_new_session=True, **(silent | options))
    # The thread reaps the process. `Thread.start` would block until the thread was scheduled.
    _thread.start_new_thread(process.wait, ())
    return process


def module_command(module: str, *arguments: str) -> list[str]:
    """Return the command that runs one of our modules. -P keeps the current folder off the path."""
    return [sys.executable, "-P", "-m", module, *arguments]


def variables_for(project: ProjectFolder) -> dict[str, str]:
    """Return an environment in which a child process finds the same home folder as this one."""
    return os.environ | {"JUPYTER_AGENT_HOME": str(project.home.path)}
