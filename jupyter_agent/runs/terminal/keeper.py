"""The process that keeps a persistent terminal, so that it outlives whoever opened it.

It listens on a socket for lines of JSON. A connection's first line says what it is for:

    {"run": COMMAND, "seconds": N}  gets a report now and then, until one is not running;
                                    any further line interrupts the command
    {"run": "", "seconds": 0}       the same for the last command, without starting one
    {"attach": true}                gets the screen's bytes; sends {"keys"} and {"size"} lines
    {"watched": true}               gets a line if a person is attached and the shell is free
    {"close": true}                 ends the terminal
"""

import asyncio
import json
import signal
import sys
import time
from collections.abc import Coroutine
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import Launch, Tty
from jupyter_agent.runs.runtimes.control import remove_folder
from jupyter_agent.runs.terminal.common import Report, plain_text
from jupyter_agent.runs.terminal.shell import Shell, any_of

IDLE_SECONDS = 24 * 3600
_BUSY = (
    "The terminal is busy, so the command was not run; `output` is its screen. "
    "Wait, or use a one-shot terminal."
)
_CLOSED = "The terminal has closed. The next one starts with a new folder and variables."


class Keeper:
    def __init__(self, launch: Launch, tty: Tty, address: Path) -> None:
        self._launch, self._tty, self._address = launch, tty, address
        self._people: set[asyncio.StreamWriter] = set()
        self._shell = Shell(tty.fileno(), launch.control.parent / "shell", self._show)
        self._closing = asyncio.Event()
        self._concluded = asyncio.Event()
        self._used = time.monotonic()
        self._tasks: set[asyncio.Task[None]] = set()

    async def keep(self) -> None:
        shell = self._shell
        loop = asyncio.get_running_loop()
        # Without isolation, a background job keeps the terminal open after its shell has gone.
        loop.add_signal_handler(signal.SIGCHLD, loop.call_later, 0.2, shell.ended.set)
        self._tty.resize(40, 120)
        await any_of(120, shell.at_prompt, shell.ended)
        if not shell.at_prompt.is_set():
            self._tty.close()
            raise UserError(f"The terminal's shell did not start: {plain_text(shell.screen)}")
        await asyncio.start_unix_server(self._accept, self._address, limit=2**24)
        print("ready", flush=True)
        while not (shell.ended.is_set() or self._closing.is_set() or self._is_abandoned()):
            await any_of(5, shell.ended, self._closing)

        self._address.unlink(missing_ok=True)
        loop.remove_reader(self._tty.fileno())
        ending = self._tty.close()
        shell.ended.set()
        detail = ending.detail if ending.cause != "cancelled" else ""
        code = ending.code if ending.cause == "exit code" else None
        shell.conclude(code, f"{detail} {_CLOSED}".strip())
        self._concluded.set()
        for person in self._people:
            person.close()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=2)

    def _is_abandoned(self) -> bool:
        if self._people or self._shell.running or not self._shell.at_prompt.is_set():
            self._used = time.monotonic()
        gone = not (self._launch.project.exists() and self._address.exists())
        return gone or time.monotonic() - self._used > IDLE_SECONDS

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._spawn(self._serve(reader, writer))

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            request = json.loads(await reader.readline() or "{}")
            if "run" in request:
                await self._run(request["run"], request["seconds"], reader, writer)
            elif "attach" in request:
                await self._attach(reader, writer)
            elif "watched" in request and self._people and self._shell.at_prompt.is_set():
                writer.write(b"yes\n")
            elif "close" in request:
                self._concluded.clear()
                self._closing.set()
                await self._concluded.wait()

    async def _run(
        self,
        command: str,
        seconds: float,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        shell = self._shell
        self._used = time.monotonic()
        if command:
            await any_of(1, shell.at_prompt)
            if shell.running or not shell.at_prompt.is_set() or shell.ended.is_set():
                screen = plain_text(shell.screen[-2000:])
                _send(writer, Report(accepted=False, running=True, output=screen, message=_BUSY))
                return
            self._concluded.clear()
            shell.begin(command)
            self._spawn(self._await_command(seconds))
            self._spawn(self._interrupt_on_request(reader))
        while shell.running and not writer.is_closing():
            if not writer.transport.get_write_buffer_size():
                _send(writer, shell.report())
            await any_of(0.25, self._concluded)
        _send(writer, shell.report())
        await writer.drain()

    async def _await_command(self, seconds: float) -> None:
        if await self._shell.finish(seconds):
            self._shell.conclude()
            self._concluded.set()
        else:
            self._closing.set()

    async def _interrupt_on_request(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):  # a caller that merely goes leaves its command running
            if await reader.readline():
                self._shell.cancel()

    async def _attach(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(self._shell.screen)
        self._people.add(writer)
        try:
            async for line in reader:
                message = json.loads(line)
                if "size" in message:
                    self._tty.resize(*message["size"])
                else:
                    self._shell.press(message["keys"].encode("latin-1"))
        finally:
            self._people.discard(writer)

    def _show(self, text: bytes) -> None:
        for person in self._people:
            # A client that is not reading is skipped.
            if person.transport.get_write_buffer_size() < 2**20:
                person.write(text)


def _send(writer: asyncio.StreamWriter, report: Report) -> None:
    writer.write(json.dumps(asdict(report)).encode() + b"\n")


async def _keep(launch: Launch, address: Path) -> None:
    await Keeper(launch, Runtimes()[launch.target.runtime].open_tty(launch), address).keep()


def main() -> None:
    """Run the keeper. It prints `ready` once it is listening, or else the error."""
    launch = Launch.model_validate_json(sys.stdin.read())
    try:
        asyncio.run(_keep(launch, Path(sys.argv[1])))
    except UserError as error:
        print(error)
    remove_folder(launch.control.parent)


if __name__ == "__main__":
    main()
