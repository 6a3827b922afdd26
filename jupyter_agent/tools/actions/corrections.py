"""The reader's options as a person types them, and saving them for later readings."""

import json
from collections.abc import Mapping
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project import storage
from jupyter_agent.tables import ReadOptions, TableError, preview_file
from jupyter_agent.tables.corrections import (
    FILE_ID,
    Correction,
    CorrectionsFile,
    file_id_of,
    pattern_of,
)
from jupyter_agent.tables.reader import validated
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.wording import counted

# Each of these is given once for every column, as in `--type zip=text`.
_BY_COLUMN = {"types": "--type", "rename": "--rename"}


def from_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the reader's options from the flags of `%agent_show` or `jupyter-agent preview`."""
    options = {name: flags.get(name) for name in ReadOptions.model_fields}
    for name, flag in _BY_COLUMN.items():
        if not all("=" in pair for pair in options[name] or ()):
            example = "zip=text" if name == "types" else "Umsatz=revenue"
            raise UserError(f"{flag} takes a column and a value, as in {flag} {example}.")
        options[name] = dict(pair.rsplit("=", 1) for pair in options[name] or ()) or None
    if header := options["header"]:
        rows = header.strip("[]").replace(" ", "").split(",")
        if header.lower() in ("none", "false", "no"):
            options["header"] = False
        elif all(map(str.isdecimal, rows)):
            options["header"] = list(map(int, rows)) if len(rows) > 1 else int(rows[0])
        else:
            raise UserError("--header takes a row such as 3, rows such as 3,4, or none.")
    try:
        return validated(options).given
    except TableError as error:
        raise UserError(f"T{str(error)[1:]}.") from error


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """Return the command-line words that `from_flags` would parse into these options."""
    words = []
    for name, value in options.items():
        if name in _BY_COLUMN:
            for flag, pair in ((_BY_COLUMN[name], f"{key}={each}") for key, each in value.items()):
                # A word that starts with a hyphen would pass for a flag.
                words += [f"{flag}={pair}"] if pair.startswith("-") else [flag, pair]
        elif name == "dayfirst":
            words.append("--dayfirst" if value else "--monthfirst")
        elif name == "header":
            rows = value if isinstance(value, list) else [value]
            words += ["--header", ",".join(map(str, rows)) if value else "none"]
        elif value is not None:
            words += [f"--{name}", "tab" if value == "\t" else value]
    return words


@internal("write")
def save_correction(
    ctx: Context, file_id: str, files: str, sheet: str, options: dict[str, Any]
) -> Action:
    """Save reader options for the files that match `files`, or for this file if that is empty."""
    root, real = ctx.project.root, ctx.readable(file_id)
    if not options and not sheet:
        raise UserError("There is no option to save.", hint="Give one, such as --dayfirst.")
    try:
        # Reading the file first rejects bad options, and gives the sheet's exact name.
        preview = preview_file(real, sheet, 0, options, root=root)
    except TableError as error:
        raise UserError(str(error), discreet=error.discreet) from error
    files = files.removeprefix("@file:") or pattern_of(real, root)
    new = Correction(files=files, sheet=sheet and preview.main, options=ReadOptions(**options))
    if not new.fits(name := file_id_of(real, root)):
        raise UserError(
            f"The pattern `{files}` does not fit `{name}`, so nothing was saved.",
            hint="Give a path from the project's root, or a name for any folder, as in "
            "sales-*.csv. A run's output takes no corrections.",
        )

    def perform() -> Result:
        kept, merged = [], new.options
        for old in _stored(ctx):
            if old.files != new.files or bool(old.options.given) != bool(options):
                kept.append(old)
            elif options and old.sheet == new.sheet:
                merged = new.options.over(old.options)
            elif options:
                kept.append(old)
        _store(ctx, [*kept, new.model_copy(update={"options": merged})])
        what = f"the sheet `{new.sheet}` of `{files}`" if new.sheet else f"`{files}`"
        effect = "get this correction" if options else "read it by default"
        return {"message": f"Saved for {what} in {FILE_ID}. The agent and scripts now {effect}."}

    return Action(Plan(frozenset(), f"Save a correction for {files}"), perform)


@internal("write")
def forget_corrections(ctx: Context, file_id: str) -> Action:
    name = file_id_of(ctx.readable(file_id), ctx.project.root)

    def perform() -> Result:
        stored = _stored(ctx)
        if not (gone := [each.files for each in stored if each.fits(name)]):
            return {"message": "No correction is saved for this file."}
        _store(ctx, [each for each in stored if not each.fits(name)])
        patterns = ", ".join(f"`{each}`" for each in dict.fromkeys(gone))
        return {"message": f"Removed {counted(len(gone), 'correction')}, for {patterns}."}

    return Action(Plan(frozenset(), f"Remove the corrections for {name}"), perform)


def _stored(ctx: Context) -> list[Correction]:
    try:
        return CorrectionsFile.of(ctx.project.root).corrections
    except TableError as error:
        raise UserError(f"{error}.") from error


def _store(ctx: Context, corrections: list[Correction]) -> None:
    entries = [each.model_dump(exclude_defaults=True) for each in corrections]
    content = {"format_version": CorrectionsFile().format_version, "corrections": entries}
    ctx.project.prepare()
    path = ctx.project.files.inside(ctx.project.root / FILE_ID)
    storage.write_atomic(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
