"""`%agent_config`."""

from collections.abc import Sequence
from typing import Any

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.lines import pairs
from jupyter_agent.rendering.tables import facts_block
from jupyter_agent.wording import size


def configure(cell: Cell, words: Sequence[str]) -> None:
    """Change the given settings and show them. With none given, show all."""
    values = pairs(words, "KEY=VALUE")
    if values:
        cell.conversation.configure(values)
    settings = cell.project.settings
    shown = {key: _as_text(value) for key, value in settings if key != "format_version"}
    shown |= {key: size(getattr(settings, key)) for key in ("keep_size", "max_query_size")}
    shown["mode"] = cell.context().mode
    if values:
        shown = {key: value for key, value in shown.items() if key in values}
    elif grants := cell.conversation.permissions.grants:
        shown["allowed for this conversation"] = ", ".join(sorted(grants))
    cell.output.add(facts_block(shown))


def _as_text(value: Any) -> str:
    if isinstance(value, dict):  # A spec or a template is shown by its name alone.
        value = [f"{k} = {v}" if isinstance(v, str) else k for k, v in value.items()]
    if isinstance(value, float):
        return f"{value:g}"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "—"
