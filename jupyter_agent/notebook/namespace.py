"""The kernel as tools see it: its variables, its cells, and a way to run code in it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from jupyter_agent.notebook.history import History

if TYPE_CHECKING:
    from jupyter_agent.project.folder import ProjectFolder
    from jupyter_agent.tools.screen import Screen, ScreenCell

RECENT_CELLS = 5
_PROMPT = re.compile(r"^\s*(?:\S+\s*=\s*)?%%?agent\b", re.MULTILINE)


class Namespace:
    """Implements the `Notebook` protocol of a call's context."""

    def __init__(self, shell: Any) -> None:
        self.project: ProjectFolder | None = None  # The first magic sets it.
        self.history = History(shell)
        # These wait for the end of the turn: the ids of the cells to run, and the new code for
        # cells that cannot be edited here, by cell name.
        self.to_run: set[str] = set()
        self.proposed: dict[str, str] = {}
        self._shell = shell
        self._prompts = 0  # This counts the prompts of the running cell.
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
        from jupyter_agent.batch.summary import AS_SAVED

        # The last is the cell that is running. The conversation already holds earlier prompts.
        earlier = self._shell.history_manager.input_hist_raw[-10 * RECENT_CELLS : -1]
        recent = [cell for cell in earlier if cell and not _PROMPT.match(cell)][-RECENT_CELLS:]
        # Cells are given as saved, since the values that a batch puts in do not count as edits.
        as_saved = json.loads(os.environ.get(AS_SAVED, "{}"))
        return [as_saved.get(cell.strip(), cell) for cell in recent]

    def last_error(self) -> BaseException | None:
        return self._error

    def note_result(self, result: Any) -> None:
        """Record a finished cell. A failed prompt does not replace the error it asked about."""
        self._prompts = 0
        if not result:
            return
        self.history.note_result(result)
        error = result.error_before_exec or result.error_in_exec
        if isinstance(error, Exception) and not _PROMPT.match(result.info.raw_cell):
            self._error = error

    def next_place(self) -> str:
        """Return an id for the next prompt's position, or "" if the frontend has no cell ids."""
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

    def screen(self, detailed: Sequence[str] = ()) -> Screen:
        from jupyter_agent.guard.browsers import NoPage
        from jupyter_agent.notebook.widgets.frontend import ask_page, cell_id, has_page
        from jupyter_agent.tools.screen import Screen, ScreenCell

        if has_page():
            with suppress(NoPage):
                cells = ask_page("read", detailed=list(detailed))["cells"]
                return Screen([ScreenCell(**each) for each in cells], cell_id(), live=True)
        ran = (ScreenCell(**each) for each in self.history.cells())
        return Screen([each for each in ran if each.id != cell_id()], closed=has_page())

    def edit_cell(self, cell: ScreenCell, code: str, run: bool) -> None:
        from jupyter_agent.notebook.widgets.frontend import ask_page

        ask_page("edit", id=cell.id, before=cell.source, after=code)
        (self.to_run.add if run else self.to_run.discard)(cell.id)

    def propose(self, cell_name: str, code: str) -> None:
        self.proposed[cell_name] = code

    def insert_cell(
        self,
        code: str,
        cell_type: str = "code",
        after: str = "",
        run: bool = False,
        *,
        undoable: bool = True,
    ) -> str:
        """Insert a cell through the frontend.

        Writing to an open notebook's file would damage it.
        """
        import secrets

        from jupyter_agent.notebook.widgets.frontend import ask_page, cell_id, has_page

        shell = self._shell
        if has_page():
            new = secrets.token_hex(4)
            place = {"below": after or cell_id(), "undoable": undoable}
            ask_page("insert", id=new, type=cell_type, source=code, **place)
            self.to_run |= {new} if run else set()
            return new
        text = code if cell_type == "code" else f"%%markdown\n{code}"
        if hasattr(shell, "kernel"):
            # Every frontend knows this payload. It acts when the cell has ended.
            payload = {"source": "set_next_input", "text": text, "replace": False}
            shell.payload_manager.write_payload(payload, single=False)
        else:
            shell.set_next_input("\n\n".join(filter(None, [shell.rl_next_input, text])))
        return ""
