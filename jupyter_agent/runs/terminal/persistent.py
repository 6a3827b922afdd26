"""Finding, opening and using the persistent terminal of a project and a template."""

import hashlib
import json
import os
import secrets
import socket
import subprocess
from contextlib import suppress
from dataclasses import replace

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.locks import locked
from jupyter_agent.runs.detaching import module_command, start_detached
from jupyter_agent.runs.runtimes.base import Launch, Target
from jupyter_agent.runs.templates import runtimes_of
from jupyter_agent.runs.terminal.common import Report, private_folder, terminal_launch
from jupyter_agent.runs.terminal.one_shot import discard

# The second variable stops Apple's bash from opening with a notice about zsh.
_SHELL_VARIABLES = {"TERM": "xterm-256color", "BASH_SILENCE_DEPRECATION_WARNING": "1"}


class Terminal:
    def __init__(self, project: ProjectFolder, template_id: str) -> None:
        self._project = project
        key = hashlib.sha256(os.fsencode(f"{project.root}\0{template_id}")).hexdigest()[:20]
        self.address = private_folder() / f"{key}.socket"

    def connect(self, request: dict[str, object]) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.address))
            send(connection, request)
        except OSError as error:
            connection.close()
            raise UserError("The terminal has closed.", hint="Try again.") from error
        return connection

    def opened_as(self) -> Launch | None:
        """Return the terminal's launch, or None if the terminal is not open."""
        try:
            self.connect({}).close()
        except UserError:
            return None
        return self._last_launch()

    def is_watched(self) -> bool:
        """Whether a person has it open, and it is free for a command."""
        with suppress(UserError, OSError), self.connect({"watched": True}) as connection:
            return bool(connection.recv(1))
        return False

    def open(self, target: Target, *, isolated: bool) -> Launch:
        """Open the terminal, unless another process has just done so, and return its launch."""
        with locked(self.address.with_suffix(".lock")):
            if launch := self.opened_as():
                return launch
            if earlier := self._last_launch():  # its keeper may have been killed
                discard(runtimes_of(self._project), earlier)
            launch = self._new_launch(target, isolated)
            # The keeper gets the variables, which may be secret, through a pipe.
            record = launch.model_dump_json(exclude={"variables"})
            self.address.with_suffix(".json").write_text(record)
            self._start_keeper(launch)
            return launch

    def run(self, command: str, seconds: float) -> "Typed":
        """Type a command into the terminal. An empty one reports on the previous command."""
        return Typed(self.connect({"run": command, "seconds": seconds}))

    def close(self) -> bool:
        """End the shell and all its processes. False if it was not open."""
        if not self.opened_as():
            return False
        with self.connect({"close": True}) as connection, suppress(OSError):
            connection.recv(1)
        return True

    def _last_launch(self) -> Launch | None:
        try:
            return Launch.model_validate_json(self.address.with_suffix(".json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _new_launch(self, target: Target, isolated: bool) -> Launch:
        from jupyter_agent.runs.terminal.shell import write_startup

        folder = private_folder() / f"terminal-{secrets.token_hex(8)}"
        command = write_startup(folder / "shell", target.template_id)
        launch = terminal_launch(self._project, target, folder, command, isolated=isolated)
        return launch.model_copy(
            update={
                "readable": [*launch.readable, folder / "shell"],
                "variables": _SHELL_VARIABLES | launch.variables,
            }
        )

    def _start_keeper(self, launch: Launch) -> None:
        keeper = start_detached(
            module_command(f"{__package__}.keeper", str(self.address)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert keeper.stdin and keeper.stdout
        with keeper.stdin as orders:
            orders.write(launch.model_dump_json().encode())
        said = b""
        with keeper.stdout as answers:
            for line in answers:
                if line == b"ready\n":
                    return
                said += line
        raise UserError(said.decode(errors="replace").strip() or "The terminal did not open.")


class Typed:
    """A command in a persistent terminal. It goes on when this is closed."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unread = b""
        self._report: Report | None = None

    def report(self) -> Report:
        while self._report is None or (self._report.accepted and self._report.running):
            try:  # the first report comes at once, and says whether it was accepted
                data = self._connection.recv(2**20, socket.MSG_DONTWAIT if self._report else 0)
            except BlockingIOError:
                break
            except ConnectionError:
                data = b""
            *lines, self._unread = (self._unread + data).split(b"\n")
            if lines:
                self._report = Report(**json.loads(lines[-1]))
            elif not data:
                last = self._report or Report()
                self._report = replace(last, running=False, message="The terminal vanished.")
        assert self._report
        return self._report

    def interrupt(self) -> None:
        with self._connection, suppress(OSError):
            send(self._connection, {"interrupt": True})

    def close(self) -> None:
        self._connection.close()


def attach_command(project: ProjectFolder, template_id: str) -> list[str]:
    """The command that joins whatever terminal it is run in to an open persistent one."""
    if not Terminal(project, template_id).opened_as():
        raise UserError(f"No terminal is open in template `{template_id}`.")
    command = module_command("jupyter_agent", "terminal")
    return [*command, "--project", str(project.root), "--", template_id]


def send(connection: socket.socket, message: dict[str, object]) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")
