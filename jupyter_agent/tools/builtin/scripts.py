"""Listing, reading, creating and changing scripts."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import ValidationError, WithJsonSchema

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project.io_schema import IoSchema
from jupyter_agent.project.packages import LOCK_FILE, lock_of, with_packages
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
from jupyter_agent.project.scripts_content import new_files
from jupyter_agent.project.storage import explain, write_atomic
from jupyter_agent.runs import templates
from jupyter_agent.runs.diagnosis import INTERPRETERS
from jupyter_agent.runs.runtimes.base import Interpreter, Target
from jupyter_agent.runs.runtimes.installing import how_to_install_interpreter
from jupyter_agent.tools.actions.packages import Packages, with_installs
from jupyter_agent.tools.actions.previews import code_previews, schema_previews
from jupyter_agent.tools.actions.waiting import script_link
from jupyter_agent.tools.arguments import Name, Page, ScriptId, TemplateId, found, paged
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

SHOWN_CODE = 12_000
_PACKAGE_FIELDS = ("packages", "locked_packages")
_NO_CHUNK = (
    "This is a Quarto document with no code chunk, so nothing in it will run. "
    "For plain code, make the script again with script_type python or r."
)
# The tool's docstring describes the entries, in a third of the tokens that a schema would take.
Entries = Annotated[
    list[dict[str, Any]] | None, WithJsonSchema({"type": "array", "items": {"type": "object"}})
]


@builtin(
    "read",
    replay="list",
    label="List the scripts",
    evidence=("total",),
    subagents=("explore", "review"),
)
def list_project_scripts(ctx: Context, page: Page = 1) -> Done:
    """List the project's scripts. Before writing one, look here for one to reuse."""
    catalog = scripts(ctx.project)

    def describe(script_id: str) -> Result:
        try:
            return script_fields(ctx, script_id, catalog.get(script_id))
        except UserError as error:  # one broken manifest must not hide the others
            return {"script_id": script_id, "error": str(error)}

    return found({"project_id": ctx.project.id} | paged("scripts", catalog.ids(), page, describe))


@builtin(
    "read",
    replay="look",
    label="Read the script {script_id}",
    evidence=("content", "io_schema", "readme"),
    subagents=("explore", "review"),
    structural=("io_schema", *_PACKAGE_FIELDS),
)
def get_script(ctx: Context, script_id: ScriptId) -> Done:
    """Get a script's schema, README and code. Then run it with create_script_analysis, or change
    its files with edit_file.
    """
    script = scripts(ctx.project).get(script_id)
    snapshot = Snapshot(script_id, script, read_files(ctx.project, script_id))
    result = script_fields(ctx, script_id, script) | {
        "container_template_id": script.template_id or templates.default_template_id(ctx.project),
        "readme": snapshot.files.get(README_FILE, b"").decode(errors="replace"),
    }
    broken = ""
    try:
        result["io_schema"] = snapshot.schema.as_written()
        result |= _package_fields(snapshot)
    # Return the rest anyway, since the model needs the path to mend the file.
    except UserError as error:
        result["error"] = broken = str(error)
    if 0 < len(snapshot.files.get(snapshot.main_file, b"")) <= SHOWN_CODE:
        result["content"] = code_previews(snapshot)[0].text
    if script.is_cell:
        result["message"] = "It runs as a cell does, with each input as a variable."
    elif script.preload:
        result["message"] = "Its code finds `params`, and each table as a data frame, loaded."
    return _script_done(ctx, script_id, result).adding(
        {}, status="error" if broken else "done", error=broken
    )


@builtin(
    "write",
    replay="script",
    label="Create the script {name}",
    drafting="Writing a script…",
    structural=_PACKAGE_FIELDS,
)
def create_script(
    ctx: Context,
    name: Name,
    description: str = "",
    script_type: ScriptType | None = None,
    container_template_id: TemplateId = "",
    inputs: Entries = None,
    outputs: Entries = None,
    content: str = "",
    packages: list[str] | None = None,
) -> Action:
    """Save reusable code; then run it with create_script_analysis. Its run sees only its declared
    inputs, which it reads from ./params.json by name (shell: $PARAM_<NAME>), and writes its
    results to ./output/. A file arrives as {id, path, name, format}; a table's `path` is a clean
    CSV, `parquet` a typed copy, and each column alias holds the chosen column's name.

    Args:
        script_type: Always give it: the default is qmd where the template has Quarto, else python.
        inputs: Each {name, type, default?, required?, multiple?, label?, description?}. Types:
            string, text, number and integer (min?, max?), boolean, select (options), file, table
            (columns?: [{name: alias, multiple?}]).
        outputs: Each {name, path (a file or glob in output/), role? (TABLE, FIGURE), required?}.
        content: The main file. For jupyter, Python with `# %%` between cells.
        packages: Python packages that the template lacks, as in scipy or statsmodels>=0.14.
    """
    project = ctx.project
    target = templates.choose(project, container_template_id)
    present = _interpreters(ctx, target)
    kind: ScriptType = script_type or ("qmd" if "quarto" in (present or ()) else "python")
    try:
        schema = IoSchema.model_validate({"inputs": inputs or [], "outputs": outputs or []})
    except ValidationError as error:
        raise UserError(f"The schema has a mistake: {explain(error)}.") from error
    script = Script(
        name=name, description=description, type=kind, template_id=container_template_id
    )
    only_r = present is not None and "python" not in present
    files = new_files(script, schema, content, chunks="r" if only_r else "python")
    files = with_packages(files, packages or ())
    snapshot = Snapshot(scripts(project).next_id(name), script, files)
    wanted = Packages(ctx, snapshot, target)
    previews = [*code_previews(snapshot), *schema_previews(schema)]

    def perform() -> Done:
        script_id = scripts(project).create(name, script, files | wanted.install())
        result = script_fields(ctx, script_id, script) | {"script_key": script_id}
        result |= _template_fields(target, kind, present) | _package_fields(wanted.installed())
        if kind == "qmd" and content and "```{" not in content:
            result["warnings"] = [*result.get("warnings", ()), Quoting.of(_NO_CHUNK)]
        return _script_done(ctx, script_id, result)

    summary = f"Create the script {snapshot.id}"
    plan = Plan(frozenset(), summary, tuple(previews), snapshot.by_file_id())
    return Action(with_installs(plan, [wanted]), perform)


