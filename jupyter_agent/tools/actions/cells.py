"""A `%%script --name` cell as a script and a node, with a schema inferred from its options."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project import io_schema, storage
from jupyter_agent.project.history import keep_in_history
from jupyter_agent.project.ids import slug
from jupyter_agent.project.io_schema import InputType, IoSchema
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.scripts import (
    MAIN_FILES,
    README_FILE,
    SCHEMA_FILE,
    Script,
    ScriptType,
    Snapshot,
    read_files,
    scripts,
)
from jupyter_agent.project.scripts_content import main_file, new_files
from jupyter_agent.runs import records
from jupyter_agent.runs.parameters import is_frame, plain
from jupyter_agent.tools.actions.running import (
    gather,
    node_action,
    node_of_script,
    run_fields,
    running,
    saver,
)
from jupyter_agent.tools.calls import Action
from jupyter_agent.tools.context import Context

_TYPES: dict[str, ScriptType] = {kind: kind for kind in MAIN_FILES}
_OTHER_NAMES: dict[str, ScriptType] = {"bash": "shell", "sh": "shell", "quarto": "qmd"}
_INPUT_TYPES = ("string", "text", "number", "integer", "boolean", "file", "table")
# It stands for the cell's first line, so that a traceback's line numbers are the cell's too.
_FIRST_LINE = "# Saved from a %%script cell{}. Running that cell again replaces this file.\n"


@dataclass(frozen=True)
class ScriptCell:
    name: str
    code: str
    type: str
    template: str
    inputs: Sequence[str]  # NAME=VALUE, or NAME:TYPE=VALUE
    outputs: Sequence[str]  # NAME=FILE
    network: bool
    run: bool

    @property
    def script_id(self) -> str:
        return slug(self.name)


def plan(ctx: Context, cell: ScriptCell) -> Action:
    catalog, script_id = scripts(ctx.project), cell.script_id
    kind = (_TYPES | _OTHER_NAMES).get(cell.type.lower())
    if kind is None:
        hint = suggest(cell.type, _TYPES) or f"There are: {', '.join(_TYPES)}."
        raise UserError(f"There is no script type `{cell.type}`.", hint=hint)
    if not cell.name.strip():
        raise UserError("--name needs a name.")
    before = catalog.get(script_id) if script_id in catalog else None
    old = read_files(ctx.project, script_id) if before else {}
    script = Script(
        name=before.name if before else cell.name,
        description=before.description if before else "",
        type=kind,
        template_id=cell.template.removeprefix("@container:"),
        preload=kind in ("python", "r"),
    )
    schema, request = _inferred(ctx, cell, old.get(SCHEMA_FILE))
    code = cell.code
    if kind in ("python", "r", "shell"):
        code = _FIRST_LINE.format(", so `params` is loaded" if script.preload else "") + code
    written = new_files(script, schema, "") | {MAIN_FILES[kind]: main_file(kind, code)}
    if before:
        del written[README_FILE]
    dropped = {MAIN_FILES[before.type]} - {MAIN_FILES[kind]} if before else set()
    files = {name: data for name, data in (old | written).items() if name not in dropped}
    node_id, node = node_of_script(ctx, script_id, script)
    node = node.model_copy(update={"request_param": request, "network": cell.network})
    work = gather(ctx, node_id, node, script=Snapshot(script_id, script, files), run=cell.run)

    def save() -> str:
        folder = catalog.folder / script_id
        ctx.project.prepare()
        for name in (*written, *dropped):
            if old.get(name) == written.get(name):
                continue
            if name in old:
                _keep_in_history(ctx, node_id, name, old[name])
            if name in written:
                ctx.project.files.writable(str(folder / name))
                storage.write_atomic(folder / name, written[name])
            else:
                (folder / name).unlink(missing_ok=True)
        if script != before:  # last, since a script exists once it has its manifest
            catalog.save(script_id, script)
        return saver(ctx, work)()

    if cell.run:
        return running(ctx, work, save=save)
    return node_action(ctx, work, f"Save the script {script_id}", run_fields, save=save, run=False)


def _inferred(ctx: Context, cell: ScriptCell, old: bytes | None) -> tuple[IoSchema, dict[str, Any]]:
    """The schema and the request. No value is a default, or a new value would change the code."""
    try:
        where = f"analysis/scripts/{cell.script_id}/{SCHEMA_FILE}"
        earlier = storage.parse(old or b"{}", IoSchema, where).as_written()
    except UserError as error:  # it holds someone's edits, which must not go unnoticed
        error.hint = error.hint or "Mend it, or delete it and the cell makes it anew."
        raise
    inputs, request = [], {}
    for key, texts in io_schema.assignments(cell.inputs).items():
        name, colon, stated = key.rpartition(":")
        if not (colon and name and stated in _INPUT_TYPES):
            name, stated = key, ""
        as_text = stated in ("string", "text", "file")
        values = [text if as_text else io_schema.literal(text) for text in texts]
        request[name] = values[0] if len(values) == 1 else values
        kind, multiple = _type_of(ctx, name, request[name], stated)
        entry: dict[str, Any] = {"name": name, "type": kind}
        inputs.append(
            _enriched(entry | ({"multiple": True} if multiple else {}), earlier["inputs"])
        )
    outputs = [
        _enriched({"name": name, "path": path}, earlier["outputs"])
        for name, paths in io_schema.assignments(cell.outputs).items()
        for path in paths
    ]
    try:
        return IoSchema.model_validate({"inputs": inputs, "outputs": outputs}), request
    except ValidationError as error:
        raise UserError(f"The cell's -i or -o has a mistake: {storage.explain(error)}.") from error


def _enriched(entry: dict[str, Any], earlier: list[dict[str, Any]]) -> dict[str, Any]:
    """Keep the labels, limits and choices that were added to the schema's file."""
    for known in earlier:
        kinds = (known.get("type", "string"), entry.get("type", "string"))
        fits = kinds[0] == kinds[1] or kinds in (("text", "string"), ("number", "integer"))
        fits = fits or (kinds[0] == "select" and kinds[1] not in ("file", "table"))
        same = all(known.get(key) == entry.get(key) for key in ("name", "multiple"))
        added = known.keys() - entry.keys()
        if same and fits and added:
            return known | {key: entry[key] for key in ("path",) if key in entry}
    return entry


