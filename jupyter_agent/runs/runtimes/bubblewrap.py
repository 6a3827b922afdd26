"""Isolation for `host`, on Linux."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from jupyter_agent.runs.runtimes.base import Launch
from jupyter_agent.runs.runtimes.control import Control
from jupyter_agent.runs.runtimes.entry import ENTRY_INSIDE
from jupyter_agent.runs.runtimes.mounts import plan_mounts

_SYSTEM = (
    "/usr",
    "/etc",
    "/opt",
    "/nix/store",
    "/sys/devices/system",
    "/var/cache/fontconfig",
    "/var/lib/texmf",
)
_OFTEN_LINKS = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Root keeps its capabilities unless told, and could then make any mount writable.
_NAMESPACES = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
_DEVICES = ("--proc", "/proc", "--dev", "/dev")
# The devices are listed here, since the command is built on a login node that has no GPUs.
_GPU_DEVICES = (
    *("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-caps", "kfd", "dri"),
    *(f"nvidia{number}" for number in range(16)),
)
_APPARMOR_RESTRICTS = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def find() -> str | None:
    return shutil.which("bwrap")


def why_not(bwrap: str | None) -> str:
    """Why bubblewrap cannot isolate here; empty if it can. Only running it tells."""
    if sys.platform != "linux":
        return "only Linux has bubblewrap; a Docker template would isolate runs"
    if not bwrap:
        return "bubblewrap is not installed (`apt install bubblewrap`, or from conda-forge)"
    command = [bwrap, *_NAMESPACES, "--ro-bind", "/", "/", *_DEVICES, "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=30, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not work here ({error})"
    complaint = done.stderr.decode(errors="replace").strip()
    if not done.returncode:
        return ""
    with suppress(OSError):
        if _APPARMOR_RESTRICTS.read_text().strip() == "1":
            return _blocked_by_apparmor(os.path.realpath(bwrap), complaint)
    return (
        f"bubblewrap is not allowed here ({complaint}). It needs user namespaces, which an "
        "administrator can allow; a Docker or Apptainer template would isolate runs too"
    )


def _blocked_by_apparmor(bwrap: str, complaint: str) -> str:
    profile = f'abi <abi/4.0>, profile bwrap "{bwrap}" flags=(unconfined) {{ userns, }}'
    return (
        f"AppArmor blocks bubblewrap, as it does from Ubuntu 24.04 on ({complaint}). To allow it, "
        f"run `echo {shlex.quote(profile)} | sudo tee /etc/apparmor.d/bwrap && "
        "sudo apparmor_parser -r /etc/apparmor.d/bwrap`, and restart the kernel"
    )


def enclose(
    bwrap: str, launch: Launch, environment: list[Path], shell: str, *, terminal: bool
) -> list[str]:
    control = Control(launch)
    control.temporary.mkdir(exist_ok=True)
    command = [bwrap, *_NAMESPACES, *_DEVICES, "--bind", str(control.temporary), "/tmp"]
    if not terminal:
        command.append("--new-session")  # Otherwise a script's `kill 0` would reach its wrapper.
    if has_gpus := launch.target.spec.has_gpus:
        for name in _GPU_DEVICES:
            command += ["--dev-bind-try", f"/dev/{name}", f"/dev/{name}"]
    if launch.network:
        command.append("--share-net")
    links, software = _software(tuple(environment), has_gpus, launch.network)
    command += links
    mounts = plan_mounts(launch, filter(Path.exists, software))
    for mount in mounts:
        path = str(mount.path)
        if mount.access == "empty":
            command += ["--tmpfs", path]
        else:
            command += ["--bind" if mount.access == "write" else "--ro-bind", path, path]
    command += ["--ro-bind", str(control.entry), ENTRY_INSIDE]
    # These become read-only last, since the mount points within them had to be made first.
    for path in ("/", *(str(mount.path) for mount in mounts if mount.access == "empty")):
        command += ["--remount-ro", path]
    return [*command, "--chdir", "/", shell, ENTRY_INSIDE]


@lru_cache(maxsize=8)
def _software(
    environment: tuple[Path, ...], has_gpus: bool, network: bool
) -> tuple[list[str], list[Path]]:
    """Return the arguments that copy the system's links, and the folders that a run may read."""
    links, system = [], [Path(folder) for folder in _SYSTEM]
    if has_gpus:
        system.append(Path("/sys"))  # The drivers describe the GPUs there.
    if network:
        system.append(Path("/etc/resolv.conf"))  # It is often a link to a file elsewhere.
    for folder in map(Path, _OFTEN_LINKS):
        if folder.is_symlink():
            links += ["--symlink", str(folder.readlink()), str(folder)]
            environment = tuple(path for path in environment if not path.is_relative_to(folder))
        else:
            system.append(folder)
    return links, [*system, *environment]
