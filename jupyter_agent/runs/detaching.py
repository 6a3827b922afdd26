"""Starting a process that outlives this one."""

import _thread
import os
import subprocess
import sys
from typing import Any

from jupyter_agent.project.folder import ProjectFolder


def start_detached(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """In a session of its own, so that no interrupt reaches it. `options` are `Popen`'s."""
    silent: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd="/", start_new_session=True, **(silent | options))
    # This leaves no zombie. `Thread.start` would wait until a busy machine had run the thread.
    _thread.start_new_thread(process.wait, ())
    return process


def module_command(module: str, *arguments: str) -> list[str]:
    """Runs one of our modules. With -P, no file of the current folder is imported in its place."""
    return [sys.executable, "-P", "-m", module, *arguments]


def variables_for(project: ProjectFolder) -> dict[str, str]:
    """The variables with which another process finds the same user's folder, from anywhere."""
    return os.environ | {"JUPYTER_AGENT_HOME": str(project.home.path)}
