"""The card of a run that is still going."""

import ipywidgets as widgets

from jupyter_agent.notebook.widgets import parts
from jupyter_agent.notebook.widgets.frontend import Live, has_extension
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.rendering.parts import quiet_block
from jupyter_agent.runs.supervision import announce


class RunCard:
    """Display `widget` once, `update` it with the run's state, and `close` it at the end."""

    def __init__(self, project: ProjectFolder, analysis_node_id: str, run_id: str) -> None:
        self._state = parts.html("", "wide")
        children = [self._state]
        if run_id and has_extension() and announce(project):
            # A busy kernel cannot hear a click. The extension finds this button by its class, and
            # tells the server.
            stop = widgets.Button(description="Stop", tooltip="Stop this run")
            children.append(parts.classed(stop, "stop"))
        self._card = parts.frame([parts.row(children), parts.refusal_area()], "run")
        text = (
            f"{analysis_node_id} was running. "
            f"To see how it went: %agent_show @analysis_node:{analysis_node_id}"
        )
        self.widget = Live(self._card, quiet_block(text), {"run_id": run_id})

    def update(self, html: str) -> None:
        self._state.value = html

    def close(self) -> None:
        parts.close(self._card)
