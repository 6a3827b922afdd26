"""The buttons below a preview's warnings, which read the table another way and can save that."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup

from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import redact, redacting
from jupyter_agent.notebook.views.remedies import combined, distinct, remedy_lines_block, show_line
from jupyter_agent.notebook.widgets import parts
from jupyter_agent.rendering.block import plain
from jupyter_agent.rendering.parts import code_block, quiet_block, warning_block
from jupyter_agent.tables import SheetPreview, TableError
from jupyter_agent.tables.corrections import pattern_of
from jupyter_agent.tools.actions.corrections import save_correction
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.wording import shortened

Options = Mapping[str, Any]


class Correctable:
    """One sheet's preview, with buttons that correct how it is read.

    `read` gives the preview under some options, and `draw` makes the widgets for it.
    """

    def __init__(
        self,
        ctx: Context,
        file_id: str,
        sheet_name: str,
        options: Options,
        read: Callable[[Options], SheetPreview],
        draw: Callable[[SheetPreview, Options], list[Any]],
    ) -> None:
        self._ctx, self._file_id, self._sheet_name = ctx, file_id, sheet_name
        self._given = self._options = options
        self._read, self._draw = read, draw
        self.box = parts.classed(widgets.VBox(), "sheet")

    def show(self, sheet: SheetPreview) -> None:
        self._message = parts.html("")
        controls = []
        if remedies := distinct([each for notice in sheet.warnings for each in notice.remedies]):
            buttons = [self._button(_label(each), partial(self._choose, each)) for each in remedies]
            lines = remedy_lines_block(self._file_id, self._sheet_name, self._options, remedies)
            details = '<details class="ja-step"><summary>Lines to copy</summary>{}</details>'
            controls = [
                parts.row(buttons, "choices"),
                parts.html(Markup(details).format(lines.html)),
            ]
        if self._options != self._given:
            controls += self._save_controls()
        old, drawn = self.box.children, self._draw(sheet, self._options)
        # The summaries of the columns stay last.
        self.box.children = [*drawn[:-1], *controls, self._message, *drawn[-1:]]
        for each in old:
            parts.close(each)

    def _save_controls(self) -> list[Any]:
        ctx = self._ctx
        files = widgets.Text(pattern_of(ctx.readable(self._file_id), ctx.project.root))
        files.tooltip = "The files to save it for. Use * for any part of a name."
        line = code_block("", show_line(self._file_id, self._sheet_name, self._options))
        note = quiet_block("Only this preview has changed. Save it for the agent and scripts too.")
        save = self._button("Save for", lambda: self._save(files.value.strip()))
        undo = self._button("Undo", lambda: self._change(self._given))
        return [parts.html(note.html + line.html), parts.row([save, files, undo], "choices")]

    def _button(self, label: str, act: Callable[[], None]) -> Any:
        # A click comes after the cell's redaction has ended, so it is set up again here.
        @redacting(self._ctx.redactor.text)
        def click(_: Any) -> None:
            try:
                act()
            except (TableError, UserError) as error:
                self._message.value = warning_block(str(error)).html

        button = widgets.Button(description=label)
        button.on_click(click)
        return button

    def _choose(self, remedy: Options) -> None:
        self._change(combined(self._options, remedy))

    def _change(self, options: Options) -> None:
        sheet = self._read(options)
        self._options = options
        self.show(sheet)

    def _save(self, files: str) -> None:
        correction = {"files": files, "sheet": self._sheet_name, "options": dict(self._options)}
        self._ctx.project.refresh()
        done = call_tool(self._ctx, save_correction, {"file_id": self._file_id, **correction})
        message, self._given = done.checked()["message"], self._options
        self._change(self._options)
        self._message.value = quiet_block(message).html


def _label(remedy: Options) -> str:
    [(option, value)] = remedy.items()
    match option:
        case "types":
            [(column, kind)] = value.items()
            return f"{shortened(plain(redact(column)), 24)} as {kind}"
        case "dayfirst":
            return "Day first" if value else "Month first"
        case "decimal":
            return "Decimal comma" if value == "," else "Decimal point"
        case "header" if isinstance(value, list):
            return f"Names in rows {value[0]} to {value[-1]}"
        case "header":
            return f"Names in row {value}" if value else "No header"
        case "orient":
            return "Keys are rows" if value == "index" else "Keys are columns"
    return f"{option.capitalize()} {repr(value) if option == 'delimiter' else value}"