@builtin("write", replay="script", destructive=True, structural=_PACKAGE_FIELDS)
def update_script(
    ctx: Context,
    script_id: ScriptId,
    name: str = "",
    description: str = "",
    container_template_id: TemplateId = "",
    packages: list[str] | None = None,
) -> Action:
    """Change a script's name, description, template or packages. For its code or schema, use
    edit_file.

    Args:
        packages: All the Python packages that it is to have.
    """
    before = scripts(ctx.project).get(script_id)
    given = {"name": name.strip(), "description": description, "template_id": container_template_id}
    changes = {
        key: value for key, value in given.items() if value not in ("", getattr(before, key))
    }
    script = before.model_copy(update=changes)
    target = templates.choose(ctx.project, script.template_id)
    changed = [key.replace("template_id", "container_template_id") for key in changes]
    text = "\n".join(
        f"{key}: {value}" for key, value in zip(changed, changes.values(), strict=True)
    )
    old = {} if packages is None else read_files(ctx.project, script_id)
    snapshot = Snapshot(script_id, script, with_packages(old, packages or ()))
    wanted, lock = Packages(ctx, snapshot, target), lock_of(snapshot)
    if snapshot.files != old:
        changed.append("packages")
    if packages is not None:
        text += f"\npackages: {lock.describe() if lock else '(none)'}"

    def perform() -> Done:
        files = {**snapshot.files, **wanted.install()}
        if files != old:
            path = ctx.project.files.writable(f"analysis/scripts/{script_id}/{LOCK_FILE}")
            if LOCK_FILE in files:
                write_atomic(path, files[LOCK_FILE])
            else:
                path.unlink(missing_ok=True)
        if changes:
            scripts(ctx.project).save(script_id, script)
        return _script_done(
            ctx,
            script_id,
            script_fields(ctx, script_id, script)
            | _template_fields(target, script.type, _interpreters(ctx, target))
            | _package_fields(Snapshot(script_id, script, files))
            | {"script_key": script_id, "changed": changed},
        )

    previews = (Preview("Changes", text.strip() or "(none)"),)
    plan = Plan(frozenset(), f"Change the script {script_id}", previews)
    return Action(with_installs(plan, [wanted]), perform)


def script_fields(ctx: Context, script_id: str, script: Script) -> Result:
    folder = scripts(ctx.project).folder / script_id
    return {
        "script_id": script_id,
        "script_name": script.name,
        "description": script.description,
        "script_type": script.type,
        "script_file_path": str(folder / MAIN_FILES[script.type]),
        "io_schema_path": str(folder / SCHEMA_FILE),
    }


def _script_done(ctx: Context, script_id: str, result: Result) -> Done:
    return Done.on("script", script_id, result, links=script_link(ctx.project, script_id))


def _package_fields(script: Snapshot) -> Result:
    lock = lock_of(script)
    locked = [str(pin) for pin in lock.pins] if lock and lock.is_resolved else []
    return {"packages": lock.requirements, "locked_packages": locked} if lock else {}


def _interpreters(ctx: Context, target: Target) -> frozenset[Interpreter] | None:
    with suppress(UserError):  # a script can be written while its template is out of order
        return templates.runtime_for(ctx.project, target).interpreters(target)
    return None


def _template_fields(
    target: Target, kind: ScriptType, present: frozenset[Interpreter] | None
) -> Result:
    result: Result = {
        "container_template_id": target.template_id,
        "container_template_name": target.template.display_name or target.template_id,
    }
    needed = INTERPRETERS[kind]
    if present is not None and needed not in present:
        how = how_to_install_interpreter(target, needed)
        warning = f"Template `{target.template_id}` has no {needed}, which this script needs. {how}"
        result["warnings"] = [Quoting.of(warning)]
    return result
