"""The `apptainer` runtime: containers for clusters, which have no Docker."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.locks import locked
from jupyter_agent.project.settings import SETTINGS_FILE
from jupyter_agent.runs.runtimes.base import Interpreter, Launch, OnProgress, Probe, Target
from jupyter_agent.runs.runtimes.control import Control
from jupyter_agent.runs.runtimes.entry import (
    ENTRY_INSIDE,
    IMAGE_VARIABLES,
    LIST_INTERPRETERS,
    listed_interpreters,
    write_entry,
)
from jupyter_agent.runs.runtimes.environment import LAUNCHER_VARIABLES
from jupyter_agent.runs.runtimes.images import failed_pull, missing_image, must_pull, probe_image
from jupyter_agent.runs.runtimes.mounts import Bind, plan_binds
from jupyter_agent.runs.runtimes.process import ProcessRuntime

# "bind-paths" are those that a cluster's administrators add to every container.
_CONTAINED = ("--containall", "--no-eval", "--no-mount", "home,cwd,hostfs,bind-paths", "--pwd", "/")
_NO_NETWORK = ("--net", "--network", "none")


class Apptainer(ProcessRuntime):
    def __init__(self) -> None:
        self._interpreters: dict[str, frozenset[Interpreter]] = {}

    def probe(self, target: Target) -> Probe:
        try:
            _program(target)
        except UserError as error:
            return Probe(usable=False, ready=False, reason=str(error))
        present = _is_image(_image(target))
        if not present and not _is_remote(target):
            return Probe(usable=False, ready=False, reason=str(_no_such_file(target)))
        return probe_image(target, present=present)

    def prepare(self, target: Target, progress: OnProgress) -> None:
        _program(target)
        image = _image(target)
        if not _is_remote(target):
            self.identity(target)
        elif must_pull(target, present=image.exists()):
            image.parent.mkdir(parents=True, exist_ok=True)
            with locked(image.with_suffix(".lock")):
                if must_pull(target, present=image.exists()):  # another may just have pulled it
                    _pull(target, image, progress)

    def identity(self, target: Target) -> str:
        image = _image(target)
        if not _is_image(image):
            raise missing_image(target) if _is_remote(target) else _no_such_file(target)
        digest = hashlib.sha256()
        if image.is_dir():
            for folder, names, _ in os.walk(image):  # an install changes some folder's time
                names.sort()
                digest.update(os.fsencode(f"{folder} {os.lstat(folder).st_mtime_ns}"))
        else:
            with image.open("rb") as file:
                digest.update(file.read(4096))  # the header, with the build's unique id
            digest.update(str(image.stat().st_size).encode())
        return f"apptainer:{digest.hexdigest()}"

    def interpreters(self, target: Target) -> frozenset[Interpreter] | None:
        # The check runs the image's `sh` without approval, so it skips images that a clone could
        # bring.
        in_project = any(
            (each / SETTINGS_FILE).exists() for each in _image(target).resolve().parents
        )
        if target.template.setup or in_project or not self.probe(target).ready:
            return None
        identity = self.identity(target)
        if identity not in self._interpreters:
            inside = [*_NO_NETWORK, str(_image(target)), "sh", "-c", LIST_INTERPRETERS]
            try:
                done = subprocess.run(
                    [*_exec(target), *inside],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    env=LAUNCHER_VARIABLES,
                    timeout=20,
                    check=True,
                )
            except subprocess.SubprocessError:
                return None
            self._interpreters[identity] = listed_interpreters(done.stdout)
        return self._interpreters[identity]

    def enclose(self, launch: Launch, *, terminal: bool = False) -> list[str]:
        if not (probe := self.probe(launch.target)).ready:
            raise UserError(probe.reason)
        control = Control(launch)
        binds = [*plan_binds(launch), Bind(control.entry, Path(ENTRY_INSIDE))]
        shell = write_entry(launch, IMAGE_VARIABLES)
        (control.temporary / "work").mkdir(parents=True, exist_ok=True)
        command = _exec(launch.target)
        command += ["--workdir", str(control.temporary / "work")]
        if launch.target.spec.has_gpus:
            command.append("--nv")
        if not launch.network:
            command += _NO_NETWORK
        for bind in binds:
            command += ["--mount", _mount_argument(bind)]
        return [*command, str(_image(launch.target)), shell, ENTRY_INSIDE]


def _program(target: Target) -> str:
    if not target.kernel.apptainer:
        raise UserError(
            f"Template `{target.template_id}` needs Apptainer, which is not on the PATH.",
            hint="On a cluster, try `module load apptainer` before starting Jupyter.",
        )
    return target.kernel.apptainer


def _apptainer(target: Target) -> list[str]:
    # Conda keeps Apptainer's helpers beside it.
    path = f"{Path(_program(target)).parent}:{LAUNCHER_VARIABLES['PATH']}"
    return ["env", f"PATH={path}", _program(target)]


def _exec(target: Target) -> list[str]:
    # Root must drop its capabilities, and Apptainer can do without them only in a user namespace.
    namespace = ["--userns", "--no-privs"] if os.getuid() == 0 else []
    return [*_apptainer(target), "--silent", "exec", *namespace, *_CONTAINED]


def _is_remote(target: Target) -> bool:
    return "://" in target.template.image


def _image(target: Target) -> Path:
    name = target.template.image
    if not _is_remote(target):
        return Path(name)
    readable = re.sub(r"\W+", "-", name.rpartition("/")[2])[:60]
    return target.kernel.images / f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:12]}.sif"


def _is_image(path: Path) -> bool:
    # Only a real sandbox counts, since the run sees all of it and a clone's settings can name any
    # folder.
    sandbox = (path / ".singularity.d").is_dir() and path.resolve() != Path("/")
    return sandbox or path.is_file()


def _no_such_file(target: Target) -> UserError:
    return UserError(
        f"Template `{target.template_id}` names {target.template.image}, which is not an image.",
        hint="Name a SIF file, a sandbox folder, or an address that starts with docker://.",
    )


def _pull(target: Target, image: Path, progress: OnProgress) -> None:
    name, partial = target.template.image, image.with_suffix(".partial")
    progress(f"Pulling {name}")
    last = ""
    with subprocess.Popen(
        [*_apptainer(target), "pull", "--force", "--", str(partial), name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as pulling:
        for line in filter(str.strip, pulling.stdout or ()):
            last = re.sub(r"^[A-Z]+:\s+", "", line.strip())
            progress(f"Pulling {name}: {last}")
    if pulling.returncode:
        partial.unlink(missing_ok=True)
        raise failed_pull(target, last)
    partial.replace(image)
    progress(f"Pulled {name}")


def _mount_argument(bind: Bind) -> str:
    """Return the argument of `--mount`. It is CSV, so unlike `--bind` it can hold any path."""
    fields = ["type=bind", f"src={bind.source}", f"dst={bind.destination}"]
    fields += [] if bind.writable else ["ro"]
    return ",".join('"' + field.replace('"', '""') + '"' for field in fields)
