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

    @classmethod
    def current(cls) -> Self:
        user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        found = (shutil.which(name) for name in ("Rscript", "quarto"))
        return cls(
            python=Path(sys.executable),
            prefixes=[Path(prefix) for prefix in dict.fromkeys([sys.prefix, sys.base_prefix])],
            site_packages=[Path(folder) for folder in [*site.getsitepackages(), *user]],
            programs=[Path(os.path.realpath(program)) for program in found if program],
        )
