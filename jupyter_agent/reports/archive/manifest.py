"""jupyter-agent.json: everything that is needed to run an archive's steps again.

It is someone else's input. Every path in it is one within the archive, and is checked here.
"""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from jupyter_agent.project.scripts import Script
from jupyter_agent.project.storage import Stored
from jupyter_agent.project.templates import VariableName

MANIFEST_FILE = "jupyter-agent.json"
CRATE_FILE = "ro-crate-metadata.json"
SUMS_FILE = "SHA256SUMS"  # of every other file, as sha256sum writes them
PAGE_FILE = "report.html"
LONGEST_NAME = 1024


def name_problem(name: str) -> str:
    """Return why this name is not allowed in an archive, or "" if it is."""
    parts = re.split(r"[/\\]", name)
    if not parts[0] or ".." in parts or re.match(r"[A-Za-z]:", name):
        return "points outside the archive's folder"
    if len(name) > LONGEST_NAME:
        return "is too long a name"
    if "" in parts or "." in parts or re.search("[\x00-\x1f\x7f\\\\\ud800-\udfff]", name):
        return "is not a name that every system can unpack"
    return ""


def _safe(name: str) -> str:
    if problem := name_problem(name):
        raise ValueError(f"it {problem}")
    return name


_Safe = AfterValidator(_safe)
DataPath = Annotated[str, Field(pattern=r"^(inputs|steps)/"), _Safe]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Entry(_Part):
    """An input or an output."""

    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    size: int = Field(ge=0)
    included: bool = True  # If false, the archive has only the file's hash.


class Source(_Part):
    """A file, a folder or a prefix that a step took."""

    id: str = Field(pattern=r"^[^\x00]*$")  # as the script saw it; empty for a DataFrame
    path: DataPath
    # Each file's path is `path` plus one of these.
    members: list[str] = Field(default_factory=lambda: [""])
    # These three apply to a table.
    sheet: str | int | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    columns: dict[str, str | list[str]] = Field(default_factory=dict)
    # For a query, this has `database`, `sql`, `params` and `types`. Its rows are stored like a
    # DataFrame's.
    query: dict[str, Any] = Field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return [self.path + rest for rest in self.members]


class Code(_Part):
    """A script, or with none a command, as it ran."""

    script: Script | None = None
    files: list[Annotated[str, _Safe]]


class Step(_Part):
    folder: Annotated[str, Field(pattern=r"^steps/[^./][^/]*$"), _Safe]
    node_id: str
    run_id: str
    code: str  # one of the manifest's `scripts`
    values: dict[str, Any] = Field(default_factory=dict)
    sources: dict[str, Source | list[Source]] = Field(default_factory=dict)
    # These describe its variables, as in `Work.notes`.
    notes: dict[str, Any] = Field(default_factory=dict)
    outputs: list[str] = Field(default_factory=list)  # by path within its output/
    runtime: Literal["docker", "apptainer", "host"]
    image: str = Field(default="", pattern=r"^([A-Za-z0-9_][^\x00-\x1f]*)?$")
    environment: str  # the image's digest, or a fingerprint of the packages
    variables: dict[VariableName, str] = Field(default_factory=dict)
    network: bool = False
    started: float
    finished: float

    @model_validator(mode="after")
    def _image_fits(self) -> Self:
        if (self.runtime == "host") == bool(self.image):
            raise ValueError("a step has an image unless its runtime is `host`")
        return self

    @property
    def name(self) -> str:
        return self.folder.removeprefix("steps/")

    @property
    def log(self) -> str:
        return f"{self.folder}/command.log"

    @property
    def made(self) -> dict[str, str]:
        """Each output's path in the archive."""
        return {name: f"{self.folder}/output/{name}" for name in self.outputs}

    def taken(self) -> Iterator[str]:
        for value in self.sources.values():
            for source in value if isinstance(value, list) else [value]:
                yield from source.paths


class Manifest(Stored):
    title: str
    made_with: str
    files: dict[DataPath, Entry] = Field(default_factory=dict)
    scripts: dict[Annotated[str, Field(pattern=r"^scripts/[^./][^/]*$"), _Safe], Code] = Field(
        default_factory=dict
    )
    # Each step comes after those whose outputs it reads.
    steps: list[Step] = Field(default_factory=list)
    packages: dict[str, list[str]] = Field(default_factory=dict)  # by fingerprint, where known

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({step.folder for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have one folder")
        try:
            self.model_dump_json()
        except ValueError as error:  # JSON can carry a lone surrogate, which cannot be printed.
            raise ValueError("it holds text that is not valid Unicode") from error
        available = {path for path in self.files if path.startswith("inputs/")}
        for step in self.steps:
            if step.code not in self.scripts or not available.issuperset(step.taken()):
                raise ValueError(f"`{step.name}` takes something that does not come before it")
            if not all(path in self.files for path in step.made.values()):
                raise ValueError(f"an output of `{step.name}` has no hash")
            available.update(step.made.values())
        return self

    def to_json(self) -> str:
        """Return the manifest as JSON, leaving out the fields that have their defaults."""
        version = f'{{\n  "format_version": {self.format_version},'
        return self.model_dump_json(indent=2, exclude_defaults=True).replace("{", version, 1) + "\n"
