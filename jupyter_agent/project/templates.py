"""Templates say where a run happens, and specs what it gets."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, model_validator

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(s|min|m|h|d|)\s*", value)
    if not match:
        raise ValueError("write a time in seconds, or as in '90s', '30m', '2h' or '1d'")
    return float(match[1]) * _SECONDS[match[2]]


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Section(BaseModel):
    """A table in a settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Slurm(Section):
    partition: str = ""
    account: str = ""
    qos: str = ""
    constraint: str = ""
    reservation: str = ""
    # A number, or a type and a number, as in "a100:2".
    gpus: Annotated[int, Field(ge=0)] | Annotated[str, Field(pattern=r"^([\w.-]+:)?[1-9]\d*$")] = 0


class Spec(Section):
    description: str = ""
    cpus: float | None = Field(default=None, gt=0)
    memory: ByteSize | None = None
    time_limit: Seconds | None = None
    variables: dict[VariableName, str] = {}
    pass_variables: list[VariableName] = []  # copied from the kernel's own
    network: bool = False
    slurm: Slurm | None = None

    @property
    def has_gpus(self) -> bool:
        return bool(self.slurm and self.slurm.gpus)


class Template(Section):
    runtime: Literal["docker", "apptainer", "host"]
    display_name: str = ""
    description: str = ""
    image: str = ""
    pull_policy: Literal["always", "if-missing", "never"] = "if-missing"
    environment: str = ""
    setup: list[str] = []
    mounts: list[str] = []  # further folders that a run may read
    spec: str = "default"
    default: bool = False

    @model_validator(mode="after")
    def _fits_its_runtime(self) -> Self:
        if self.runtime == "host" and self.image:
            raise ValueError("a host template has an environment, not an image")
        if self.runtime != "host" and not self.image:
            raise ValueError(f"a {self.runtime} template needs an image")
        if self.runtime != "host" and self.environment:
            raise ValueError("only a host template has an environment")
        return self


def builtin_specs() -> dict[str, Spec]:
    return {"default": Spec(description="No limits and no network")}


def builtin_templates() -> dict[str, Template]:
    return {
        "host": Template(
            runtime="host",
            display_name="This machine",
            description="The kernel's own environment, inside bubblewrap where that works",
        ),
        "python": Template(
            runtime="docker",
            display_name="Python",
            description="Python with pandas, SciPy and matplotlib, from Jupyter Docker Stacks",
            image="quay.io/jupyter/scipy-notebook:2025-03-14",
        ),
        "r": Template(
            runtime="docker",
            display_name="R and Quarto",
            description="R with the tidyverse and Quarto, from the Rocker project",
            image="rocker/verse:4.4.3",
        ),
    }
