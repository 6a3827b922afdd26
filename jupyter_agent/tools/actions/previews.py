"""Code as it is shown to the person who is asked to approve it."""

import difflib
import io
import itertools
from collections.abc import Mapping
from typing import Any

from jupyter_agent.guard.plan import Preview
from jupyter_agent.project.io_schema import Input, IoSchema
from jupyter_agent.project.packages import LOCK_FILE, lock_in
from jupyter_agent.project.scripts import (
    README_FILE,
    SCHEMA_FILE,
    Snapshot,
    language_of,
)
from jupyter_agent.project.scripts_content import notebook_source
from jupyter_agent.wording import as_text

LONGEST_PREVIEW = 200_000
# This marks a preview that is not code. A card keeps it in view while the code scrolls.
_LINES = "inputs"


def code_previews(script: Snapshot) -> list[Preview]:
    """Return previews of the main file and then of every other file that could run."""
    others = [name for name in script.files if name not in (script.main_file, SCHEMA_FILE)]
    if README_FILE in others and not any(b"README" in script.files[n] for n in script.files):
        others.remove(README_FILE)  # No code mentions it, so it cannot run.
    return [file_preview(name, script.files[name]) for name in (script.main_file, *others)]


def file_preview(name: str, content: bytes) -> Preview:
    if name == LOCK_FILE and (lock := lock_in({name: content})):
        return Preview("Packages", lock.describe())
    if name.endswith(".ipynb") and (source := notebook_source(content)) is not None:
        return Preview(name, source, "python")
    language = language_of(name)
    if language == "text":
        from jupyter_agent.tables.encoding import open_text  # The reader is slow to import.

        text = open_text(io.BytesIO(content)) if len(content) <= LONGEST_PREVIEW else None
        return Preview(name, text.read() if text else f"({len(content):,} bytes, not shown)")
    return Preview(name, content.decode(errors="replace"), language)


def diff_preview(title: str, before: str, after: str) -> Preview:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="")
    return Preview(title, "\n".join(itertools.islice(lines, 2, None)) or "(no change)", "diff")


def values_preview(values: Mapping[str, Any], title: str = "Inputs") -> Preview:
    """Show one line for each value, as in `data: sales.csv (sheet: March, amount: revenue)`."""
    lines = (f"{_format_scalar(name)}: {_format_value(value)}" for name, value in values.items())
    return Preview(title, "\n".join(lines), _LINES)


def schema_previews(schema: IoSchema) -> list[Preview]:
    """Show one line for each of a script's inputs, and one line for all its outputs."""
    takes = "\n".join(map(_describe_input, schema.inputs))
    makes = ", ".join(_format_scalar(each.path) for each in schema.outputs)
    return [Preview(a, b, _LINES) for a, b in (("Takes", takes), ("Makes", makes)) if b]


def _describe_input(entry: Input) -> str:
    facts = [
        f"{entry.type}, several" if entry.multiple else entry.type,
        entry.columns
        and f"with the columns {_format_value([each.name for each in entry.columns])}",
        entry.options and f"one of {_format_value(entry.options)}",
        entry.default is not None and f"by default {_format_value(entry.default)}",
    ]
    return f"{_format_scalar(entry.name)}: {'; '.join(str(fact) for fact in facts if fact)}"


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping) and value:
        rest = ", ".join(
            f"{_format_scalar(k)}: {_format_value(v)}" for k, v in value.items() if k != "file"
        )
        parts = [_format_value(value["file"]) if "file" in value else "", rest and f"({rest})"]
        return " ".join(filter(None, parts))
    return (
        ", ".join(map(_format_value, value))
        if isinstance(value, list) and value
        else _format_scalar(value)
    )


def _format_scalar(value: Any) -> str:
    """Format a value. Text is quoted only if it could be misread as two values or two lines."""
    plain = isinstance(value, str) and value.strip() == value and value and not {*",\n"} & {*value}
    return value if plain else as_text([value])[1:-1]
