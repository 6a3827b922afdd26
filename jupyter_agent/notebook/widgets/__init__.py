"""What a person can click in a notebook: cards, the table preview and the form."""

from jupyter_agent.notebook.widgets.frontend import in_lab

__all__ = ["in_lab"]
