"""Listing, viewing and writing files."""

import itertools
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.guard.redaction import REDACTED
from jupyter_agent.project.history import keep_in_history
from jupyter_agent.project.scripts import MAIN_FILES, language_of, scripts
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.reports.writing import after_write
from jupyter_agent.tables.encoding import open_text
from jupyter_agent.tools.actions.previews import diff_preview
from jupyter_agent.tools.arguments import Page, found, paged
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin
from jupyter_agent.tools.images import read_image

VIEW_BYTES = 20_000
LONGEST_LINE = 2_000
LARGEST_EDIT = 10 * 2**20
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")


def _data_files(result: Result) -> list[str]:
    """Return the listed ids, without the files that recording and replaying create."""
    ids = (each["file_id"] for each in result["files"])
    return [each for each in ids if not re.match(r"analysis/|.*\.(ipynb|toml)$", each)]


@builtin(
    "read",
    replay="list",
    compare=_data_files,
    label="List files {pattern}",
    evidence=("total", "files"),
    subagents=("explore", "review"),
    core=("pattern", "page"),
)
def list_files(ctx: Context, pattern: str = "", page: Page = 1) -> Done:
    """List the project's files, with their ids and sizes. Then preview a table with
    read_file_by_id, or look at any other file with view_file.

    Args:
        pattern: A folder, or a glob such as `*.csv` or `data/2025-*`. `NAME:` lists a data root.
            Results of runs are listed only under `analysis/nodes/`.
    """
    files = ctx.project.files

    def describe(file_id: str) -> Result:
        path = files.locate(file_id)
        return {"file_id": file_id, "path": str(path), "size": path.stat().st_size}

    result = paged("files", files.matching(ctx.file_id(pattern)), page, describe)
    if files.data_roots and not pattern:
        result["message"] = f"Data roots: {', '.join(f'{name}:' for name in files.data_roots)}"
    return found(result)


@builtin(
    "read",
    replay="preview",
    label="View {path}",
    file_argument="path",
    evidence=("content", "lines", "width", "height"),
    subagents=("explore", "review"),
    structural=("offset", "lines", "next_offset", "width", "height"),
)
def view_file(
    ctx: Context,
    path: str,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 400,
) -> Done:
    """Read lines of a text file, or look at an image such as a figure that a run made. For a
    table, use read_file_by_id.

    Args:
        offset: The first line to show, counted from 1.
        limit: The most lines to show.
    """
    real = ctx.readable(path)
    if real.is_dir():
        raise UserError(f"`{path}` is a folder.", hint="Use list_files.")
    file_id, is_image = ctx.project.files.id_of(real), real.suffix.lower() in IMAGES
    content = _image(real) if is_image else _lines(ctx, real, max(offset, 1), limit)
    return Done.on("file", file_id, {"path": str(real), "file_id": file_id} | content)


@builtin("write", replay="file", drafting="Writing a file…", destructive=True)
def write_file(ctx: Context, path: str, content: str) -> Action:
    """Create or replace a text file: a script's code or io_schema.json, a report's text, or
    analysis/STATE.md. For a small change, use edit_file. Make new scripts with create_script.
    """
    real = ctx.project.files.writable(ctx.file_id(path))
    before = _current(real)
    text = (before or b"").decode(errors="replace")
    if content.count(REDACTED) > text.count(REDACTED) and ctx.redactor.text(text) != text:
        raise UserError(
            f"`{path}` holds a credential, which this would replace with {REDACTED}.",
            hint="Change its other lines with edit_file.",
        )
    return _write_action(ctx, real, before, content)


@builtin("write", replay="file", drafting="Editing a file…", destructive=True)
def edit_file(
    ctx: Context, path: str, old: Annotated[str, Field(min_length=1)], new: str
) -> Action:
    """Replace one piece of a text file. After mending a script, run its node again.

    Args:
        old: The exact text to replace. It must occur exactly once.
    """
    real = ctx.project.files.writable(ctx.file_id(path))
    before = _current(ctx.readable(path)) or b""
    try:
        text = before.decode()
    except UnicodeDecodeError as error:
        raise UserError(f"`{path}` is not UTF-8 text, so it cannot be edited.") from error
    if "\r\n" in text and "\r" not in old:  # view_file shows Windows line ends as plain ones
        old, new = old.replace("\n", "\r\n"), new.replace("\r\n", "\n").replace("\n", "\r\n")
    first = text.find(old)
    if first < 0:
        raise UserError(f"`old` does not occur in `{path}`.", hint="Copy it from view_file.")
    if text.find(old, first + 1) >= 0:
        raise UserError(
            f"`old` occurs more than once in `{path}`.", hint="Include the lines around it."
        )
    return _write_action(ctx, real, before, text.replace(old, new))


