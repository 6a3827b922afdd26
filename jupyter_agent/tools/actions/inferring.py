"""A cell's schema, inferred from the values that it is given."""

import datetime
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from jupyter_agent.databases.queries import is_query
from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.io_schema import InputType, IoSchema, is_json
from jupyter_agent.project.references import parse_reference
from jupyter_agent.runs import records
from jupyter_agent.runs.input_files import find_input
from jupyter_agent.runs.variables import (
    familiar,
    is_array,
    is_frame,
    is_series,
    items_of,
    plain,
    plain_items,
)
from jupyter_agent.tools.context import Context

_PLAIN: dict[type, InputType] = {bool: "boolean", int: "integer", float: "number", str: "string"}
_WIDEST = {frozenset({"integer", "number"}): "number", frozenset({"file", "table"}): "file"}


def infer_schema(
    ctx: Context,
    inputs: Mapping[str, Any],
    stated: Mapping[str, str],
    outputs: Mapping[str, Sequence[str]],
    earlier: IoSchema,
) -> IoSchema:
    """Infer a schema from a cell's input values and output paths.

    No value is stored as a default, because each new value would then change the script.
    """
    known = earlier.as_written()
    entries: list[dict[str, Any]] = [
        _entry(ctx, name, value, "table") | {"lazy": True}
        if stated.get(name) == "lazy" or _asks_for_lazy(ctx, value)
        else _entry(ctx, name, value, stated.get(name, ""))
        for name, value in inputs.items()
    ]
    strict = {each.name for each in earlier.inputs if each.type == "integer" and not each.inferred}
    for entry in entries:
        if entry["type"] == "integer" and not (
            stated.get(entry["name"]) or entry["name"] in strict
        ):
            entry["inferred"] = True
    made = [{"name": name, "path": path} for name, paths in outputs.items() for path in paths]
    try:
        return IoSchema.model_validate(
            {
                "inputs": [_with_saved_fields(entry, known["inputs"]) for entry in entries],
                "outputs": [_with_saved_fields(entry, known["outputs"]) for entry in made],
            }
        )
    except ValidationError as error:
        raise UserError(f"An input or output has a mistake: {storage.explain(error)}.") from error


def admit_files(ctx: Context, value: Any, is_path: bool = False) -> None:
    """Let a run read the files that an input names, also outside the project.

    Call this only with a value that a person typed, never with one from the model.
    """
    reference = parse_reference(value)
    is_path = is_path or bool(reference and reference.kind == "file")
    if reference and reference.variable:
        value = ctx.variable(reference.variable)
    if isinstance(value, list | tuple | set):
        for item in value:
            admit_files(ctx, item, is_path)
    elif isinstance(value, Mapping) and isinstance(value.get("file"), str):
        admit_files(ctx, value["file"], not value["file"].startswith("@var:"))
    elif is_query(value) and str(value.get("database")).startswith("@file:"):
        admit_files(ctx, value["database"])
    elif isinstance(value, os.PathLike) or (is_path and isinstance(value, str)):
        ctx.admit(os.fsdecode(ctx.project.files.from_variable(value)))


def _asks_for_lazy(ctx: Context, value: Any) -> bool:
    if (reference := parse_reference(value)) and reference.variable:
        value = ctx.variable(reference.variable)
    if isinstance(value, list):
        return any(isinstance(item, dict) and _asks_for_lazy(ctx, item) for item in value)
    return _is_table(value) and value.get("lazy") is True


def _is_table(value: Any) -> bool:
    return isinstance(value, Mapping) and ("file" in value or {"database", "sql"} <= value.keys())


