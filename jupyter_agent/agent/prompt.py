"""Builds the model's prompt: any skills, a note on the references, and then the typed text."""

from __future__ import annotations

import dataclasses
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from jupyter_agent.agent.layers import is_core, render
from jupyter_agent.agent.messages import Text, note
from jupyter_agent.agent.variables import outline
from jupyter_agent.databases.connections import FILE_DIALECTS, find_database
from jupyter_agent.errors import UserError, suggest
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.knowledge.skills import Skills
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.references import Reference, find_references
from jupyter_agent.project.storage import Stored
from jupyter_agent.runs.variables import is_frame
from jupyter_agent.tables import file_format, is_table
from jupyter_agent.tools.actions.summaries import summarize_file, summarize_variable
from jupyter_agent.tools.builtin.notebook import inspect_variable
from jupyter_agent.tools.builtin.tables import advice_on_size, read_file_by_id
from jupyter_agent.tools.context import Context, Observer
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.variables import describe

MOST_TABLES = 8
# These limits cover all of a prompt's tables together. A single table gets half.
TABLE_CHARACTERS, CORE_TABLE_CHARACTERS = 16_000, 5_000
_SKILL = re.compile(r"/\w[\w.-]*")


@dataclass(frozen=True)
class Prompt:
    text: str
    parts: list[Text]


def read_prompt(ctx: Context, typed: str) -> Prompt:
    """Read what a person typed. A broken reference raises now, before any request is paid for."""
    checkpoint = ctx.checkpoint
    text = checkpoint.text(typed.strip())
    if not text:
        raise UserError("The prompt is empty.", hint="Ask a question, or say what to do.")
    parts = []
    for name in dict.fromkeys(takewhile(_SKILL.fullmatch, text.split())):
        skill = render("skill", skill=Skills(ctx.project).get(name))
        parts.append(Text(checkpoint.text(skill)))
    if references := find_references(typed):
        lines = "".join(f"- {each} is {_resolve(ctx, checkpoint, each)}\n" for each in references)
        listed = f"The references in this prompt:\n{lines}Pass each as it is written."
        parts.append(note(checkpoint.text(listed)))
    return Prompt(text, [*parts, Text(text)])


def describe_tables(ctx: Context, prompt: str) -> str:
    """Each table that a prompt names, so that the model need not ask to see it.

    The settings apply as to a preview. What cannot be read is left for the model to look into.
    """
    quiet = dataclasses.replace(ctx, observer=Observer(), person=None)
    named = [each for each in find_references(prompt) if _is_table(ctx, each)][:MOST_TABLES]
    room = (CORE_TABLE_CHARACTERS if is_core(ctx) else TABLE_CHARACTERS) // max(len(named), 2)
    texts = []
    for each in named:
        if each.kind == "file":
            tool, given = summarize_file.standing_in_for(read_file_by_id), {"file_id": str(each)}
        else:
            tool, given = summarize_variable.standing_in_for(inspect_variable), {"name": each.id}
        if (outcome := call_tool(quiet, tool, given, room)).ok:
            texts.append(f"The table {each}: {outcome.shared['summary']}")
    return "\n\n".join(texts)


def _is_table(ctx: Context, reference: Reference) -> bool:
    with suppress(UserError):  # Its name may have been taken for a credential.
        if reference.kind == "var":
            value = ctx.variable(reference.id)
            # A lazy frame has no sample, and to get one would run its query.
            return is_frame(value) and "sample" in describe(reference.id, value, str)
        return reference.kind == "file" and is_table(ctx.readable(str(reference)))
    return False


def read_task(ctx: Context, task: str) -> Prompt:
    """Read a sub-agent's task. Unlike a person's prompt, it cannot admit an outside file."""
    text = ctx.checkpoint.text(task)
    return Prompt(text, [Text(text)])


def _resolve(ctx: Context, checkpoint: Checkpoint, reference: Reference) -> str:
    project = ctx.project
    match reference.kind:
        case "file":
            ctx.admit(f"@file:{reference.id}")
            path = ctx.readable(f"@file:{reference.id}")
            if path.is_dir():
                return f"the folder `{project.files.id_of(path)}`"
            if file_format(path) in FILE_DIALECTS:
                return _database(ctx, reference)
            file = f"the file `{project.files.id_of(path)}` ({path.stat().st_size:,} bytes)"
            return ". ".join(filter(None, [file, advice_on_size(path)]))
        case "var":
            value = ctx.variable(reference.id)
            return f"a variable: {outline(reference.id, value, checkpoint, with_value=True)}"
        case "db":
            return _database(ctx, reference)
        case "container":
            if reference.id not in project.settings.templates:
                hint = suggest(reference.id, project.settings.templates)
                raise UserError(f"There is no template `{reference.id}`.", hint=hint)
            return "a template"
        case _:
            kind = reference.kind.removeprefix("analysis_")
            folder = Catalog(project, kind, Stored).path(reference.id)
            return f"the {kind} in `{project.files.id_of(folder)}`"


def _database(ctx: Context, reference: Reference) -> str:
    database = find_database(ctx.project, str(reference), ctx.variable)
    return f"a {database.dialect} database. {database.description}".strip()
