"""The two jobs that need a template's own Python: describing itself, and compiling a layer."""

import secrets
import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.templates import Spec
from jupyter_agent.runs.runtimes.base import Exit, Launch, Target
from jupyter_agent.runs.templates import runtime_for

MOST_SECONDS = 900
Word = Annotated[str, Field(pattern=r"^[\w.]*$")]

_DESCRIBE = r"""
import importlib.metadata, json, platform, re
found = reversed(list(importlib.metadata.distributions()))
names = ((each.metadata["Name"], each.version) for each in found)
with open("python.json", "w") as file:
    json.dump({
        "version": ".".join(re.findall(r"\d+", platform.python_version())[:3]),
        "system": platform.system(),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1] if platform.libc_ver()[0] == "glibc" else "",
        "installed": {re.sub(r"[-_.]+", "-", n).lower(): v for n, v in names if n and v},
    }, file, sort_keys=True)
"""


class Python(storage.Stored):
    """A template's Python, as a run finds it."""

    version: Word
    system: Word
    machine: Word
    glibc: Word  # its version; empty on macOS and with musl
    installed: dict[str, str]  # versions by name


def describe(project: ProjectFolder, target: Target, isolated: bool, scratch: Path) -> Python:
    folder = scratch / "python"
    folder.mkdir()
    if _run(project, target, isolated, folder, "-c", _DESCRIBE):
        return storage.load(folder / "python.json", Python)
    raise UserError(
        f"Template `{target.template_id}` has no working Python 3.8 or later to add packages to.",
        hint="Use another template, or see what is wrong by running a script without packages.",
    )


def compile_all(project: ProjectFolder, target: Target, isolated: bool, layer: Path) -> None:
    """Compile a layer's modules now, since a run cannot write bytecode to the layer."""
    # With -I, no module of the layer can stand in for one of Python's own.
    _run(project, target, isolated, layer, "-I", "-m", "compileall", "-qq", "-x", "/tests/", ".")


def _run(
    project: ProjectFolder, target: Target, isolated: bool, folder: Path, *arguments: str
) -> bool:
    """Run Python in a folder, which is all that it can write to, and say whether it succeeded."""
    name = f"packages-{secrets.token_hex(8)}"
    # This runs locally even for a script that goes to a cluster, since the two share their files.
    here = target.model_copy(update={"spec": Spec(time_limit=MOST_SECONDS)})
    launch = Launch(
        id=name,
        target=here,
        command=["sh", "-c", 'exec "$PYTHON" "$@"', "sh", *arguments],
        project=project.root,
        workdir=folder,
        control=folder.with_name(name),
        log=folder.with_name(f"{name}.log"),
        writable=[folder],
        unisolated=not isolated,
    )
    runtime = runtime_for(project, here)
    try:
        runtime.start(launch)
        while not isinstance(state := runtime.poll([launch])[0], Exit):
            time.sleep(0.02)
    except BaseException:
        runtime.stop(launch)
        raise
    finally:
        runtime.clean_up(launch)
    return state.success
