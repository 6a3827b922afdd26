"""A command in a container of its own, which goes when the command ends."""

import fcntl
import os
import secrets
import time
from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import Exit, Launch, Target
from jupyter_agent.runs.runtimes.control import remove_folder
from jupyter_agent.runs.templates import runtimes_of
from jupyter_agent.runs.terminal.common import (
    KEPT_BYTES,
    Report,
    plain_text,
    private_folder,
    terminal_launch,
)

_LARGEST_LOG = 16 * 2**20


class OneShot:
    def __init__(
        self, project: ProjectFolder, target: Target, command: str, seconds: float, isolated: bool
    ) -> None:
        self._runtimes = runtimes_of(project)
        _remove_abandoned(self._runtimes)
        limit = min(seconds, target.spec.time_limit or seconds)
        spec = target.spec.model_copy(update={"time_limit": limit})
        target = target.model_copy(update={"spec": spec})
        folder = private_folder() / f"once-{secrets.token_hex(8)}"
        self.launch = terminal_launch(
            project, target, folder, ["bash", "-c", command], isolated=isolated
        )
        self._began = time.monotonic()
        self._dropped = b""
        folder.mkdir()
        self._claim = (folder / "launch.json").open("w")
        fcntl.flock(self._claim, fcntl.LOCK_EX)
        print(self.launch.model_dump_json(), file=self._claim, flush=True)
        try:
            self._runtimes[target.runtime].start(self.launch)
        except BaseException:
            self.interrupt()
            raise

    def report(self) -> Report:
        [state] = self._runtimes[self.launch.target.runtime].poll([self.launch])
        output, truncated = self._output()
        seconds = time.monotonic() - self._began
        if not isinstance(state, Exit):
            return Report(running=True, seconds=seconds, output=output, truncated=truncated)
        self.interrupt()
        timed_out = state.cause == "time limit"
        return Report(
            exit_code=state.code if state.cause == "exit code" else None,
            timed_out=timed_out,
            seconds=seconds,
            output=output,
            truncated=truncated,
            message="" if timed_out else state.detail,
        )

    def interrupt(self) -> None:
        with self._claim:
            discard(self._runtimes, self.launch)

    def _output(self) -> tuple[str, bool]:
        with self.launch.log.open("r+b") as log:
            size = os.fstat(log.fileno()).st_size
            log.seek(max(0, size - KEPT_BYTES))
            end = (self._dropped + log.read(KEPT_BYTES))[-KEPT_BYTES:]
            if size > _LARGEST_LOG:  # only its end is wanted, and /tmp may be small
                self._dropped = end
                log.truncate(0)
        return plain_text(end), size > KEPT_BYTES or bool(self._dropped)


def discard(runtimes: Runtimes, launch: Launch) -> None:
    """Stop a terminal's launch and remove its files. If the engine is down, a later call does."""
    runtime = runtimes[launch.target.runtime]
    with suppress(UserError):
        if not isinstance(runtime.poll([launch])[0], Exit):
            runtime.stop(launch)
        runtime.clean_up(launch)
        remove_folder(launch.control.parent)


def _remove_abandoned(runtimes: Runtimes) -> None:
    """Remove the containers that killed callers left behind."""
    for path in private_folder().glob("once-*/launch.json"):
        with suppress(OSError, ValueError), path.open() as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            discard(runtimes, Launch.model_validate_json(claim.read()))