def _current(real: Path) -> bytes | None:
    if not real.exists():
        return None
    if real.stat().st_size > LARGEST_EDIT:
        raise UserError(f"{real.name} is over {LARGEST_EDIT // 2**20} MiB, too large to rewrite.")
    return real.read_bytes()


def _write_action(ctx: Context, real: Path, before: bytes | None, content: str) -> Action:
    project = ctx.project
    file_id = project.files.id_of(real)
    after = content.encode(errors="replace")
    if before is None:
        preview = Preview(file_id, content, language_of(real.name))
    else:
        preview = diff_preview(file_id, before.decode(errors="replace"), content)
    plan = Plan(
        frozenset({"write"}),
        f"{'Write' if before is None else 'Change'} {file_id}",
        (preview,),
        {file_id: after},
        always_asks=_why_no_grant_covers(ctx, real),
    )

    def perform() -> Done:
        project.prepare()
        result = {"path": str(real), "file_id": file_id, "size": len(after)}
        if before is not None and before != after:
            result["history_path"] = str(keep_in_history(project, real.name, before))
        write_atomic(real, after)
        result |= after_write(
            project, real, ctx.redactor, ctx.own_runs, replayed=ctx.way_in == "replay"
        )
        result |= _unused_main_warning(ctx, real) | {"created": before is None}
        return Done.on("file", file_id, result, links={"open": file_id})

    return Action(plan, perform)


def _unused_main_warning(ctx: Context, real: Path) -> Result:
    """Return a warning if this is the main file of another script type, and so never runs."""
    catalog, script_id = scripts(ctx.project), real.parent.name
    if real.parent.parent == catalog.folder and real.name in MAIN_FILES.values():
        with suppress(UserError):
            kind = catalog.get(script_id).type
            if real.name != MAIN_FILES[kind]:
                warning = (
                    f"`{script_id}` is a {kind} script, so it runs {MAIN_FILES[kind]} and not "
                    f"{real.name}. Write that file, or make a script with the right script_type."
                )
                return {"warnings": [Quoting.of(warning)]}
    return {}


def _why_no_grant_covers(ctx: Context, real: Path) -> str:
    if not ctx.project.files.covered_by_grant(real):
        return "a file outside scripts, datasets and reports could run or steer without a container"
    # A notebook that is kept in a dataset's or a script's folder imports from there.
    if ctx.notebook and real.suffix == ".py" and Path.cwd() in real.parents[:2]:
        return "this notebook could import it, and so run it without a container"
    return ""


def _lines(ctx: Context, real: Path, offset: int, limit: int) -> Result:
    redact = ctx.redactor.text
    lines: list[str] = []
    room = VIEW_BYTES
    result: Result = {"offset": offset}
    with real.open("rb") as content:
        if not (file := open_text(content)):
            raise UserError(f"{real.name} is not text.", hint="For a table, use read_file_by_id.")
        for number in itertools.count(1):
            # Read in pieces, since one line may be the whole of a huge file.
            line = piece = file.readline(2 * LONGEST_LINE)
            while piece and not piece.endswith("\n"):
                piece = file.readline(2**20)
            if not line:
                break
            if number < offset:
                continue
            if len(line) > LONGEST_LINE:  # Redact first, or the cut could split a key.
                line = f"{redact(line)[:LONGEST_LINE]}… (line cut)\n"
            room -= len(json.dumps(line, ensure_ascii=False).encode())
            if len(lines) == limit or room < 0:
                result["next_offset"] = number
                break
            lines.append(line)
    return result | {"lines": len(lines), "content": "".join(lines)}


def _image(real: Path) -> Result:
    try:
        image, (width, height) = read_image(real)
    except ValueError as error:
        raise UserError(f"{real.name} cannot be opened as an image: {error}.") from error
    return {"width": width, "height": height, "image": image}
