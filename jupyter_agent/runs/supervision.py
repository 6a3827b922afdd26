"""Who supervises: the Jupyter server for its kernels, else the caller, else a detached process.

A kernel sends its project's root to the server's datagram socket. That one message registers the
project and wakes its supervisor, and a refusal tells the kernel that the server is gone.
"""

import fcntl
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import Home
from jupyter_agent.runs.detaching import module_command, start_detached, variables_for
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.queue import Job
from jupyter_agent.runs.supervisor import Supervisor

VARIABLE = "JUPYTER_AGENT_SUPERVISOR"
CLOSING_SECONDS = 1  # the longest that a shutdown request comes after its interrupt


def pause(quiet_seconds: float) -> float:
    """How long to sleep between looks: quick to notice a short run, cheap beside a long one."""
    return min(0.25, max(0.002, quiet_seconds / 30))


def announce(project: ProjectFolder) -> bool:
    """Tell this kernel's server to look at the project. False if no server will."""
    address = os.environ.get(VARIABLE)
    if not address or Path(address).name != socket_name(project.home):
        return False
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)  # a server that has hung lets its socket fill up
        try:
            sender.sendto(os.fsencode(project.root), address)
        except OSError:
            return False
    return True


def hand_over(project: ProjectFolder) -> None:
    """Leave the queue to the server or to a background process, as this caller will not wait."""
    if not announce(project):
        supervise_in_background(project)


class _LastInterrupt:
    """Remembers the last interrupt, so that stopping many runs waits for a shutdown only once."""

    seen: object = None


def kernel_is_closing(project: ProjectFolder) -> bool:
    """Return whether the last interrupt came from Jupyter restarting or stopping the kernel.

    Nobody asked for the runs to stop then. Only the request that follows tells the two apart.
    """
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not shell or not hasattr(shell, "kernel"):
        return False
    last = project.instance(_LastInterrupt)
    if (interrupt := sys.exception() or object()) is not last.seen:
        last.seen = interrupt
        deadline = time.monotonic() + CLOSING_SECONDS
        while not shell.exit_now and time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):  # a second click must not prevent the stop
                time.sleep(0.02)
    return bool(shell.exit_now)


def drain(supervisor: Supervisor, waker: threading.Event, stopping: threading.Event) -> bool:
    """Supervise until the queue is empty. False if told to stop before that."""
    active = time.monotonic()
    while not supervisor.queue.is_empty():
        if stopping.is_set():
            return False
        if supervisor.tick():
            active = time.monotonic()
        elif waker.wait(pause(time.monotonic() - active)):
            waker.clear()
    return True


def socket_name(home: Home) -> str:
    """Return the socket's name, which differs for a server that could not read our jobs.

    The name depends on the user's key and on the version of the job format.
    """
    return home.sign("supervisor", str(Job.model_fields["format_version"].default))[:12]


def supervise_in_background(project: ProjectFolder) -> None:
    """Start a process that supervises until the queue is empty, unless there is one."""
    name = digest([socket.gethostname(), str(project.root)])[:16]
    path = project.home.path / "projects" / f"{name}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        command = module_command(__name__, str(project.root))
        start_detached(command, stdin=lock, env=variables_for(project))


def _supervise_detached(root: str) -> None:
    """The background process. Its standard input is the lock that its starter took."""
    supervisor = Supervisor(ProjectFolder(root), "background")
    with suppress(BlockingIOError):
        while not supervisor.queue.is_empty():
            fcntl.flock(sys.stdin, fcntl.LOCK_EX | fcntl.LOCK_NB)
            drain(supervisor, threading.Event(), threading.Event())
            # The lock is released before the next check, since a caller may just have left a run to
            # us.
            fcntl.flock(sys.stdin, fcntl.LOCK_UN)


if __name__ == "__main__":
    _supervise_detached(sys.argv[1])
