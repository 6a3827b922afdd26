"""`%agent_config`."""

from collections.abc import Sequence
from typing import Any

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.lines import pairs
from jupyter_agent.rendering.tables import facts_block
from jupyter_agent.wording import size


def configure(cell: Cell, words: Sequence[str]) -> None:
    """Change settings and show those, or show them all."""
    values = pairs(words, "KEY=VALUE")
    if values:
        cell.conversation.configure(values)
    settings = cell.project.settings
    shown = {key: _worded(value) for key, value in settings if key != "format_version"}
    shown |= {key: size(getattr(settings, key)) for key in ("keep_size", "max_query_size")}
    shown["mode"] = cell.context().mode
    if values:
        shown = {key: value for key, value in shown.items() if key in values}
    elif grants := cell.conversation.permissions.grants:
        shown["allowed for this conversation"] = ", ".join(sorted(grants))
    cell.output.add(facts_block(shown))


def _worded(value: Any) -> str:
    if isinstance(value, dict):  # of a spec or a template, only the name
        value = [f"{k} = {v}" if isinstance(v, str) else k for k, v in value.items()]
    if isinstance(value, float):
        return f"{value:g}"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "—"
