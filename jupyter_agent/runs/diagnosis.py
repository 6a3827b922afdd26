"""Why a run failed and what to do about it, from the end of its log, and without quoting it."""

import builtins
import os
import re
import signal
from contextlib import suppress
from dataclasses import dataclass

from jupyter_agent.errors import UserError
from jupyter_agent.project.scripts import LINK_HINT
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.runtimes.base import Exit, Interpreter, Launch
from jupyter_agent.runs.runtimes.installing import (
    how_to_ask_for_package,
    how_to_install_interpreter,
    how_to_install_package,
    how_to_install_program,
)

INTERPRETERS: dict[str, Interpreter] = {
    "qmd": "quarto",
    "r": "Rscript",
    "python": "python",
    "shell": "bash",
    "jupyter": "python",
}
EXITED = "The run failed with exit code"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION = re.compile(
    r"^(?:[A-Za-z_][\w.<>]*\.)?(\w*(?:Error|Exception|Warning|Interrupt|Iteration|Invalid))(?::|$)",
    re.MULTILINE | re.ASCII,
)
_SYNTAX = re.compile(r"^(SyntaxError|IndentationError|TabError):", re.MULTILINE)
_R_CONDITION = re.compile(r"^Stopped by an? (\w+) at main\.R:\d+", re.MULTILINE | re.ASCII)
_PYTHON_PACKAGE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'", re.ASCII)
_R_PACKAGE = re.compile(r"there is no package called [‘'\"]([A-Za-z][A-Za-z0-9.]*)")
_PROGRAM = re.compile(r"\./(main\.sh|run\.sh): line \d+: (\w[\w.+-]*): command not found", re.ASCII)
_LIBRARY = re.compile(r"\b(lib[\w.+-]+): cannot open shared object file", re.ASCII)
_OTHER_PROCESSOR = re.compile(r".*(?:docker-init|tini|catatonit|exec ).*[Ee]xec format error")
_READ_ONLY = re.compile(r"Read-only file system|Permission denied|non-existent directory")
_NO_FILE = re.compile(r"No such file or directory|FileNotFoundError|' does not exist")
_TABLE_NAME = re.compile(r"[^@].*\.(?:csv|tsv|xlsx?|parquet|jsonl?)(?:\.gz)?", re.IGNORECASE)
_BUILTIN = re.compile(r"builtin_function_or_method|'type'")
_SIGNALS: dict[int | None, str] = {
    128 + signal.SIGKILL: "It was killed: by the system for lack of memory, or from outside.",
    128 + signal.SIGSEGV: "A program or a library crashed (a segmentation fault).",
    128 + signal.SIGTERM: "Something outside told it to end, as when a machine shuts down.",
}
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable"
    r"|Could(?: not|n't) resolve host|unable to resolve host|bad address '",
)


@dataclass(frozen=True)
class Diagnosis:
    error: str
    hint: str = ""
    exception_type: str = ""


def diagnose(run: Run, launch: Launch, ending: Exit, log: str) -> Diagnosis:
    if ending.cause != "exit code":
        return Diagnosis(ending.detail, _for_cause(ending.cause))
    log = _COLOURS.sub("", log)
    exception = _exception_type(log)
    error = f"{EXITED} {ending.code}{f' ({exception})' if exception else ''}."
    with suppress(UserError, OSError):  # the template's environment may be gone by now
        if missing := _missing(run, launch, ending, log):
            return Diagnosis(*missing, exception)
    return Diagnosis(
        error, _SIGNALS.get(ending.code) or _for_log(run, launch, log[-2000:]), exception
    )


def _for_cause(cause: str) -> str:
    return {
        "out of memory": "Use a spec with more `memory`, or work on the data in pieces.",
        "time limit": "Use a spec with a longer `time_limit`.",
        "lost": "Run it again.",
    }.get(cause, "")


def _exception_type(log: str) -> str:
    if _TRACEBACK in log:
        match = _EXCEPTION.search(log.rpartition(_TRACEBACK)[2])
    else:
        match = _R_CONDITION.search(log) or _SYNTAX.search(log)
    return match[1] if match else ""