def _with_saved_fields(entry: dict[str, Any], earlier: list[dict[str, Any]]) -> dict[str, Any]:
    """Keep the labels, limits and choices that were added to the schema's file."""
    for known in earlier:
        kinds = (known.get("type", "string"), entry.get("type", "string"))
        fits = kinds[0] == kinds[1] or kinds in (("text", "string"), ("number", "integer"))
        fits = fits or (kinds[0] == "select" and kinds[1] not in ("file", "table"))
        same = all(known.get(key) == entry.get(key) for key in ("name", "multiple", "lazy"))
        added = known.keys() - entry.keys() - {"inferred"}
        if same and fits and added:
            return known | {key: entry[key] for key in ("path", "required") if key in entry}
    return entry


def _entry(ctx: Context, name: str, value: Any, stated: str) -> dict[str, Any]:
    """Return the schema entry for one input. `stated` is its declared type, if any."""
    reference = parse_reference(value)
    if variable := reference and reference.variable:
        value = familiar(ctx.variable(variable))
    if is_frame(value) and (stated == "table" or not is_series(value)):
        return {"name": name, "type": stated or "table"}
    if value is None:  # JSON passes on whatever value the variable has in a later run.
        return {"name": name, "type": stated or "json", "required": False}
    is_path = bool(reference and reference.kind == "file")
    if is_array(value):
        items = [item for item in items_of(value) if item is not None]
    elif isinstance(value, list | tuple | set | range) and stated != "json":
        items = list(value)
    else:
        return {"name": name, "type": stated or _type(ctx, name, value, is_path, not variable)}
    kinds = frozenset(
        _type(ctx, name, item, is_path, False) if variable else _entry(ctx, name, item, "")["type"]
        for item in (() if stated else items)
    )
    if not is_array(value) and ("json" in kinds or {"boolean"} < kinds):
        return {"name": name, "type": "json"}
    mixed = "json" if {"boolean", "json"} & kinds else "string"
    kind = stated or (next(iter(kinds)) if len(kinds) == 1 else _WIDEST.get(kinds, mixed))
    entry = {"name": name, "type": kind, "multiple": True} | ({} if items else {"required": False})
    is_mixed = variable and kind == "string" and kinds & {"integer", "number"}
    return entry | {"inferred": True} if is_mixed else entry


def _type(ctx: Context, name: str, value: Any, is_path: bool, is_literal: bool) -> InputType:
    """Infer one value's type. Literal text is a file if the project has one with that id."""
    reference = parse_reference(value)
    if is_frame(value) or _is_table(value):
        return "table"
    if reference and reference.kind in ("dataset", "analysis_node"):
        return "file"
    if isinstance(value, os.PathLike) or (is_path and isinstance(value, str)):
        return _file_type(ctx, ctx.file_id(os.fsdecode(ctx.project.files.from_variable(value))))
    if is_literal and isinstance(value, str) and _names_a_file(ctx, value):
        return _file_type(ctx, value)
    if isinstance(value, str | datetime.date):
        return "string"
    if kind := _PLAIN.get(type(plain(value))):
        return kind
    # A matrix must not be passed as a list.
    if not getattr(value, "ndim", 0) and is_json(plain_items(value)):
        return "json"
    raise UserError(
        f"The input `{name}` is a {type(value).__name__} that a script cannot take.",
        hint="Pass text, a number, a boolean, a date, None, a path, a DataFrame, a Series, or a "
        "list or dict of plain values. A dict's keys must be text.",
    )


def _names_a_file(ctx: Context, text: str) -> bool:
    with suppress(UserError, OSError):
        is_name = bool(os.path.splitext(text)[1]) and not text.startswith(("/", "~", ".."))  # noqa: PTH122
        return is_name and bool(records.producer(text) or ctx.project.files.locate(text).is_file())
    return False


def _file_type(ctx: Context, file_id: str) -> InputType:
    from jupyter_agent.tables import is_table

    files = ctx.project.files
    path = files.readable(file_id, must_exist=False)
    if records.producer(files.normal_id(file_id)):
        # Use the run that the script will get, since the node's latest may be another batch's.
        with suppress(UserError):
            path = find_input(ctx.project, file_id, ctx.own_runs).path
    return "table" if is_table(path) else "file"
