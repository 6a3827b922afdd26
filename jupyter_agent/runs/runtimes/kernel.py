"""The environment of whoever submits a run, since whoever starts it may have another."""

import os
import shutil
import site
import sys
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict


class Kernel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    python: Path  # unresolved, or a virtual environment would lose its packages
    prefixes: list[Path]  # its environment, and the one that it was made from
    site_packages: list[Path]
    programs: list[Path] = []  # R and Quarto, as found on its PATH
    docker_host: str = ""  # empty where no engine can be
    apptainer: str = ""
    images: Path = Path()  # where Apptainer's pulled images are kept
    slurm_conf: str = ""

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
        )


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
