"""The JupyterLab tab of a persistent terminal."""

from jupyter_agent.notebook.widgets.frontend import has_extension, notify
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.supervision import announce


def open_terminal(project: ProjectFolder, template_id: str) -> None:
    """Have the lab extension show the terminal, unless it does already or is absent."""
    if has_extension() and announce(project):
        title = f"Agent terminal: {template_id}"
        notify("terminal", root=str(project.root), template=template_id, title=title)
