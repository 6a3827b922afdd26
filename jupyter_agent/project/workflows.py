"""Workflows: scripts as steps, with what each one takes."""

import json
import os
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.ids import numbered, slug
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.storage import Stored

DEFINITION_FILE = "workflow.json"
_SOURCES = ({"input"}, {"value"}, {"column"}, {"step", "output"})


class Binding(BaseModel):
    """Where one input of a step's script comes from."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: str = ""
    value: Any = None
    column: str = ""
    step: str = ""
    output: str = ""
    columns: dict[str, str | list[str]] = Field(default_factory=dict)  # of a table, by alias

    @model_validator(mode="before")
    @classmethod
    def _has_one_source(cls, data: Any) -> Any:
        named = data.items() if isinstance(data, dict) else ()
        given = {key for key, each in named if key == "value" or each != ""}
        if given - {"columns"} not in _SOURCES:
            raise ValueError(
                'it must be {"input": NAME}, {"value": VALUE}, {"column": NAME} or '
                '{"step": ID, "output": NAME}'
            )
        return data

    @property
    def is_value(self) -> bool:
        return "value" in self.model_fields_set


class Step(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    id: str = Field(min_length=1, max_length=40)
    script_id: str = Field(min_length=1)
    each: str = ""  # one of its inputs that is given a list, or the workflow's sample sheet
    name_column: str = ""  # of that sheet
    bindings: dict[str, Binding] = Field(default_factory=dict, alias="with")
    spec: str = ""
    network: bool = False

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        is_object = isinstance(data, dict)
        return {key: each for key, each in data.items() if each is not None} if is_object else data

    @field_validator("script_id")
    @classmethod
    def _plain_id(cls, script_id: str) -> str:
        reference = parse_reference(script_id)
        return reference.id if reference and reference.kind == "script" else script_id

    @property
    def needs(self) -> list[str]:
        """The steps whose outputs it takes."""
        return list(dict.fromkeys(each.step for each in self.bindings.values() if each.step))


class Workflow(Stored):
    name: str
    description: str = ""
    inputs: list[Input] = Field(default_factory=list)
    steps: list[Step] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        # Steps are compared by their slugs, since the slugs name the nodes.
        kinds = {"input": [e.name for e in self.inputs], "step": [slug(e.id) for e in self.steps]}
        for kind, names in kinds.items():
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise ValueError(f"the {kind} `{twice}` is there twice")
        return self

    @property
    def last_steps(self) -> list[str]:
        """The steps whose outputs no other step takes. They give the workflow's outputs."""
        taken = {name for step in self.steps for name in step.needs}
        return [step.id for step in self.steps if step.id not in taken]

    def as_written(self) -> dict[str, Any]:
        """Return the workflow without its unset fields, since people read and edit this file."""
        written = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {"format_version": self.format_version} | written

    def to_json(self) -> str:
        return json.dumps(self.as_written(), indent=2, ensure_ascii=False) + "\n"


def workflows(project: ProjectFolder) -> Catalog[Workflow]:
    return Catalog(project, "workflow", Workflow)


def id_for(project: ProjectFolder, name: str) -> str:
    """The id of the workflow that has this name, else the first free one."""
    catalog = workflows(project)

    def fits(workflow_id: str) -> bool:
        if not os.path.lexists(catalog.folder / workflow_id / DEFINITION_FILE):
            return True
        return name.casefold() in (workflow_id, catalog.get(workflow_id).name.casefold())

    return next(filter(fits, numbered(slug(name))))


def node_id(workflow_id: str, step_id: str, label: str = "") -> str:
    """Return a node id such as `yearly.count.2019`. Slugs have no dots, so it cannot clash."""
    return f"{workflow_id}.{slug(step_id)}{f'.{label}' if label else ''}"


def definition_id(workflow_id: str) -> str:
    """The file id of a workflow's definition."""
    return f"analysis/workflows/{workflow_id}/{DEFINITION_FILE}"
