"""io_schema.json: what a script takes and what it makes."""

import ast
import fnmatch
import json
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from jupyter_agent.errors import UserError
from jupyter_agent.project.storage import Stored

InputType = Literal[
    "string", "text", "number", "integer", "boolean", "select", "json", "file", "table"
]
Scalar = str | int | float | bool

# The keys of params.json that are not inputs.
OWN_PARAMS = ("output_dir", "node_cached_dir")
# The keys of a table that are not chosen columns: in a request, and in params.json.
TABLE_KEYS = ("file", "sheet", "options")
FILE_KEYS = ("id", "path", "name", "format", "parquet", "source", "types")


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    name: str = Field(min_length=1)
    label: str = ""
    description: str = ""


class Column(_Entry):
    """A part that one of a table's columns plays; the name is its alias."""

    multiple: bool = False
    required: bool = True

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_enough(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @field_validator("name")
    @classmethod
    def _free(cls, name: str) -> str:
        if name in (*TABLE_KEYS, *FILE_KEYS):
            raise ValueError(f"a table has its own `{name}`; call the column `{name}_column`")
        return name


class Input(_Entry):
    type: InputType = "string"
    default: Any = None
    required: bool = True
    multiple: bool = False
    min: float | None = None
    max: float | None = None
    options: list[Scalar] = Field(default_factory=list)
    columns: list[Column] = Field(default_factory=list)
    lazy: bool = False  # The script gets the table as the path of a Parquet file.
    # True if the type was guessed from the first value. An `integer` may then be a fraction later,
    # and a list of `string` may have numbers in it.
    inferred: bool = False

    @model_validator(mode="before")
    @classmethod
    def _optional_with_a_default(cls, data: Any) -> Any:
        if isinstance(data, dict) and "default" in data:
            return {"required": False} | data
        return data

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.name in OWN_PARAMS:
            raise ValueError(f"params.json has its own `{self.name}`")
        if (self.type == "select") != bool(self.options):
            raise ValueError("a select needs `options`, and no other type has them")
        if (self.columns or self.lazy) and self.type != "table":
            raise ValueError(f"only a table has `{'columns' if self.columns else 'lazy'}`")
        if (self.min, self.max) != (None, None) and self.type not in ("number", "integer"):
            raise ValueError("only a number or an integer has `min` and `max`")
        _distinct(self.columns)
        if self.default is not None and not self.takes_files:
            for value in self.items(self.default):
                if not str(value).startswith("@var:") and (problem := self.problem(value)):
                    raise ValueError(f"the default {problem}")
        return self

    @property
    def takes_files(self) -> bool:
        return self.type in ("file", "table")

    def items(self, value: Any) -> list[Any]:
        """A value as a list. One value is enough for an input that takes several."""
        return value if self.multiple and isinstance(value, list) else [value]

    def problem(self, value: Any) -> str:
        """What is wrong with one plain value, if anything. It never quotes the value."""
        if self.type == "select":
            fits = any(value == each and _is_bool(value) == _is_bool(each) for each in self.options)
            return "" if fits else f"must be one of {json.dumps(self.options, ensure_ascii=False)}"
        if self.type == "json":
            return "" if is_json(value) else "must be text, a number, or a list or dict of those"
        if self.type == "boolean":
            return "" if _is_bool(value) else "must be true or false"
        if self.type in ("string", "text"):
            if not isinstance(value, str):
                return "must be text"
            return "" if value.encode(errors="replace").decode() == value else "is not valid text"
        if type(value) not in (int, float) or (type(value) is float and not math.isfinite(value)):
            return "must be an integer" if self.type == "integer" else "must be a finite number"
        if self.type == "integer" and value != int(value) and not self.inferred:
            return "must be an integer"
        if self.min is not None and value < self.min:
            return f"must be at least {self.min:.15g}"
        if self.max is not None and value > self.max:
            return f"must be at most {self.max:.15g}"
        return ""

    def from_text(self, text: str) -> Any:
        """Parse text that a person typed for this input. Validation happens later."""
        if text.startswith("@"):
            return text
        parsed = literal(text)
        if self.type == "json" or (self.multiple and isinstance(parsed, list)):
            return parsed
        if self.type == "select":
            named = (each for each in self.options if each in (text, parsed))
            return next(named, text)
        if self.type == "boolean":
            return {"yes": True, "1": True, "no": False, "0": False}.get(text.lower(), parsed)
        if self.type in ("number", "integer"):
            for kind in (int, float):
                try:
                    return kind(text)
                except ValueError:
                    continue
        return parsed if self.type == "table" and isinstance(parsed, dict) else text


class Output(_Entry):
    path: str = Field(min_length=1)  # a file, folder or glob within output/
    role: str = ""
    required: bool = True

    @field_validator("path")
    @classmethod
    def _inside_output(cls, path: str) -> str:
        path = path.removeprefix("./").removeprefix("output/").rstrip("/")
        if not path or path.startswith("/") or ".." in path.split("/"):
            raise ValueError("it must be a path within output/")
        return path

    def covers(self, file: str) -> bool:
        """Whether a file, given by its path within output/, is this output or part of it."""
        return f"{file}/".startswith(f"{self.path}/") or fnmatch.fnmatchcase(
            file, self.path.replace("**/", "*")
        )


class IoSchema(Stored):
    inputs: list[Input] = Field(default_factory=list)
    outputs: list[Output] = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        _distinct(self.inputs)
        _distinct(self.outputs)
        return self

    def as_written(self) -> dict[str, Any]:
        """Return the schema without its unset fields, since people read and edit this file."""
        written = self.model_dump(mode="json", exclude_unset=True)
        return {"format_version": self.format_version, "inputs": [], "outputs": []} | written

    def to_json(self) -> str:
        return json.dumps(self.as_written(), indent=2, ensure_ascii=False) + "\n"


def literal(text: str) -> Any:
    """Parse text as JSON if possible (`3`, `true`, `[1, 2]`), or else keep it (`007`)."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return text if value is None or (type(value) is float and not math.isfinite(value)) else value


def typed_list(text: object) -> list[Any] | None:
    """The list that a text spells out, in JSON or in Python. None for anything else."""
    if isinstance(text, str) and text.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError):
                return items if isinstance(items := parse(text.strip()), list) else None
    return None


def assignments(typed: Iterable[str]) -> dict[str, list[str]]:
    """The values of each name in `NAME=VALUE ...`. A name may come several times."""
    values: dict[str, list[str]] = {}
    for each in typed:
        name, equals, value = each.partition("=")
        if not (name and equals):
            raise UserError(f"`{each}` is not of the form NAME=VALUE.")
        values.setdefault(name, []).append(value)
    return values


def is_json(value: Any) -> bool:
    """Return whether a value survives a round trip through JSON. A numeric key does not."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError, RecursionError):
        return False


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool)


def _distinct(entries: Iterable[_Entry]) -> None:
    for name, count in Counter(entry.name for entry in entries).items():
        if count > 1:
            raise ValueError(f"the name `{name}` is used twice")
