"""Messages between the kernel and the lab extension."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

from jupyter_agent.errors import UserError
from jupyter_agent.guard import browsers

if TYPE_CHECKING:
    from jupyter_agent.rendering.block import Block

LIVE_MIME = "application/vnd.jupyter-agent.live.v1+json"
EVENT_MIME = "application/vnd.jupyter-agent.event.v1+json"
# This key of an output's metadata lets the extension find the output again after a reload.
OUTPUT_NAME = "jupyter_agent_output"
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"


def in_lab(shell: Any) -> bool:
    """Whether the request being served seems to come from JupyterLab, with our extension."""
    return has_extension(shell) or (browsers.VARIABLE in os.environ and bool(cell_id(shell)))


def has_extension(shell: Any = None) -> bool:
    """Whether the page that sent the request has introduced itself as having our extension."""
    return connection(shell) is not None


def has_page() -> bool:
    """Whether the running cell is in a notebook, not a console, that the extension shows."""
    return has_extension() and bool(cell_id())


def connection(shell: Any = None) -> browsers.Connection | None:
    return browsers.introduced(str(_parent(shell).get("header", {}).get("session", "")))


def notebook_file(shell: Any) -> str:
    """Return the notebook's real path, or "". Without the extension, a rename goes unnoticed."""
    if page := connection(shell):
        return page.file
    named = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    return os.path.realpath(named) if Path(named).is_absolute() else ""


def cell_id(shell: Any = None) -> str:
    """Return the running cell's id, or "" in VS Code, which sends an address in its place."""
    found = str(_parent(shell).get("metadata", {}).get("cellId", ""))
    return "" if ":" in found else found


def wants_fresh(shell: Any) -> bool:
    """Whether Fix or Explain ran this cell. Those ask about the present, so they never replay."""
    return bool(_parent(shell).get("metadata", {}).get("jupyter_agent_fresh"))


def notify(event: str, **details: Any) -> None:
    """Send an event to the extension.

    It is sent as an update of a display that does not exist, so no notebook saves it.
    """
    shell: Any = get_ipython()
    shell.display_pub.publish(
        {EVENT_MIME: {"event": event, **details}},
        transient={"display_id": "jupyter-agent-events"},
        update=True,
    )


def ask_page(event: str, **details: Any) -> dict[str, Any]:
    """Have the tab that ran this cell do something, and return its reply."""
    reply = browsers.ask(lambda ticket: notify(event, ticket=ticket, asker=cell_id(), **details))
    if "error" in reply:
        raise UserError(reply["error"], hint=reply.get("hint", ""))
    return reply


@dataclass(frozen=True)
class Live:
    """A widget to display, and the static block that stands in wherever the widget is not alive.

    The extension shows one or the other, and any other program that opens the notebook shows the
    block. Without the extension the widget goes under its usual type, beside the block.
    """

    widget: Any
    static: "Block"
    subject: dict[str, str] = field(default_factory=dict)  # the run that its Stop button is for
    extension: bool = field(default_factory=has_extension)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        static = self.static.styled()
        bundle: dict[str, Any] = {"text/html": static.html, "text/plain": static.text}
        model = {"model_id": self.widget.model_id}
        if self.extension:
            return bundle | {LIVE_MIME: model | self.subject}
        return bundle | {WIDGET_MIME: model | {"version_major": 2, "version_minor": 0}}


def _parent(shell: Any) -> dict[str, Any]:
    kernel = getattr(shell or get_ipython(), "kernel", None)
    return dict(kernel.get_parent() or {}) if kernel else {}
