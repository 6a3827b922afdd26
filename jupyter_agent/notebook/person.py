"""Asking the person at the notebook: with a card where JupyterLab can show one, else `input()`.

The lab extension draws the card, which is not an output of the cell. The extension sends a click to
the server, the server records it with the request, and the kernel polls that record.
"""

import time

from jupyter_agent.guard.prompting import InputPerson
from jupyter_agent.guard.requests import Origin, Request, Requests, State
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.output import NOTHING, Terminal
from jupyter_agent.notebook.widgets.frontend import cell_id, connection, in_lab, notify
from jupyter_agent.rendering.parts import step_block
from jupyter_agent.rendering.requests import request_block
from jupyter_agent.runs.supervision import announce

HANDSHAKE_SECONDS = 3
POLL_SECONDS = 0.05


class NotebookPerson:
    def __init__(self, cell: Cell, prompt: str) -> None:
        self._cell = cell
        self._prompt = prompt

    @property
    def origin(self) -> Origin | None:
        shell = self._cell.shell
        if (page := connection(shell)) is None:
            return None
        prompt = self._cell.redactor.text(self._prompt)
        return Origin(
            notebook=page.notebook, kernel=page.kernel, cell=cell_id(shell), prompt=prompt
        )

    def ask(self, request: Request, requests: Requests) -> None:
        output = self._cell.output
        if isinstance(output, Terminal):
            output.end_line()
            InputPerson().ask(request, requests)
        elif self._has_card(request, requests):
            output.meanwhile(NOTHING)  # This clears "Thinking…".
            _wait_for_change(requests, request, "shown", request.expires)
        else:
            slot = output.slot()
            try:
                person = InputPerson(lambda _: slot.show(request_block(request)), input)
                person.ask(request, requests)
            finally:  # what was typed stays in the cell, under this line
                asked = f"Asked: {request.summary}"
                slot.show(step_block("aside", asked, request.options, folded=request.previews))

    def _has_card(self, request: Request, requests: Requests) -> bool:
        if not (in_lab(self._cell.shell) and announce(self._cell.project)):
            return False
        if request.origin:
            # Use a card even if the page has closed. The next page can answer a card, but not
            # `input()`.
            requests.acknowledge(request.id)
        notify("request", request_id="" if request.origin else request.id)
        return _wait_for_change(requests, request, "open", time.time() + HANDSHAKE_SECONDS)


def _wait_for_change(requests: Requests, request: Request, state: State, deadline: float) -> bool:
    """Wait for a request to leave this state. Return whether it did so before the deadline."""
    while requests.state(request.id) == state:
        if time.time() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
