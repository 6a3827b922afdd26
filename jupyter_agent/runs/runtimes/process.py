"""Runs that are processes of this machine, as those of `host` and `apptainer` are.

Each lives under a detached shell, the wrapper, which holds the control folder's lock for as long
as it lives and records the exit. So a free lock with no record means that the run vanished.
"""

import fcntl
import json
import os
import shlex
import signal
import socket
import sys
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.runs.detaching import start_detached
from jupyter_agent.runs.runtimes.base import Exit, Launch, Running, Runtime, State, Tty, Unstarted
from jupyter_agent.runs.runtimes.control import CANCELLED, Control, out_of_memory, out_of_time
from jupyter_agent.runs.runtimes.environment import LAUNCHER_VARIABLES

# The lock is its standard input. With `set -C`, only the first writer of a file succeeds. It
# writes `started` and then looks for a stop; a stop writes the record and then looks for it.
# It works from within the control folder, which may be moved meanwhile with its project.
_WRAPPER = """
cd "${1%/*}" || exit
started=${1##*/} record=${2##*/} log=$3 machine=$4 watchdog=$5; shift 5
trap : HUP INT TERM
set -C
echo "$$ $machine" >"$started" && [ ! -e "$record" ] || exit 0
[ -z "$watchdog" ] || eval "exec $watchdog $$" </dev/null >>"$log" 2>&1 &
(cd /; unset OLDPWD; exec "$@" </dev/null >>"$log" 2>&1)
code=$?
echo '{"version": 1, "cause": "exit code", "code": '$code'}' >"$record" ||
  [ -s "$record" ] || true >"$record~$code"
kill -TERM -$$
exit $code
"""


class ProcessRuntime(Runtime):
    poll_seconds = 0.002

    @abstractmethod
    def enclose(self, launch: Launch, *, terminal: bool = False) -> list[str]:
        """Fill the control folder, and return the command that starts the launch inside."""

    def wrap(self, launch: Launch, control: Control) -> list[str]:
        """The command that runs the launch once, within its limits, and records its exit."""
        launch.log.parent.mkdir(parents=True, exist_ok=True)
        launch.log.touch()
        paths = [str(path) for path in (control.started, control.exit, launch.log)]
        watchdog = shlex.join(_watchdog(launch, control, launch.target.spec.time_limit))
        wrapper = ["/bin/sh", "-c", _WRAPPER, "jupyter-agent-run"]
        return [*wrapper, *paths, socket.gethostname(), watchdog, *self.enclose(launch)]

    def start(self, launch: Launch) -> str:
        control = Control(launch)
        lock = control.open_lock()
        try:
            if _claim(control, lock):
                start_detached(self.wrap(launch, control), stdin=lock, env=LAUNCHER_VARIABLES)
        finally:
            os.close(lock)
        return ""

    def poll(self, launches: Sequence[Launch]) -> list[State]:
        return [_state(Control(launch)) for launch in launches]

    def stop(self, launch: Launch) -> None:
        from jupyter_agent.runs.runtimes import watchdog

        control = Control(launch)
        _require_this_machine(control)
        control.record(CANCELLED)
        # Once the lock is free, the wrapper's process id may have been reused.
        wrapper = _wrapper(control)[0] if control.is_locked() else None
        deadline = time.monotonic() + 10
        while True:
            watchdog.kill(wrapper, mark(launch))
            if not control.is_locked() or time.monotonic() > deadline:
                break
            time.sleep(0.005)
        if wrapper and control.is_locked():
            with suppress(ProcessLookupError, PermissionError):  # macOS, for a zombie
                os.killpg(wrapper, signal.SIGKILL)

    def clean_up(self, launch: Launch) -> None:
        if mark(launch):
            from jupyter_agent.runs.runtimes import watchdog

            watchdog.kill(None, mark(launch))
        Control(launch).tidy()

    def open_tty(self, launch: Launch) -> Tty:
        from jupyter_agent.runs.runtimes.local_tty import LocalTty

        control = Control(launch)
        watch = _watchdog(launch, control, seconds=None)
        return LocalTty(self.enclose(launch, terminal=True), watch, control, mark(launch))


def mark(launch: Launch) -> str:
    """Return the mark that identifies an unisolated run's processes.

    An isolated run needs none, since all its processes die with the first.
    """
    return launch.id if launch.unisolated else ""


def _claim(control: Control, lock: int) -> bool:
    while not control.used():
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:  # A poll or another start holds the lock.
            time.sleep(0.001)
        else:
            return not control.used()
    return False


def _state(control: Control) -> State:
    # The order matters: a run that starts or ends between two of these checks must not seem lost.
    started = control.started.exists()
    if control.is_locked():
        return Running()
    if ending := control.recorded():
        return ending
    if not started:
        return Unstarted()
    detail = "The run's process vanished: it was killed from outside, or the machine restarted."
    return control.record(Exit("lost", detail=detail))


def _wrapper(control: Control) -> tuple[int | None, str]:
    try:
        pid, _, machine = control.started.read_text().strip().partition(" ")
        return int(pid), machine
    except (FileNotFoundError, ValueError):
        return None, ""


def _require_this_machine(control: Control) -> None:
    from psutil import Error, Process

    pid, machine = _wrapper(control)
    if pid is None or machine == socket.gethostname() or not control.is_locked():
        return
    with suppress(Error):  # a laptop's name changes with its network
        if str(control.started) in Process(pid).cmdline():
            return
    raise UserError(f"The run is a process of another machine, {machine}.", hint="Stop it there.")


def _watchdog(launch: Launch, control: Control, seconds: float | None) -> list[str]:
    """The command that enforces the limits, given the wrapper's id; empty if there are none."""
    memory = launch.target.spec.memory
    if not (seconds or memory):
        return []
    endings = (out_of_time(launch), out_of_memory(launch))
    orders = {
        "seconds": seconds,
        "memory": memory,
        "mark": mark(launch),
        "exit": control.exit.name,  # it works in the control folder
        "details": {ending.cause: ending.detail for ending in endings},
    }
    # A cluster's Python may need these to start and to find psutil.
    needed = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONUSERBASE")
    variables = [f"{name}={os.environ[name]}" for name in needed if name in os.environ]
    program = str(Path(__file__).with_name("watchdog.py"))
    return ["env", *variables, sys.executable, "-P", program, json.dumps(orders)]
