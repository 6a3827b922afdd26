"""Reports: the results that one is written from. Its text is output.md, beside the manifest."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import Stored

SourceType = Literal["analysis_node", "workflow", "file", "content"]

TEXT_FILE = "output.md"
# How a text shows a figure or a table.
EMBED = (
    r"!\[(?P<caption>(?:[^\[\]\n]|\[[^\[\]\n]*\])*)\]"
    r"""\((?:<(?P<angled>[^<>\n]+)>|(?P<bare>[^\s()]+))(?: +"[^"\n]*")?\)"""
)


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str = Field(min_length=1)
    analysis_node_id: str | None = None
    workflow_id: str | None = None
    file_id: str | None = None
    content: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, self._sources.values())) != 1:
            raise ValueError(
                "an item takes exactly one of `analysis_node_id`, `workflow_id`, `file_id` and "
                "`content`"
            )
        return self

    @property
    def source_type(self) -> SourceType:
        return next(kind for kind, value in self._sources.items() if value)

    @property
    def source(self) -> str:
        return self._sources[self.source_type] or ""

    @property
    def _sources(self) -> dict[SourceType, str | None]:
        return {
            "analysis_node": self.analysis_node_id,
            "workflow": self.workflow_id,
            "file": self.file_id,
            "content": self.content,
        }


class Shown(BaseModel):
    """What one placeholder showed, and the numbers that it was worked out from."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    text: str
    numbers: dict[str, float] = Field(default_factory=dict)  # by expression


class Written(BaseModel):
    """What is kept of a template's own results, to fill and judge it on others."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    steps: dict[str, list[str]] = Field(default_factory=dict)  # The steps that fill each name.
    shown: dict[str, Shown] = Field(default_factory=dict)  # by placeholder
    results: list[str] = Field(default_factory=list)  # the numbers and labels that it writes out
    parameters: list[str] = Field(default_factory=list)  # The parameter values that it writes out.
    holds_data: bool = True  # False if its author saw none

    def without_values(self) -> "Written":
        """Return a copy that keeps only each number's sign and its nearest power of two."""

        def rough(number: float) -> float:
            return number and math.copysign(2.0 ** min(round(math.log2(abs(number))), 1023), number)

        shown = {
            key: Shown(text="", numbers={name: rough(n) for name, n in each.numbers.items()})
            for key, each in self.shown.items()
        }
        return self.model_copy(update={"shown": shown, "holds_data": False})


class Basis(BaseModel):
    """What a tool last wrote the text from. The runs that it names are never cleaned away."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    text: str  # its hash
    results: dict[str, str]  # a hash for each node, workflow and file, by reference
    runs: dict[str, str]  # by node
    # As `results`, but the same on a machine whose libraries draw a figure a little differently.
    portable: dict[str, str] = Field(default_factory=dict)
    # The notebook's variables that had one value in all the runs, such as a month's file.
    shared: list[str] = Field(default_factory=list)
    written: Written | None = None  # if the text is a template


class Report(Stored):
    format_version: int = 2

    title: str
    items: list[Item]
    template: bool = False  # whether its text may be one; in version 1, none was
    basis: Basis | None = None

    def to_json(self) -> str:
        current = self.model_copy(update={"format_version": 2})
        return current.model_dump_json(indent=2, exclude_none=True) + "\n"


def reports(project: ProjectFolder) -> Catalog[Report]:
    return Catalog(project, "report", Report)
