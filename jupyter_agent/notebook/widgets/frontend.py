"""The kernel's side of its dealings with the lab extension."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

from jupyter_agent.guard import browsers

if TYPE_CHECKING:
    from jupyter_agent.rendering.block import Block

LIVE_MIME = "application/vnd.jupyter-agent.live.v1+json"
EVENT_MIME = "application/vnd.jupyter-agent.event.v1+json"
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"


def in_lab(shell: Any) -> bool:
    """Whether the request being served seems to come from JupyterLab, with our extension."""
    return has_extension(shell) or (browsers.VARIABLE in os.environ and bool(cell_id(shell)))


def has_extension(shell: Any = None) -> bool:
    """Whether it is known to: the page that sent it has introduced itself."""
    return browsers.is_introduced(str(_parent(shell).get("header", {}).get("session", "")))


def cell_id(shell: Any = None) -> str:
    """The id of the running cell. VS Code sends an address in its place."""
    found = str(_parent(shell).get("metadata", {}).get("cellId", ""))
    return "" if ":" in found else found


def notify(event: str, **details: Any) -> None:
    """Tell the extension something, as an update of a display that no notebook has or saves."""
    shell: Any = get_ipython()
    shell.display_pub.publish(
        {EVENT_MIME: {"event": event, **details}},
        transient={"display_id": "jupyter-agent-events"},
        update=True,
    )


@dataclass(frozen=True)
class Live:
    """A widget to display, and the static block that stands in wherever the widget is not alive.

    The extension shows one or the other, and any other program that opens the notebook shows the
    block. Without the extension the widget goes under its usual type, beside the block.
    """

    widget: Any
    static: "Block"
    subject: dict[str, str] = field(default_factory=dict)  # the request or run of a card's buttons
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