def _type_of(ctx: Context, name: str, value: Any, stated: str = "") -> tuple[str, bool]:
    """An input's type, and whether it takes a list."""
    reference = parse_reference(value)
    if reference and reference.variable:
        value = ctx.variable(reference.variable)
        if is_frame(value) and (value.__class__.__name__ != "Series" or stated == "table"):
            return stated or "table", False
        if getattr(value, "ndim", 0) == 1:
            value = plain(value)
    is_path = bool(reference and reference.kind == "file")
    if not isinstance(value, list | tuple | set | range):
        return stated or _one_type(ctx, name, value, is_path), False
    kinds = {
        _one_type(ctx, name, item, is_path) if reference else _type_of(ctx, name, item)[0]
        for item in (() if stated else value)
    }
    for mixed, widest in (({"integer", "number"}, "number"), ({"file", "table"}, "file")):
        kinds = {widest} if kinds == mixed else kinds
    return stated or (kinds.pop() if len(kinds) == 1 else "string"), True


def _one_type(ctx: Context, name: str, value: Any, is_path: bool) -> InputType:
    from jupyter_agent.tables import is_table

    reference = parse_reference(value)
    if is_frame(value) or (isinstance(value, Mapping) and "file" in value):
        named = value.get("file") if isinstance(value, Mapping) else None
        if isinstance(named, str) and not named.startswith("@var:"):
            ctx.admit(named)
        return "table"
    if reference and reference.kind in ("dataset", "analysis_node"):
        return "file"
    if isinstance(value, os.PathLike) or (is_path and isinstance(value, str)):
        named = os.fsdecode(ctx.project.files.held(value))
        ctx.admit(named)
        path = ctx.project.files.readable(ctx.file_id(named), must_exist=False)
        return "table" if path.is_file() and is_table(path) else "file"
    kinds: dict[Any, InputType] = {bool: "boolean", int: "integer", float: "number", str: "string"}
    if isinstance(value, str | datetime.date):
        return "string"
    if kind := kinds.get(type(plain(value))):
        return kind
    raise UserError(
        f"The input `{name}` is a {type(value).__name__}, which a script cannot take.",
        hint="Pass text, a number, a boolean, a date, a path, a DataFrame, or a list of these.",
    )


def _keep_in_history(ctx: Context, node_id: str, name: str, content: bytes) -> None:
    """What is replaced is never lost. What the node last ran is in that run's folder."""
    run_id = records.latest_id(ctx.project, node_id)
    ran = records.node_folder(ctx.project, node_id) / "runs" / run_id / name
    if not (run_id and ran.is_file() and ran.read_bytes() == content):
        keep_in_history(ctx.project, name, content)
