"""Who supervises: the Jupyter server for its kernels, else the caller, else a detached process.

A kernel sends its project's root to the server's datagram socket. That one message registers the
project and wakes its supervisor, and a refusal tells the kernel that the server is gone.
"""

import fcntl
import logging
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import Home
from jupyter_agent.runs.detaching import module_command, start_detached, variables_for
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.queue import Job
from jupyter_agent.runs.supervisor import Supervisor

VARIABLE = "JUPYTER_AGENT_SUPERVISOR"
FORGET_SECONDS = 30 * 86400  # after which a server no longer looks at a project on its start
CLOSING_SECONDS = 1  # the longest that a shutdown request comes after its interrupt


class Known(storage.Stored):
    """A project that a server's kernel has used."""

    root: str


def pause(quiet_seconds: float, longest: float = 0.25) -> float:
    """How long to sleep between looks: quick to notice a short run, cheap beside a long one."""
    return min(longest, max(0.002, quiet_seconds / 30))


def announce(project: ProjectFolder) -> bool:
    """Tell this kernel's server to look at the project. False if no server will."""
    address = os.environ.get(VARIABLE)
    if not address or Path(address).name != _socket_name(project.home):
        return False
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)  # a server that has hung lets its socket fill up
        try:
            sender.sendto(os.fsencode(project.root), address)
        except OSError:
            return False
    return True


def hand_over(project: ProjectFolder) -> None:
    """Make sure that someone sees the queue through, since this caller will not wait for it."""
    if not announce(project):
        _detach(project)


def kernel_is_closing(project: ProjectFolder) -> bool:
    """After an interrupt: whether it was Jupyter's prelude to a restart or a shutdown.

    Nobody asked for the runs to stop then. Only the request that follows tells the two apart.
    """
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not shell or not hasattr(shell, "kernel"):
        return False
    known: list[object] = project.remember(kernel_is_closing, list)
    if (interrupt := sys.exception() or object()) not in known:  # one interrupt stops many runs
        known[:] = [interrupt]
        deadline = time.monotonic() + CLOSING_SECONDS
        while not shell.exit_now and time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):  # a second click must not prevent the stop
                time.sleep(0.02)
    return bool(shell.exit_now)


class ServerSupervisor:
    """Supervises the projects of one server's kernels, each in a thread of its own."""

    def __init__(self, log: logging.Logger | None = None) -> None:
        self._log = log or logging.getLogger(__name__)
        self._home = Home()
        self._known = self._home.path / "projects"
        self._wakers: dict[Path, threading.Event] = {}
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._address = ""

    def start(self) -> None:
        """Call it before any kernel starts, since kernels inherit the address."""
        receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            # A socket's path holds about 100 bytes.
            short = None if len(tempfile.gettempdir()) < 60 else "/tmp"
            name = _socket_name(self._home)
            self._address = f"{tempfile.mkdtemp(prefix='jupyter-agent-', dir=short)}/{name}"
            receiver.bind(self._address)
        except (UserError, OSError) as error:
            receiver.close()
            self._log.warning("Kernels will supervise their own runs: %s", error)
            return
        os.environ[VARIABLE] = self._address
        self._spawn(threading.Thread(target=self._listen, args=[receiver], daemon=True))
        for path in self._known.glob("*.json"):
            with suppress(UserError, OSError):
                root = Path(storage.load(path, Known).root)
                if root.is_dir() and path.stat().st_mtime > time.time() - FORGET_SECONDS:
                    self._wake(root)
                else:
                    path.unlink()

    def stop(self) -> None:
        """Runs go on. A detached process takes over each queue that is not empty."""
        self._stopping.set()
        if os.environ.get(VARIABLE) == self._address:
            del os.environ[VARIABLE]
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"", socket.MSG_DONTWAIT, self._address)
        with self._lock:
            for waker in self._wakers.values():
                waker.set()
        for thread in self._threads:
            thread.join(5)

    def projects(self) -> list[Path]:
        """The roots that kernels have announced, also to an earlier server of this user's."""
        with self._lock:
            return [root for root in self._wakers if root.is_dir()]

    def watch(self, root: Path) -> None:
        """Look at this project's queue now, and again after a restart."""
        self._wake(root)
        path = self._known / f"{digest(os.fsencode(root))[:16]}.json"
        with suppress(UserError, OSError, UnicodeError):
            if path.exists():
                path.touch()
            else:
                storage.save(path, Known(root=str(root)))

    def _wake(self, root: Path) -> None:
        with self._lock:
            if root not in self._wakers and not self._stopping.is_set():
                waker = self._wakers[root] = threading.Event()
                self._spawn(threading.Thread(target=self._attend, args=[root, waker], daemon=True))
            if root in self._wakers:
                self._wakers[root].set()

    def _spawn(self, thread: threading.Thread) -> None:
        self._threads.append(thread)
        thread.start()

    def _listen(self, receiver: socket.socket) -> None:
        try:
            while message := receiver.recv(8192):
                self.watch(Path(os.fsdecode(message)))
        finally:
            receiver.close()
            shutil.rmtree(Path(self._address).parent, ignore_errors=True)

    def _attend(self, root: Path, waker: threading.Event) -> None:
        supervisor: Supervisor | None = None
        complaint = ""
        while waker.wait():
            waker.clear()
            try:
                supervisor = supervisor or Supervisor(ProjectFolder(root), "server")
                if not _drain(supervisor, waker, self._stopping):
                    _detach(supervisor.project)
            except Exception as error:  # one project's trouble must not end the thread
                if str(error) != complaint:
                    bug = not isinstance(error, UserError | OSError)
                    self._log.warning("Cannot supervise %s: %s", root, error, exc_info=bug)
                complaint = str(error)
                if not self._stopping.wait(5) and root.is_dir():
                    waker.set()
            if self._stopping.is_set():
                return


def _drain(supervisor: Supervisor, waker: threading.Event, stopping: threading.Event) -> bool:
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


def _socket_name(home: Home) -> str:
    """A server with another key, or of another version, could not read this kernel's jobs."""
    return home.sign("supervisor", str(Job.model_fields["format_version"].default))[:12]


def _detach(project: ProjectFolder) -> None:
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
    supervisor = Supervisor(ProjectFolder(root), "background")
    with suppress(BlockingIOError):
        while not supervisor.queue.is_empty():
            fcntl.flock(sys.stdin, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _drain(supervisor, threading.Event(), threading.Event())
            # Let go, and only then look again: a caller may have left a run to us just now.
            fcntl.flock(sys.stdin, fcntl.LOCK_UN)


if __name__ == "__main__":
    _supervise_detached(sys.argv[1])
