"""Which paths a run sees, worked out once for every kind of container."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Launch

Access = Literal["read", "write", "empty"]


@dataclass(frozen=True)
class Mount:
    path: Path
    access: Access  # "empty" is an empty, read-only folder that hides what is there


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
    if _around(home, wanted) == "read":
        wanted.setdefault(home, "empty")

    # A link within a mounted folder stays a link, so it is its target that has to be there.
    for path, access in list(wanted.items()):
        if access != "empty" and _around(path, wanted) in ("read", "write"):
            del wanted[path]
            wanted.setdefault(path.resolve(), access)
    return [
        Mount(path, wanted[path])
        for path in sorted(wanted, key=lambda path: path.parts)
        if wanted[path] == "empty" or _around(path, wanted) != wanted[path]
    ]


def _around(path: Path, mounts: dict[Path, Access]) -> Access | None:
    """The access that the nearest mount above a path gives."""
    return next((mounts[parent] for parent in path.parents if parent in mounts), None)
