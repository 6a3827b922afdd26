"""Naming, reading and writing the files of recordings."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress

from jupyter_agent.agent.replay.portable import PathPlaceholders, fingerprint, map_strings
from jupyter_agent.checks.format import Checks
from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.ids import slug
from jupyter_agent.project.nodes import COMMAND_FILE
from jupyter_agent.project.recordings import FOLDER, NodeWork, Recording, ScriptWork, Work
from jupyter_agent.tools.context import Context

LARGEST = 20 * 2**20


def recording_id(prompt: str, after: str) -> str:
    """Return the file id of a prompt's recording.

    `after` is the id of the recording that it depends on, if any.
    """
    words = re.sub(r"\S*[@/]\S*", " ", prompt).split()[:6]
    key = hashlib.sha256(f"{after}\n{prompt}".encode(errors="replace")).hexdigest()[:12]
    return f"{FOLDER}/{slug(' '.join(words) or 'turn')[:40]}-{key}.json"


def load(project: ProjectFolder, file_id: str, prompt: str = "") -> Recording | None:
    path = project.files.readable(file_id, must_exist=False)
    if not path.is_file():
        return None
    try:
        if path.stat().st_size > LARGEST:
            raise UserError(f"{file_id} is too large to be a recording.")
        stored = storage.load(path, Recording).model_dump(mode="json")
    except UserError as error:
        hint = error.hint or "Mend it, or ask again with --fresh to replace it."
        raise UserError(error.message, hint=hint) from None
    return Recording.model_validate(map_strings(stored, PathPlaceholders(project, prompt).show))


def save(ctx: Context, file_id: str, recording: Recording) -> None:
    """Write a recording without credentials or this machine's paths, since it goes into git."""
    project = ctx.project
    hide = PathPlaceholders(project, "\n".join(recording.prompt)).hide
    for step in recording.steps:
        if isinstance(step, ScriptWork | NodeWork):
            files = step.files if step.type == "script" else {COMMAND_FILE: step.command or ""}
            step.original = fingerprint(files) if map_strings(files, hide) != files else ""
    stored = map_strings(
        recording.model_dump(mode="json"), lambda text: hide(text).encode(errors="replace").decode()
    )
    stored["answer"] = ctx.redactor.text("\n".join(stored["answer"])).split("\n")
    project.files.readable(FOLDER, must_exist=False)  # This refuses a link that leads outside.
    project.prepare()
    storage.save(project.root / file_id, Recording.model_validate(stored))


def save_checks(ctx: Context, file_id: str, checks: Checks) -> None:
    """Replace what a recording keeps for the checks, and leave the rest as it was written."""
    path = ctx.project.files.readable(file_id)
    recording = storage.load(path, Recording)
    hide = PathPlaceholders(ctx.project, "\n".join(recording.prompt)).hide
    recording.checks = Checks.model_validate(map_strings(checks.model_dump(mode="json"), hide))
    # With the current version, an older release asks for an upgrade and does not call the new field
    # a mistake.
    recording.format_version = Recording.model_fields["format_version"].default
    storage.save(path, recording)


def all_steps(project: ProjectFolder) -> Iterator[Work]:
    for path in sorted((project.root / FOLDER).glob("*.json")):
        with suppress(UserError):  # A broken one is reported when its own prompt is asked.
            if recording := load(project, f"{FOLDER}/{path.name}"):
                yield from recording.steps
