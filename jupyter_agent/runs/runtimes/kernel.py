"""The environment of whoever submits a run, since whoever starts it may have another."""

import os
import shutil
import site
import sys
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

# How `module load` makes packages and libraries known. EasyBuild's Python has one of its own.
_SEARCH_PATHS = (
    *("PYTHONPATH", "EBPYTHONPREFIXES", "LD_LIBRARY_PATH"),
    *("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"),
)
# These say where a job goes and who pays. Others, such as SBATCH_ARRAY_INX, SBATCH_WAIT and
# SBATCH_CLUSTERS, would make it something other than one job that `squeue` shows.
_SBATCH = (
    *("SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS", "SBATCH_CONSTRAINT"),
    *("SBATCH_RESERVATION", "SBATCH_WCKEY", "SBATCH_EXCLUSIVE", "SBATCH_TIMELIMIT"),
    "SBATCH_MEM_PER_NODE",
)


class Kernel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    python: Path  # unresolved, or a virtual environment would lose its packages
    prefixes: list[Path]  # its environment, and the one that it was made from
    site_packages: list[Path]
    programs: list[Path] = []  # R and Quarto, as found on its PATH
    docker_host: str = ""  # It is empty if no engine was found.
    apptainer: str = ""
    images: Path = Path()  # where Apptainer's pulled images are kept
    slurm_conf: str = ""
    sbatch_variables: dict[str, str] = {}
    search_paths: dict[str, list[Path]] = {}  # the folders in each of `_SEARCH_PATHS` that is set

    @classmethod
    def current(cls) -> Self:
        user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        found = (shutil.which(name) for name in ("Rscript", "quarto"))
        apptainer = shutil.which("apptainer") or shutil.which("singularity")
        cache = os.environ.get("APPTAINER_CACHEDIR") or Path.home() / ".apptainer"
        return cls(
            python=Path(sys.executable),
            prefixes=[Path(prefix) for prefix in dict.fromkeys([sys.prefix, sys.base_prefix])],
            site_packages=[Path(folder) for folder in [*site.getsitepackages(), *user]],
            programs=[Path(os.path.realpath(program)) for program in found if program],
            docker_host=os.environ.get("DOCKER_HOST") or _local_engine(),
            apptainer=os.path.realpath(apptainer) if apptainer else "",
            images=Path(cache, "jupyter-agent").absolute(),
            slurm_conf=os.environ.get("SLURM_CONF", ""),
            sbatch_variables={name: os.environ[name] for name in _SBATCH if name in os.environ},
            search_paths={name: paths for name in _SEARCH_PATHS if (paths := _folders(name))},
        )


def _folders(variable: str) -> list[Path]:
    """Return a variable's absolute folders. A relative one would mean something else in a run."""
    named = (os.path.expanduser(each) for each in os.getenv(variable, "").split(os.pathsep))  # noqa: PTH111
    return [Path(os.path.normpath(each)) for each in named if each.startswith("/")]


def _local_engine() -> str:
    """The first socket, among those of Docker, Podman and their desktop forms, that we may use."""
    session = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}")
    sockets = (
        "/var/run/docker.sock",
        f"{session}/docker.sock",
        Path.home() / ".docker/run/docker.sock",
        Path.home() / ".docker/desktop/docker.sock",
        Path.home() / ".colima/default/docker.sock",
        f"{session}/podman/podman.sock",
        "/run/podman/podman.sock",
    )
    return next((f"unix://{path}" for path in sockets if os.access(path, os.W_OK)), "")
