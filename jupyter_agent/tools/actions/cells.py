"""Saving a cell's code as a script with a node, as `%%script --name` does."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project import io_schema, storage
from jupyter_agent.project.history import keep_in_history
from jupyter_agent.project.ids import numbered, slug
from jupyter_agent.project.io_schema import IoSchema
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.packages import LOCK_FILE, with_packages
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
from jupyter_agent.runs.cache import files_in
from jupyter_agent.runs.parameters import Resolver
from jupyter_agent.runs.unused import QUICK
from jupyter_agent.runs.work import Work
from jupyter_agent.tools.actions.inferring import infer_schema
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
_TYPE_ALIASES: dict[str, ScriptType] = {"bash": "shell", "sh": "shell", "quarto": "qmd"}
_INPUT_TYPES = ("string", "text", "number", "integer", "boolean", "json", "file", "table", "lazy")
_FORMAT_1_HEADER = re.compile(rb"\A# Saved from a %%script cell.*\n")


@dataclass(frozen=True)
class ScriptCell:
    name: str
    code: str
    type: str = "python"
    # These have the form of `request_param`.
    inputs: Mapping[str, Any] = field(default_factory=dict)
    # The type of any input that is not here is inferred.
    input_types: Mapping[str, str] = field(default_factory=dict)
    # These are the paths that each named output must produce.
    outputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    description: str = ""
    template: str = ""
    spec: str = ""
    network: bool = False
    packages: Sequence[str] = ()  # Each is a requirement, such as `scipy>=1.11`.


@dataclass(frozen=True)
class Draft:
    """A cell that is ready to be saved and run. Nothing has been written yet."""

    work: Work
    replaced: Mapping[str, bytes]  # These are the script's current files, if it exists.
    save: Callable[[], str]  # This writes the script and the node, and returns the node's id.


def plan(
    ctx: Context, cell: ScriptCell, script_id: str, *, run: bool = True, timeout: float = 600
) -> Action:
    """Plan to save a cell as the script with this id, replacing any such script, and run it."""
    made = draft(ctx, cell, script_id, run=run)
    if run:
        return running(ctx, made.work, save=made.save, timeout=timeout)
    summary = f"Save the script {script_id}"
    return node_action(ctx, made.work, summary, run_fields, save=made.save, run=False)


def draft(
    ctx: Context, cell: ScriptCell, script_id: str, *, run: bool = True, source: str = ""
) -> Draft:
    """Prepare a cell's script and node without writing them.

    `source`, if given, becomes the node's `creation_source`.
    """
    catalog, kind = scripts(ctx.project), script_type(cell.type)
    before = catalog.get(script_id) if script_id in catalog else None
    old = read_files(ctx.project, script_id) if before else {}
    script = Script(
        name=before.name if before else cell.name,
        description=cell.description or (before.description if before else ""),
        type=kind,
        template_id=cell.template.removeprefix("@container:"),
        preload=kind in ("python", "r"),
    )
    earlier = _saved_schema(script_id, old)
    schema = infer_schema(ctx, cell.inputs, cell.input_types, cell.outputs, earlier)
    if raw := _inputs_read_as_files(ctx, cell, schema):
        stated = {**cell.input_types, **dict.fromkeys(raw, "file")}
        schema = infer_schema(ctx, cell.inputs, stated, cell.outputs, earlier)
    main = MAIN_FILES[kind]
    written = new_files(script, schema, "") | {main: main_file(kind, cell.code)}
    # Approvals and recordings rest on the exact bytes, so what has not changed is left as it is.
    if SCHEMA_FILE in old and schema.model_dump() == earlier.model_dump():
        del written[SCHEMA_FILE]
    if main in old and _FORMAT_1_HEADER.sub(b"", old[main]).rstrip() == written[main].rstrip():
        del written[main]
        if before and not before.preload:  # The saved code loads its own inputs.
            kept = {"preload": False, "format_version": before.format_version}
            script = script.model_copy(update=kept)
    if before:
        del written[README_FILE]
    dropped = {MAIN_FILES[before.type]} - {main} if before else set()
    if lock := with_packages(old, cell.packages).get(LOCK_FILE):
        written[LOCK_FILE] = lock
    else:
        dropped.add(LOCK_FILE)
    files = {name: data for name, data in (old | written).items() if name not in dropped}
    node_id, node = node_of_script(ctx, script_id, script)
    asked = {"request_param": dict(cell.inputs), "network": cell.network}
    # A quick question's script that a person has changed is theirs, so `clean` must keep it.
    is_taken_over = node.creation_source == QUICK and files != old
    asked["creation_source"] = source or ("" if is_taken_over else node.creation_source)
    node = node.model_copy(update=asked | {"spec_id": cell.spec or node.spec_id})
    work = gather(ctx, node_id, node, script=Snapshot(script_id, script, files), run=run)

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
        if script != before:  # The manifest goes last, because the script exists once it has one.
            catalog.save(script_id, script)
        return saver(ctx, work)()

    return Draft(work, old, save)


def script_type(name: str) -> ScriptType:
    if kind := (_TYPES | _TYPE_ALIASES).get(name.lower()):
        return kind
    hint = suggest(name, _TYPES) or f"There are: {', '.join(_TYPES)}."
    raise UserError(f"There is no script type `{name}`.", hint=hint)


def id_for(ctx: Context, name: str) -> str:
    """Return the id of the script that a person means by a name.

    Names that differ in a symbol, such as `growth+5%` and `growth-5%`, get different ids.
    """
    catalog, node_catalog = scripts(ctx.project), nodes(ctx.project)

    def is_meant(script_id: str) -> bool:
        try:
            if script_id not in catalog or _name_words(catalog.get(script_id).name) == _name_words(
                name
            ):
                return True
            source = (
                node_catalog.get(script_id).creation_source if script_id in node_catalog else ""
            )
        except UserError:  # A manifest has a mistake, which the call will report.
            return True
        # A script that no cell created, such as one from a frozen turn, is known by its id.
        return name == script_id and source != ctx.way_in

    return next(filter(is_meant, numbered(slug(name))))


def typed_inputs(
    options: Sequence[str], code: str, kind: ScriptType
) -> tuple[dict[str, Any], dict[str, str]]:
    """Parse NAME=VALUE and NAME:TYPE=VALUE options into their values and their stated types."""
    inputs, types = {}, {}
    for key, texts in io_schema.assignments(options).items():
        name, colon, stated = key.rpartition(":")
        if not (colon and name and stated in _INPUT_TYPES):
            name, stated = key, ""
        as_text = stated in ("string", "text", "file")
        values = [text if as_text else io_schema.literal(text) for text in texts]
        inputs[name] = values[0] if len(values) == 1 else values
        # For compatibility, code that reads `params` gets text even if a file has that name.
        if not stated and not _uses_only_variable(code, kind, name):
            items = values if len(values) > 1 or not isinstance(values[0], list) else values[0]
            is_text = all(isinstance(each, str) and not each.startswith("@") for each in items)
            stated = "string" if is_text else ""
        types[name] = stated
    return inputs, types


def _inputs_read_as_files(ctx: Context, cell: ScriptCell, schema: IoSchema) -> list[str]:
    """Return the table inputs that must be passed as plain files.

    For compatibility, code that reads an archive or a statistics file from `params` gets the file
    itself.
    """
    from jupyter_agent.tables.formats import PACKAGES, file_format

    tables = [
        each
        for each in schema.inputs
        if each.type == "table" and not cell.input_types.get(each.name)
        if not isinstance(cell.inputs[each.name], Mapping)
        if not _uses_only_variable(cell.code, script_type(cell.type), each.name)
    ]
    found = Resolver(ctx.project, ctx.variable, ctx.own_runs).resolve(tables, cell.inputs)
    return [
        name
        for name, value in found.values.items()
        if any(file_format(file.path) in ("zip", *PACKAGES) for file in files_in(value))
    ]


def _uses_only_variable(code: str, kind: ScriptType, name: str) -> bool:
    """Return whether the code uses an input as a variable, and never through `params`."""
    word = re.escape(name)
    as_key = re.search(rf"""params\W+(get\W+)?{word}\b""", code)
    as_variable = re.search(rf"""(?<![\w"'$.]){word}\b""", code)
    return kind in ("python", "r") and bool(as_variable) and not as_key


def _name_words(name: str) -> list[str]:
    """Return a name's words in lower case, without the punctuation between them."""
    return re.sub(r"(?<=\w)-(?=\w)|[,:;'\"()?]", " ", name.casefold()).split()


def _saved_schema(script_id: str, files: Mapping[str, bytes]) -> IoSchema:
    try:
        where = f"analysis/scripts/{script_id}/{SCHEMA_FILE}"
        return storage.parse(files.get(SCHEMA_FILE) or b"{}", IoSchema, where)
    # The file holds someone's edits, so it must not be silently replaced.
    except UserError as error:
        error.hint = error.hint or "Mend it, or delete it and the cell makes it anew."
        raise


def _keep_in_history(ctx: Context, node_id: str, name: str, content: bytes) -> None:
    """Keep a file that is being replaced, unless the node's latest run has a copy of it."""
    run_id = records.latest_id(ctx.project, node_id)
    ran = records.node_folder(ctx.project, node_id) / "runs" / run_id / name
    if not (run_id and ran.is_file() and ran.read_bytes() == content):
        keep_in_history(ctx.project, name, content)
