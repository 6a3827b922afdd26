"""Which paths a run sees, worked out once for every kind of container."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Launch
from jupyter_agent.runs.runtimes.control import Control

Access = Literal["read", "write", "empty"]


@dataclass(frozen=True)
class Mount:
    path: Path
    access: Access  # "empty" is an empty, read-only folder that hides what is there


@dataclass(frozen=True)
class Bind:
    source: Path
    destination: Path
    writable: bool = False


def plan_mounts(launch: Launch, environment: Iterable[Path] = ()) -> list[Mount]:
    """The mounts in the order to make them, outer before inner, less those that add nothing."""
    extra = list(map(Path, launch.target.template.mounts))
    for path in (*extra, *launch.readable, *launch.writable):
        if not path.exists():
            raise UserError(f"The run needs {path}, which does not exist.")
    wanted: dict[Path, Access] = dict.fromkeys(environment, "read")
    wanted[launch.project] = "empty"
    if not any(launch.workdir.is_relative_to(path) for path in launch.readable + launch.writable):
        wanted[launch.workdir] = "empty"
    wanted |= dict.fromkeys([*extra, *launch.readable], "read")
    wanted |= dict.fromkeys(launch.writable, "write")
    home = Path.home().resolve()
    if _parent_access(home, wanted) == "read":
        wanted.setdefault(home, "empty")

    # A link within a mounted folder stays a link, so it is its target that has to be there.
    for path, access in list(wanted.items()):
        if access != "empty" and _parent_access(path, wanted) in ("read", "write"):
            del wanted[path]
            wanted.setdefault(path.resolve(), access)
    return [
        Mount(path, wanted[path])
        for path in sorted(wanted, key=lambda path: path.parts)
        if wanted[path] == "empty" or _parent_access(path, wanted) != wanted[path]
    ]


def plan_binds(launch: Launch) -> list[Bind]:
    """The same, with a folder that holds only mount points in place of each empty mount.

    Apptainer has no empty mount, and Podman fills one with a copy of what it should hide.
    """
    mounts = plan_mounts(launch)
    binds = []
    for number, mount in enumerate(mounts):
        source = mount.path
        if mount.access == "empty":
            source = Control(launch).temporary / f"empty-{number}"
            _make_mount_points(source, mount.path, mounts)
        binds.append(Bind(source, mount.path, mount.access == "write"))
    return binds


def _make_mount_points(folder: Path, stands_for: Path, mounts: list[Mount]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for mount in mounts:
        if stands_for in mount.path.parents:
            point = folder / mount.path.relative_to(stands_for)
            point.parent.mkdir(parents=True, exist_ok=True)
            if mount.access == "empty" or mount.path.is_dir():
                point.mkdir(exist_ok=True)
            else:
                point.touch()


def _parent_access(path: Path, mounts: dict[Path, Access]) -> Access | None:
    """The access that the nearest mount above a path gives."""
    return next((mounts[parent] for parent in _parents(path) if parent in mounts), None)


@lru_cache(maxsize=256)  # making paths is slow, and most are the same for every run
def _parents(path: Path) -> tuple[Path, ...]:
    return () if (parent := path.parent) == path else (parent, *_parents(parent))
