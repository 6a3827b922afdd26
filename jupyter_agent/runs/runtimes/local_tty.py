"""A terminal whose command is a process of this machine."""

import os
import subprocess
import termios
from contextlib import suppress

from jupyter_agent.runs.runtimes import watchdog
from jupyter_agent.runs.runtimes.base import Exit
from jupyter_agent.runs.runtimes.control import CANCELLED, Control
from jupyter_agent.runs.runtimes.environment import LAUNCHER_VARIABLES


class LocalTty:
    """A command on a pseudo-terminal. The caller must have no threads or other children."""

    def __init__(self, command: list[str], watch: list[str], control: Control, mark: str) -> None:
        self._control, self._mark = control, mark
        self._ours, theirs = os.openpty()
        self._process = subprocess.Popen(
            command,
            cwd="/",
            env=LAUNCHER_VARIABLES,
            pass_fds=[theirs],
            preexec_fn=lambda: os.login_tty(theirs),
        )
        os.close(theirs)
        watching = [*watch, str(os.getpid())]
        self._watch = subprocess.Popen(watching, cwd=control.folder) if watch else None

    def fileno(self) -> int:
        return self._ours

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._ours, (rows, columns))

    def close(self) -> Exit:
        with suppress(subprocess.TimeoutExpired):
            code = self._process.wait(timeout=0.5)
            self._control.record(Exit("exit code", code if code >= 0 else 128 - code))
        watchdog.kill(os.getpid(), self._mark)
        for child in filter(None, (self._process, self._watch)):
            child.wait()
        os.close(self._ours)
        self._control.tidy()
        return self._control.record(CANCELLED)
