"""Supervising the runs of the projects that the server's kernels announce."""

import logging
import os
import shutil
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.home import Home
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.supervision import VARIABLE, drain, socket_name, supervise_in_background
from jupyter_agent.runs.supervisor import Supervisor

FORGET_SECONDS = 30 * 86400  # A starting server ignores projects that were unused for this long.


class KnownProject(storage.Stored):
    """A project that a server's kernel has used."""

    root: str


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
        """Start listening.

        Call this before any kernel starts, since kernels inherit the address.
        """
        receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            # A socket's path holds about 100 bytes.
            short = None if len(tempfile.gettempdir()) < 60 else "/tmp"
            name = socket_name(self._home)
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
                root = Path(storage.load(path, KnownProject).root)
                if root.is_dir() and path.stat().st_mtime > time.time() - FORGET_SECONDS:
                    self._wake(root)
                else:
                    path.unlink()

    def stop(self) -> None:
        """Stop supervising. Runs go on, as a detached process takes over each non-empty queue."""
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
        """Return the roots that kernels have announced to this server or to an earlier one."""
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
                storage.save(path, KnownProject(root=str(root)))

    def _wake(self, root: Path) -> None:
        with self._lock:
            if root not in self._wakers and not self._stopping.is_set():
                waker = self._wakers[root] = threading.Event()
                self._spawn(
                    threading.Thread(target=self._supervise, args=[root, waker], daemon=True)
                )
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

    def _supervise(self, root: Path, waker: threading.Event) -> None:
        supervisor: Supervisor | None = None
        last_error = ""
        while waker.wait():
            waker.clear()
            try:
                supervisor = supervisor or Supervisor(ProjectFolder(root), "server")
                if not drain(supervisor, waker, self._stopping):
                    supervise_in_background(supervisor.project)
            except Exception as error:  # one project's trouble must not end the thread
                if str(error) != last_error:
                    bug = not isinstance(error, UserError | OSError)
                    self._log.warning("Cannot supervise %s: %s", root, error, exc_info=bug)
                last_error = str(error)
                if not self._stopping.wait(5) and root.is_dir():
                    waker.set()
            if self._stopping.is_set():
                return
