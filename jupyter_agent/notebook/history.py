"""The cells that the kernel ran, and their outputs. They are used when no page can be asked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

MAX_CELLS = 200
# IPython keeps printed text and results by itself. Displays may be large, so few are kept.
CELLS_WITH_DISPLAYS, DISPLAYS_OF_A_CELL = 30, 10
_KEPT_MEDIA_TYPES = ("text/plain", "text/markdown", "image/png", "image/jpeg")


class History:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._displays: dict[int, list[dict[str, Any]]] = {}
        self._cell_ids: dict[int, str] = {}
        # Since IPython 9, this has the errors from before the magics were loaded.
        self._errors = dict(getattr(shell.history_manager, "exceptions", {}))

    def note_display(self, message: dict[str, Any]) -> dict[str, Any]:
        """Record a display. As a hook of the kernel's publisher, it must return the message."""
        if message["msg_type"] == "display_data":
            shown = self._displays.setdefault(self._current_count, [])
            data = message["content"]["data"]
            shown.append({kind: data[kind] if kind in _KEPT_MEDIA_TYPES else "" for kind in data})
            del shown[DISPLAYS_OF_A_CELL:]
            if len(self._displays) > CELLS_WITH_DISPLAYS:
                del self._displays[min(self._displays)]
        return message

    def note_result(self, result: Any) -> None:
        if not result.info.store_history:
            return
        self._cell_ids[self._current_count] = result.info.cell_id or ""
        if error := result.error_before_exec or result.error_in_exec:
            import traceback

            trace = traceback.TracebackException.from_exception(error, limit=-8)
            # IPython's own frames are left out.
            trace.stack[:] = [each for each in trace.stack if "IPython" not in each.filename]
            self._errors[self._current_count] = {
                "ename": type(error).__name__,
                "evalue": "",
                "traceback": ["".join(trace.format())],
            }

    def cells(self) -> list[dict[str, Any]]:
        """Return each cell but the running one. A cell that ran twice appears with its last run."""
        sources = self._shell.history_manager.input_hist_raw
        cells: dict[str | int, dict[str, Any]] = {}
        for count in range(max(1, self._current_count - MAX_CELLS), self._current_count):
            known = self._cell_ids.get(count, "")
            cells.pop(known, None)
            cells[known or count] = {
                # VS Code sends an address in place of an id.
                "id": known if known and ":" not in known else f"in-{count}",
                "source": sources[count],
                "count": count,
                "outputs": list(self._outputs(count)),
            }
        return list(cells.values())

    @property
    def _current_count(self) -> int:
        return len(self._shell.history_manager.input_hist_raw) - 1

    def _outputs(self, count: int) -> Iterator[dict[str, Any]]:
        manager = self._shell.history_manager
        for each in getattr(manager, "outputs", {}).get(count, ()):
            if "stream" in each.bundle:
                yield {"output_type": "stream", "text": "".join(each.bundle["stream"])}
        for data in self._displays.get(count, ()):
            yield {"output_type": "display_data", "data": data}
        if result := manager.output_hist_reprs.get(count):
            yield {"output_type": "execute_result", "data": {"text/plain": result}}
        if count in self._errors:
            yield {"output_type": "error", **self._errors[count]}
