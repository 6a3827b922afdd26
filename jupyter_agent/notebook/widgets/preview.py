"""The table preview: a tab for each sheet, with paging and summaries of the columns."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup, escape

from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import redact, redacting
from jupyter_agent.notebook.widgets import parts
from jupyter_agent.notebook.widgets.frontend import Live
from jupyter_agent.notebook.widgets.remedies import Correctable, Options
from jupyter_agent.notebook.widgets.summaries import summaries
from jupyter_agent.rendering.block import Block, plain
from jupyter_agent.rendering.parts import heading_block, warning_block
from jupyter_agent.rendering.tables import MOST_COLUMNS, dialect_line, facts_block, table_block
from jupyter_agent.tables import SheetPreview, TableError, preview_file
from jupyter_agent.tables.reader import validated
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import size

SHORT_PAGE, LONG_PAGE = 5, 10
SAMPLE_ROWS = 1000  # This many rows are summarised, and read at first.
SAMPLE_CELLS = 100_000  # A wide table gets fewer rows, to stay within this many cells.
READY_TABS = 6  # These are built at once, since a busy kernel cannot build one on a click.


def live_preview(
    ctx: Context, result: Mapping[str, Any], static: Block, arguments: Mapping[str, Any]
) -> Live | Block:
    """Return a live preview of `read_file_by_id`'s result, with `static` as its fallback."""
    try:
        return Live(_preview(ctx, result, arguments), static) if result["sheets"] else static
    except (TableError, UserError):  # the file has changed since it was read
        return static


def live_table(
    ctx: Context, title: Block, read: Callable[[int], SheetPreview], static: Block
) -> Live:
    """Return a live preview of a table in memory. `read` gives its first rows."""
    sample = _sample_size(len(read(0).columns))
    sheet = _Sheet(read(sample), sample, LONG_PAGE, lambda _, n: [read(n)], ctx.redactor.text)
    return Live(parts.frame([parts.html(title.html), *sheet.children], "preview"), static)


