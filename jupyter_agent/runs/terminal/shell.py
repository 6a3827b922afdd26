"""An interactive bash that the agent and people type into by turns.

The shell reports on itself with escape sequences, which are taken out of what anyone sees. The
agent's command is sourced from a file, so that no quote in it can leave the shell waiting.
"""

import asyncio
import os
import re
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jupyter_agent.runs.terminal.common import KEPT_BYTES, Report, plain_text

_STARTUP = r"""
HISTCONTROL=ignorespace
PS1={name}' \W \$ '
PS0='\e]777;{token};busy\a'
__agent_command={command}
__agent_says() {{ printf '\e]777;{token};%s\a' "$1" >/dev/tty; }}
readonly PROMPT_COMMAND='{{ __agent_says "prompt;$?;$PWD"; set +e; }} 2>/dev/null'
"""
# It begins with the keys that put a half-typed line aside; Ctrl-Y brings that back.
_RUN = b'\x05\x15 { __agent_says begin; } 2>/dev/null; . "$__agent_command" </dev/null\n'
_CTRL_C, _CTRL_Z = b"\x03", b"\x1a"


def write_startup(folder: Path, template_id: str) -> list[str]:
    """Fill a folder that the shell can read, and return the command that starts it."""
    folder.mkdir(parents=True)
    name = re.sub(r"[^\w.-]", "_", template_id)  # bash expands a prompt
    command = shlex.quote(str(folder / "command"))
    text = _STARTUP.format(name=f"'({name})'", token=folder.parent.name, command=command)
    (folder / "bashrc").write_text(text)
    return ["bash", "--noprofile", "--rcfile", str(folder / "bashrc"), "-i"]


class Shell:
    def __init__(self, tty: int, folder: Path, show: Callable[[bytes], None]) -> None:
        self.at_prompt = asyncio.Event()
        self.ended = asyncio.Event()
        self.screen = b""
        self._tty, self._folder, self._show = tty, folder, show
        self._opening = f"\x1b]777;{folder.parent.name};".encode()
        self._unread = self._unwritten = self._output = b""
        # `_typed` is true until the agent's command begins, and `_capturing` from then until it
        # ends.
        self._typed = self._capturing = False
        self._report = Report(message="No command has run in this terminal yet.")
        self._began = 0.0
        self._cancelled = asyncio.Event()
        os.set_blocking(tty, False)
        asyncio.get_running_loop().add_reader(tty, self._read)

    def report(self) -> Report:
        report = replace(self._report, output=plain_text(self._output))
        return replace(report, seconds=time.monotonic() - self._began) if report.running else report

    @property
    def running(self) -> bool:
        return self._report.running

    def press(self, keys: bytes) -> None:
        if b"\r" in keys or b"\n" in keys:
            self.at_prompt.clear()
        self._unwritten += keys
        self._write()

    def begin(self, command: str) -> None:
        (self._folder / "command").write_text(command + "\n", errors="replace")
        self._report = Report(running=True, folder=self._report.folder)
        self._output, self._typed, self._began = b"", True, time.monotonic()
        self._cancelled.clear()
        shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", command).replace("\n", "\r\n")
        self._display(f"\x1b[2m[agent]\x1b[0m {shown}\r\n".encode(errors="replace"))
        self.press(_RUN)

    def cancel(self) -> None:
        self._cancelled.set()

    async def finish(self, seconds: float) -> bool:
        """Wait for the command to end. Return False if the shell has exited or is stuck."""
        await any_of(seconds, self.at_prompt, self.ended, self._cancelled)
        if not (self.at_prompt.is_set() or self.ended.is_set()):
            self._report = replace(self._report, timed_out=not self._cancelled.is_set())
            await self._interrupt()
        return self.at_prompt.is_set() and not self.ended.is_set()

    def conclude(self, exit_code: int | None = None, message: str = "") -> None:
        """Mark the command as ended. `exit_code` is the shell's, if the command ended the shell."""
        report = self._report
        code = report.exit_code if report.exit_code is not None else exit_code
        self._report = replace(
            report,
            running=False,
            exit_code=None if report.timed_out else code,
            seconds=time.monotonic() - self._began,
            message=message,
        )

    async def _interrupt(self) -> None:
        self._typed = False  # the keys may come before the command has begun
        suspended = False
        for key in (_CTRL_C, _CTRL_C, _CTRL_Z, _CTRL_C, _CTRL_Z):
            suspended |= key == _CTRL_Z
            self.press(key)
            await any_of(1.5, self.at_prompt, self.ended)
            if self.at_prompt.is_set() or self.ended.is_set():
                break
        if self.at_prompt.is_set() and suspended:
            self.press(b" for __job in $(jobs -ps); do kill -9 -$__job; done\n")
            await any_of(10, self.at_prompt, self.ended)

    def _write(self) -> None:
        loop = asyncio.get_running_loop()
        with suppress(OSError):  # full for now, or closed
            self._unwritten = self._unwritten[os.write(self._tty, self._unwritten) :]
        if self._unwritten and not self.ended.is_set():
            loop.add_writer(self._tty, self._write)
        else:
            loop.remove_writer(self._tty)

    def _read(self) -> None:
        try:
            data = os.read(self._tty, 65536)
        except BlockingIOError:
            return
        except OSError:  # how Linux says that the other end has closed
            data = b""
        if not data:
            asyncio.get_running_loop().remove_reader(self._tty)
            self.ended.set()
            return
        rest = self._unread + data
        while True:
            text, opening, rest = rest.partition(self._opening)
            word, closing, rest = rest.partition(b"\a")
            if not closing:
                break
            self._take(text)
            self._hear(os.fsdecode(word))
        # A sequence may be cut between two reads.
        cut = text.rfind(b"\x1b")
        if not opening and cut >= 0 and self._opening.startswith(text[cut:]):
            text, opening = text[:cut], text[cut:]
        self._unread = (opening + word)[:KEPT_BYTES]
        self._take(text)

    def _hear(self, word: str) -> None:
        if word == "begin":
            self._typed, self._capturing = False, True
        elif word == "busy":
            self.at_prompt.clear()
        elif not self._typed and (match := re.fullmatch(r"prompt;(\d+);(.*)", word, re.DOTALL)):
            code = int(match[1]) if self._capturing else self._report.exit_code
            self._report = replace(self._report, exit_code=code, folder=match[2])
            self._capturing = False
            self.at_prompt.set()

    def _take(self, text: bytes) -> None:
        if self._capturing:
            if len(self._output) + len(text) > KEPT_BYTES and not self._report.truncated:
                self._report = replace(self._report, truncated=True)
            self._output = (self._output + text)[-KEPT_BYTES:]
        if text and not self._typed:  # else it is the echo of the line that we typed
            self._display(text)

    def _display(self, text: bytes) -> None:
        self.screen = (self.screen + text)[-KEPT_BYTES:]
        self._show(text)


async def any_of(seconds: float, *events: asyncio.Event) -> None:
    """Wait until one of the events is set, or the time is up."""
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
