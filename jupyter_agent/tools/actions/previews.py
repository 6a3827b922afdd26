"""Code as it is shown to the person who is asked to approve it."""

from jupyter_agent.guard.plan import Preview
from jupyter_agent.project.packages import LOCK_FILE, lock_in
from jupyter_agent.project.scripts import (
    README_FILE,
    SCHEMA_FILE,
    Snapshot,
    language_of,
)
from jupyter_agent.project.scripts_content import notebook_source

LONGEST_PREVIEW = 200_000


def code_previews(script: Snapshot) -> list[Preview]:
    """The main file first, then all else that could run."""
    others = [name for name in script.files if name not in (script.main_file, SCHEMA_FILE)]
    if README_FILE in others and not any(b"README" in script.files[n] for n in script.files):
        others.remove(README_FILE)  # no code names it, so it is only prose
    return [file_preview(name, script.files[name]) for name in (script.main_file, *others)]


def file_preview(name: str, content: bytes) -> Preview:
    if name == LOCK_FILE and (lock := lock_in({name: content})):
        return Preview("Packages", lock.describe())
    if name.endswith(".ipynb") and (source := notebook_source(content)) is not None:
        return Preview(name, source, "python")
    language = language_of(name)
    if language == "text" and (b"\0" in content or len(content) > LONGEST_PREVIEW):
        return Preview(name, f"({len(content):,} bytes, not shown)")
    return Preview(name, content.decode(errors="replace"), language)
