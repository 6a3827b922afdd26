"""Adding cells through the frontend. Writing to an open notebook's file would damage it."""

import uuid
from typing import Any

from IPython.core.getipython import get_ipython

from jupyter_agent.errors import UserError
from jupyter_agent.notebook.widgets.frontend import cell_id, has_extension, notify


def insert_cell(code: str) -> None:
    """Add a cell below the running one, and below any that it has added already."""
    shell: Any = get_ipython()
    if below := has_extension() and cell_id():
        notify("insert_cell", id=str(uuid.uuid4()), code=code, below=below)
    elif hasattr(shell, "kernel"):
        # Every frontend knows this payload. It acts when the cell has ended, and on each of them.
        payload = {"source": "set_next_input", "text": code, "replace": False}
        shell.payload_manager.write_payload(payload, single=False)
    elif shell is not None:
        shell.set_next_input("\n\n".join(filter(None, [shell.rl_next_input, code])))
    else:
        raise UserError("There is no notebook here to add a cell to.")
