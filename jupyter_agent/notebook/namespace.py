"""The kernel's side of a call: its variables, its cells, and running code among them."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jupyter_agent.project.folder import ProjectFolder

RECENT_CELLS = 5
_PROMPT = re.compile(r"^\s*(?:\S+\s*=\s*)?%%?agent\b", re.MULTILINE)


class Namespace:
    """The `Notebook` of a call's context."""

    def __init__(self, shell: Any) -> None:
        self.project: ProjectFolder | None = None  # until the first magic
        self._shell = shell
        self._prompts = 0  # so far in the running cell
        self._error: BaseException | None = getattr(sys, "last_value", None)

    @property
    def variables(self) -> dict[str, Any]:
        hidden = self._shell.user_ns_hidden
        return {
            name: value
            for name, value in list(self._shell.user_ns.items())
            if isinstance(name, str)
            and not name.startswith("_")
            and not (name in hidden and hidden[name] is value)
        }

    def recent_cells(self) -> list[str]:
        # The last is the cell that is running. The conversation already holds earlier prompts.
        earlier = self._shell.history_manager.input_hist_raw[-10 * RECENT_CELLS : -1]
        return [cell for cell in earlier if cell and not _PROMPT.match(cell)][-RECENT_CELLS:]

    def last_error(self) -> BaseException | None:
        return self._error

    def note_result(self, result: Any) -> None:
        """After each cell. A prompt that fails must not hide the error that it asks about."""
        self._prompts = 0
        error = result and (result.error_before_exec or result.error_in_exec)
        if isinstance(error, Exception) and not _PROMPT.match(result.info.raw_cell):
            self._error = error

    def next_place(self) -> str:
        """A name for a prompt's place in the notebook; empty if the frontend doesn't name cells."""
        kernel = getattr(self._shell, "kernel", None)
        cell_id = kernel and kernel.get_parent().get("metadata", {}).get("cellId")
        self._prompts += 1
        return f"{cell_id}:{self._prompts}" if cell_id else ""

    def run_python(self, code: str) -> dict[str, Any]:
        from jupyter_agent.notebook.execution import execute

        before = self.variables
        result = execute(self._shell, code)
        changed = [
            name
            for name, value in self.variables.items()
            if name not in before or before[name] is not value
        ]
        return result | {"variables": changed}

    def insert_cell(self, code: str) -> None:
        from jupyter_agent.notebook.widgets.cells import insert_cell

        insert_cell(code)
