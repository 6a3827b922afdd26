"""How each type of script is started, and how a shell gets its parameters."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from jupyter_agent.databases.queries import QUERY_KEYS
from jupyter_agent.project.io_schema import FILE_KEYS, OWN_PARAMS
from jupyter_agent.project.nodes import COMMAND_FILE
from jupyter_agent.project.scripts import Script
from jupyter_agent.wording import as_text

# Linux refuses to start a program with a variable over 128 KiB.
LONGEST_EXPORT = 100_000
# In a run's folder: each input's kind and notes, from which a starter makes its variable.
INPUTS_FILE = ".start/inputs.json"
_NOT_COLUMNS = (*FILE_KEYS, "sheet", "options")


@dataclass(frozen=True)
class Starter:
    command: list[str]
    files: Mapping[str, bytes] = field(default_factory=dict)  # beside the code, in the run's folder


def starter(script: Script | None) -> Starter:
    """Return the starter for a script, or for a command node if `script` is None."""
    if script is None:
        return Starter(_in_bash(f"./{COMMAND_FILE}"))
    flags = " --cell" if script.is_cell else ""
    line, source = {
        "shell": (shlex.join(_in_bash("./main.sh")), ""),
        "python": (f'"$PYTHON" .start/start.py{flags}', "python")
        if script.preload
        else ('"$PYTHON" main.py', ""),
        "r": (f"Rscript .start/start.R{' --preload' if script.preload else ''}{flags}", "r"),
        "qmd": ("sh .start.sh", "quarto.sh.txt"),
        "jupyter": ('"$PYTHON" .start.py', "notebook.py.txt"),
    }[script.type]
    loading = "" if script.type == "shell" else ". ./env.sh\n"
    header = "# Generated: it starts the script, from the folder of a run.\n"
    files = {COMMAND_FILE: f"{header}{loading}exec {line}\n".encode()}
    files |= _starter_files(source) if source else {}
    return Starter(_in_bash("./main.sh") if script.type == "shell" else ["sh", COMMAND_FILE], files)


def started_as(script: Script, command: bytes) -> Script:
    """Return the script's manifest as it was for a run, judging by that run's run.sh."""
    words = command.splitlines()[-1].split() if command.strip() else []
    preload = any(word in words for word in (b"--preload", b".start/start.py", b".start.py"))
    if script.type == "jupyter" or not preload:
        return script.model_copy(update={"preload": False})
    version = 2 if b"--cell" in words else 1
    return script.model_copy(update={"preload": True, "format_version": version})


@cache
def _starter_files(source: str) -> Mapping[str, bytes]:
    path = Path(__file__).with_name("starters") / source
    if path.is_dir():
        return {f".start/{each.stem}": each.read_bytes() for each in sorted(path.glob("*.txt"))}
    return {f".start{path.suffixes[0]}": path.read_bytes()}


def shell_variables(params: Mapping[str, Any], as_json: Collection[str]) -> dict[str, str]:
    """Each value as PARAM_<NAME>: a file as its path, and a list with an item on each line."""
    params = {
        name: as_text(value) if name in as_json and isinstance(value, dict | list) else value
        for name, value in params.items()
    }
    named: dict[str, Any] = {}
    for name, value in params.items():
        if isinstance(value, dict):  # a table's chosen columns
            own = (*_NOT_COLUMNS, *(QUERY_KEYS if value.get("format") == "query" else ()))
            named |= {f"{name}_{key}": value[key] for key in value if key not in own}
    named |= {name: value for name, value in params.items() if name not in OWN_PARAMS}
    exact = {f"PARAM_{name.upper()}": _text(value) for name, value in named.items()}
    # An input called `my name` is also exported as `$PARAM_MY_NAME`, unless that is ambiguous.
    spelt = {name: re.sub(r"\W", "_", name, flags=re.ASCII) for name in exact}
    counts = Counter(spelt.values())
    plain = {spelt[name]: value for name, value in exact.items() if counts[spelt[name]] == 1}
    return plain | {name: value for name, value in exact.items() if "=" not in name}


def splits_in_a_shell(value: Any) -> bool:
    """Whether a shell, which gets a list as lines, would find more items in it than it has."""
    return isinstance(value, list) and any("\n" in _text(item) for item in value)


def variables_file(variables: Mapping[str, str]) -> tuple[bytes, dict[str, str]]:
    """Return env.sh, and the variables that the runtime must set because a shell cannot."""
    lines, others = [], {}
    for name, value in variables.items():
        fits = len(value.encode(errors="replace")) <= LONGEST_EXPORT
        if name.isascii() and name.isidentifier():
            lines.append(f"{'export ' if fits else ''}{name}={shlex.quote(value)}\n")
        elif fits:
            others[name] = value
    return "".join(lines).encode(errors="surrogateescape"), others


def _in_bash(file: str) -> list[str]:
    # The file is sourced in the same shell as env.sh, so that it gets values too long to export.
    return ["bash", "-c", '. ./env.sh; . "$0"', file]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if isinstance(value, dict):
        return str(value["path"])
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
