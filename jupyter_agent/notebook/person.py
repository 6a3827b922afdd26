"""Asking the person at the notebook: with a card where JupyterLab can answer, else `input()`."""

from jupyter_agent.guard.prompting import InputPerson
from jupyter_agent.guard.requests import Request, Requests
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.output import Terminal
from jupyter_agent.notebook.widgets.frontend import in_lab
from jupyter_agent.rendering.parts import step_block
from jupyter_agent.rendering.requests import request_block


class NotebookPerson:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell

    def ask(self, request: Request, requests: Requests) -> None:
        cell, output = self._cell, self._cell.output
        if isinstance(output, Terminal):
            output.end_line()
            InputPerson().ask(request, requests)
            return
        slot = output.slot()
        clicked = False
        try:
            if in_lab(cell.shell):
                from jupyter_agent.notebook.widgets.approval import wait_for_click

                clicked = wait_for_click(cell.project, request, requests, slot.show)
            if not clicked:
                InputPerson(lambda _: slot.show(request_block(request)), input).ask(
                    request, requests
                )
        finally:
            if clicked:  # the step's own line says how it went
                output.give_back(slot)
            else:  # what was typed stays in the cell, under this line
                asked = f"Asked: {request.summary}"
                slot.show(step_block("aside", asked, request.options, folded=request.previews))
