"""The notebook's magics and widgets. Loading them imports only IPython and the standard library."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load(shell: "InteractiveShell") -> None:
    from jupyter_agent.notebook.magics import AgentMagics

    unload(shell)
    AgentMagics(shell).install()
    if "JUPYTER_AGENT_IN_BATCH" in os.environ:  # Importing its constant would slow every load.
        from jupyter_agent.notebook.own_warnings import report_to_batch

        report_to_batch()


def unload(shell: "InteractiveShell") -> None:
    assert shell.magics_manager
    if magics := shell.magics_manager.registry.get("AgentMagics"):
        magics.uninstall()