def _missing(run: Run, launch: Launch, ending: Exit, log: str) -> tuple[str, str] | None:
    target = launch.target
    template = f"Template `{target.template_id}`"
    needed = [INTERPRETERS[run.script_type]] if run.script_type in INTERPRETERS else []
    for name in dict.fromkeys([*needed, *INTERPRETERS.values()]):
        lacking = rf"\b{name}3?(?:: (?:command )?not found|['’]?: No such file)"
        if ending.code == 127 and re.search(lacking, log):
            return f"{template} has no {name}.", how_to_install_interpreter(target, name)
    if "Unable to locate an installed version of R" in log:  # from Quarto
        return f"{template} has no Rscript.", how_to_install_interpreter(target, "Rscript")
    if names := _LIBRARY.findall(log[-3000:]):
        return f"{template} cannot load the library `{names[-1]}`.", (
            "It is not installed, or lies where runs cannot see it. On a cluster, load its module "
            "in the template's `setup`, and add the modules' folder to its `mounts`."
        )
    if run.runtime == "docker" and _OTHER_PROCESSOR.match(log):
        return f"{template} has an image for another kind of processor.", (
            "Turn on emulation (Rosetta in Docker Desktop's settings, or qemu-user-static on "
            "Linux), or use another image or template `host`."
        )
    if names := _PYTHON_PACKAGE.findall(log[-3000:]):
        if own := _own_module(run, launch, names[-1]):
            return f"The run cannot import `{names[-1]}`.", own
        error = f"{template} lacks the Python package `{names[-1]}`."
        if run.script_id and run.script_type != "r":
            return error, how_to_ask_for_package(names[-1])
        return error, how_to_install_package(target, "python", names[-1])
    if names := _R_PACKAGE.findall(log[-3000:]):
        error = f"{template} lacks the R package `{names[-1]}`."
        return error, how_to_install_package(target, "r", names[-1])
    if ending.code == 127 and (names := _PROGRAM.findall(log[-3000:])):
        file, name = names[-1]
        # The name must be in the code, since a shell may have taken data for a command.
        if name in re.findall(r"[\w.+-]+", (launch.workdir / file).read_text(errors="replace")):
            return f"{template} has no program `{name}`.", how_to_install_program(target, name)
    return None


def _text_for_a_file(run: Run) -> str:
    """Return the name of a text input whose value looks like a table's file name, or ""."""
    files = {each.input for each in run.input_files}
    texts = ((name, value) for name, value in run.request_param.items() if name not in files)
    return next((name for name, value in texts if _TABLE_NAME.fullmatch(str(value))), "")


def _own_module(run: Run, launch: Launch, name: str) -> str:
    """Return a hint if the module is the user's own, and so must not be installed from PyPI."""
    top, folder = name.partition(".")[0], f"analysis/scripts/{run.script_id}"
    for place in (f"{folder}/{top}", f"{folder}/{top}.py", f"{top}.py", top):
        path = launch.project / place
        if place.startswith(f"{folder}/") and os.path.lexists(path):
            if path.is_symlink() and not (launch.workdir / path.name).exists():
                return f"{place} is a link that was left out. {LINK_HINT}"
            return f"The script's own {place} has no such module."
        if run.script_id and ((path.suffix and path.is_file()) or any(path.glob("*.py"))):
            return (
                f"A run sees only its script's folder. Copy the project's {place} into {folder}, "
                "or link each of its files from there."
            )
    return ""


def _for_log(run: Run, launch: Launch, log: str) -> str:
    if _NO_NETWORK.search(log) and not run.network:
        return "A run has no network unless it asks: `--network`, or `network` in a tool's call."
    denied = "\n".join(line for line in log.splitlines() if "Permission denied" in line)
    if any(str(path) in denied for path in launch.readable if path != launch.workdir):
        groups = " A rootless engine drops your groups; template `host` keeps them."
        unread = "The run may not read one of its inputs. Check that you have the right to."
        return unread + (groups if run.runtime == "docker" else "")
    if _READ_ONLY.search(log):
        return "A run can write only to output/ (its results), its node's cached/ and $TMPDIR."
    if name := _text_for_a_file(run):
        return f"The input `{name}` is text. If it means a file, check it, and put `@file:` first."
    hidden = (name for name in run.request_param if hasattr(builtins, name))
    if run.script_type == "python" and _BUILTIN.search(log) and (name := next(hidden, "")):
        return f'`{name}` is a builtin of Python. Rename the input, or use `params["{name}"]`.'
    if not _NO_FILE.search(log):
        return ""
    if run.node_type == "agent":
        return "A command starts in its run's folder. The project's files are under $PROJECT_DIR."
    return (
        "A run sees only its declared inputs, and writes only to output/. To read a file, declare "
        "it (`-i NAME=@file:PATH`, or in io_schema.json) and take its path from the parameters."
    )