def _sample_size(columns: int) -> int:
    return max(2 * LONG_PAGE, min(SAMPLE_ROWS, SAMPLE_CELLS // max(columns, 1)))


def _preview(ctx: Context, result: Mapping[str, Any], arguments: Mapping[str, Any]) -> Any:
    file_id, given = result["file_id"], validated(arguments.get("options")).given

    def read(options: Options, sheet: str, rows: int) -> list[SheetPreview]:
        path = ctx.readable(file_id)
        return preview_file(path, sheet, rows, options, root=ctx.project.root).sheets

    sample = _sample_size(sum(len(sheet["columns"]) for sheet in result["sheets"]))
    sheets = read(given, arguments.get("sheet", ""), sample)
    # When the agent reads only a few rows, a short page keeps its other work in view.
    glance = all(len(sheet["rows"]) <= SHORT_PAGE for sheet in result["sheets"])
    page = SHORT_PAGE if glance else LONG_PAGE

    def draw(sheet: SheetPreview, options: Options) -> list[Any]:
        return _Sheet(sheet, sample, page, partial(read, options), ctx.redactor.text).children

    def make(sheet: SheetPreview) -> list[Any]:
        def again(options: Options) -> SheetPreview:
            return read(options, sheet.name, sample)[0]

        name = sheet.name if len(sheets) > 1 or arguments.get("sheet") else ""
        view = Correctable(ctx, file_id, name, given, again, draw)
        with redacting(ctx.redactor.text):
            view.show(sheet)
        return [view.box]

    title = heading_block(file_id, result["format"], size(result["size"]))
    if len(sheets) == 1 and result["format"] not in ("xlsx", "xlsm", "xlsb", "xls", "ods"):
        return parts.frame([parts.html(title.html), *make(sheets[0])], "preview")

    names = [sheet.name for sheet in sheets]
    main = names.index(result["default_sheet"]) if result.get("default_sheet") in names else 0
    ready = {main, *range(READY_TABS)}
    tabs = widgets.Tab(
        [widgets.VBox(make(each) if n in ready else []) for n, each in enumerate(sheets)],
        titles=[plain(redact(name)) for name in names],
        selected_index=main,
    )

    def fill(change: Any) -> None:
        if change.new is not None and not tabs.children[change.new].children:
            tabs.children[change.new].children = make(sheets[change.new])

    tabs.observe(fill, "selected_index")
    return parts.frame([parts.html(title.html), tabs], "preview")


class _Sheet:
    def __init__(
        self,
        sheet: SheetPreview,
        rows_requested: int,
        page: int,
        read: Callable[[str, int], list[SheetPreview]],
        redact_text: Callable[[str], str],
    ) -> None:
        self._sheet, self._rows_requested, self._read = sheet, rows_requested, read
        # A click comes after the cell's redaction has ended, so each handler sets it up again.
        show_rows, show_columns = map(redacting(redact_text), (self._show_rows, self._show_columns))
        self._sample = sheet.rows
        self._sample_is_all = self._total() == len(sheet.rows)
        self._table, self._facts, self._notes, self._summaries = (parts.html("") for _ in range(4))
        self._rows = _Pager("rows", page, show_rows)
        self._columns = _Pager("columns", MOST_COLUMNS, show_columns)
        pagers = [self._rows.box]
        if len(sheet.columns) > MOST_COLUMNS:
            pagers.append(self._columns.box)
        self.children = [self._notes]
        if sheet.columns:
            self.children = [
                self._table,
                parts.row([*pagers, self._facts], "paging"),
                self._notes,
                self._summaries,
            ]
        show_columns()

    def _total(self) -> int | None:
        rows = len(self._sheet.rows)
        return rows if rows < self._rows_requested else self._sheet.row_count

    def _show_rows(self) -> None:
        problem = []
        at_the_end = self._rows.start + self._rows.size >= self._rows_requested
        if at_the_end and self._total() != len(self._sheet.rows):
            try:
                [self._sheet] = self._read(self._sheet.name, self._rows_requested * 2)
                self._rows_requested *= 2
            except (TableError, UserError) as error:
                problem = [str(error)]
        sheet = self._sheet
        columns, types = self._columns.of(sheet.columns), self._columns.of(sheet.types)
        page = [{name: row.get(name) for name in columns} for row in self._rows.of(sheet.rows)]
        self._table.value = table_block(columns, types, page).html
        self._rows.show(len(page), self._total())

        facts = [dialect_line(sheet.dialect)]
        if sheet.sampled_rows is not None:
            facts.append(f"types from a sample of {sheet.sampled_rows:,} rows")
        warnings = [*problem, *(notice.text for notice in sheet.warnings)]
        self._facts.value = Markup("<small>{}</small>").format(" · ".join(filter(None, facts)))
        self._notes.value = Block.join(map(warning_block, warnings)).html

    def _show_columns(self) -> None:
        sheet, count = self._sheet, len(self._sample)
        columns = self._columns.of(sheet.columns)
        self._columns.show(len(columns), len(sheet.columns))
        rows = [{name: row.get(name) for name in columns} for row in self._sample]
        lines = summaries(columns, self._columns.of(sheet.types), rows)
        labels = facts_block({name: sheet.labels.get(name) for name in columns})
        lines += labels.html if sheet.labels else ""
        source = "all" if self._sample_is_all else "a sample: the first"
        self._summaries.value = Markup(
            '<details class="ja-step"><summary>Columns <small>from {} {:,} {}</small></summary>'
            "{}</details>"
        ).format(source, count, "row" if count == 1 else "rows", lines)
        self._show_rows()


class _Pager:
    def __init__(self, noun: str, size: int, on_change: Callable[[], None]) -> None:
        self.start, self.size = 0, size
        self._noun, self._on_change = noun, on_change
        self._back = self._button("‹", f"Previous {noun}", -size)
        self._next = self._button("›", f"Next {noun}", size)
        self._position = parts.html("")
        self._more = False
        self.box = parts.row([self._back, self._next, self._position], "pager")

    def of(self, items: list[Any]) -> list[Any]:
        return items[self.start : self.start + self.size]

    def show(self, count: int, total: int | None) -> None:
        end = self.start + count
        self._more = count == self.size and end != total
        self._back.disabled, self._next.disabled = self.start == 0, not self._more
        of = "" if total is None else f" of {total:,}"
        text = f"{self._noun} {self.start + 1:,} to {end:,}{of}" if count else f"no {self._noun}"
        self._position.value = f'<small aria-live="polite">{escape(text.capitalize())}</small>'

    def _button(self, label: str, tooltip: str, step: int) -> Any:
        def turn(_: Any) -> None:
            # Clicks made while the kernel was busy arrive together, and may be too many.
            if self._more if step > 0 else self.start:
                self.start += step
                self._on_change()

        button = widgets.Button(description=label, tooltip=tooltip)
        button.on_click(turn)
        return button
