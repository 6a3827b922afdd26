"""Jinja, set up the same for prompts, blocks and pages."""

from pathlib import Path

import jinja2


def environment(folder: Path, *, html: bool) -> jinja2.Environment:
    """Return a Jinja environment. Keep it for reuse, since it caches compiled templates."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
