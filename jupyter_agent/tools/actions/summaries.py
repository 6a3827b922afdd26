"""A table in a few lines, for the prompt that names it: columns, a profile and the first rows."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan
from jupyter_agent.runs.variables import familiar, is_series
from jupyter_agent.tables import TableError, load_table, preview_file
from jupyter_agent.tables.results import shorten
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.variables import describe

if TYPE_CHECKING:
    import pandas as pd

ROWS = 3
MOST_LABELS = 12
LONGEST_CELL = 40
# A larger table is profiled from its first rows, so that a prompt does not wait for it.
MOST_CELLS = 2_000_000
FIRST_ROWS = 1_000


@dataclass
class _Table:
    names: Sequence[Quoting]
    types: Sequence[str]
    row_count: int | None
    rows: list[list[Any]]
    profiled: pd.DataFrame  # all of it, or its first rows
    notes: list[Quoting] = field(default_factory=list)


@internal("read")
def summarize_file(ctx: Context, room: int, /, file_id: str) -> Action:
    return _summarizing(ctx, room, lambda: _of_file(ctx, ctx.readable(file_id)))


@internal("read")
def summarize_variable(ctx: Context, room: int, /, name: str) -> Action:
    return _summarizing(ctx, room, lambda: _of_frame(ctx, name))


def _summarizing(ctx: Context, room: int, read: Callable[[], _Table]) -> Action:
    def perform() -> Result:
        table = read()
        wordings = (_worded(table, room, ctx.redactor.text, data) for data in (True, False))
        # A table's cell must not be able to close the tag around this summary.
        return {"summary": Quoting(*(each.replace("</", r"<\/") for each in wordings))}

    return Action(Plan(frozenset()), perform)


def _of_file(ctx: Context, path: Path) -> _Table:
    import pandas as pd

    try:
        preview = preview_file(path, rows=FIRST_ROWS, root=ctx.project.root)
        sheet = next(each for each in preview.sheets if each.name == preview.main)
        frame, notices = pd.DataFrame(sheet.rows, columns=sheet.columns), sheet.warnings
        if sheet.row_count is not None and sheet.row_count * len(sheet.columns) <= MOST_CELLS:
            loaded = load_table(path, root=ctx.project.root)
            frame = loaded.table.to_pandas(integer_object_nulls=True, ignore_metadata=True)
            notices = loaded.warnings
    except TableError as error:
        raise UserError(str(error), discreet=error.discreet) from error
    notes = [Quoting(f"Warning: {each.text}", f"Warning: {each.discreet}") for each in notices]
    if len(preview.sheets) > 1:
        names = json.dumps([each.name for each in preview.sheets], ensure_ascii=False)
        notes.insert(0, Quoting.of(f"This is the sheet {json.dumps(sheet.name)}, of {names}."))
    names_in_both = list(map(Quoting, sheet.columns, sheet.discreet_columns))
    rows = [list(row.values()) for row in sheet.rows[:ROWS]]
    return _Table(names_in_both, sheet.types, sheet.row_count, rows, frame, notes)


def _of_frame(ctx: Context, name: str) -> _Table:
    import pandas as pd

    from jupyter_agent.tables.export import to_frame

    value = familiar(ctx.variable(name))
    count, width = len(value), 1 if is_series(value) else value.shape[1]
    kept = count if count * width <= MOST_CELLS else FIRST_ROWS
    is_pandas = isinstance(value, pd.DataFrame | pd.Series)
    frame = pd.DataFrame(value.head(kept)) if is_pandas else to_frame(value.slice(0, kept))
    if any(each is not None for each in frame.index.names):  # A script gets these as columns.
        frame = frame.reset_index(allow_duplicates=True)
    found = describe(name, frame, ctx.redactor.text)
    # A series may be one row, whose name is then a cell.
    names = [Quoting.of(str(each)) for each in frame.columns]
    if is_series(value):
        names[-1] = Quoting(names[-1].text, "values")
    types = [str(each) for each in frame.dtypes]
    return _Table(names, types, count, found["sample"][:ROWS], frame)


def _worded(table: _Table, room: int, redact: Callable[[str], str], with_data: bool) -> str:
    """Describe a table within `room`: warnings first, then column names, the profile and rows."""

    def cell(value: Any) -> Any:
        return shorten(redact(value), LONGEST_CELL) if isinstance(value, str) else value

    def quoted(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, default=str)

    count = "Many" if table.row_count is None else f"{table.row_count:,}"
    head = [f"{count} rows, {len(table.names):,} columns."]
    if len(table.profiled) != table.row_count:
        head[0] += (
            f" Blanks, ranges and labels are those of the first {len(table.profiled):,} rows."
        )
    head += (redact(each.text if with_data else each.discreet) for each in table.notes)
    text = shorten("\n".join(head), room // 2)
    columns = []
    room -= len(text) + 60
    for name, kind in zip(table.names, table.types, strict=True):
        line = f"\n- {quoted(redact(name.text if with_data else name.discreet))} ({kind})"
        if len(line) > room:
            break
        columns.append(line)
        room -= len(line)
    for place in range(len(columns)):
        facts = _facts(table.profiled.iloc[:, place], with_data, lambda v: quoted(cell(v)))
        if facts and len(facts) + 2 <= room:
            columns[place] += f": {facts}"
            room -= len(facts) + 2
    text += "".join(columns)
    if left_out := len(table.names) - len(columns):
        text += f"\n- and {left_out:,} more"
    rows = "".join(f"\n{quoted(list(map(cell, row)))}" for row in table.rows)
    return f"{text}\nFirst rows:{rows}" if with_data and 0 < len(rows) <= room else text


def _facts(column: pd.Series[Any], with_data: bool, quoted: Callable[[Any], str]) -> str:
    from pandas.api.types import infer_dtype

    filled = column.dropna()
    facts = [f"{len(column) - len(filled):,} blank"] if len(filled) < len(column) else []
    # Any other kind may hold objects of the user's own, whose methods are not ours to call.
    kind = infer_dtype(filled) if with_data and len(filled) else ""
    if kind in ("integer", "floating", "decimal", "date", "datetime", "datetime64"):
        with suppress(TypeError, ArithmeticError):  # Days and moments, say, have no common order.
            facts.append(f"{filled.min()} to {filled.max()}")
    elif kind in ("string", "categorical", "boolean"):
        counts = filled.value_counts()
        labels = ", ".join(f"{quoted(k)} {n:,}" for k, n in counts.head(MOST_LABELS).items())
        facts.append(labels if len(counts) <= MOST_LABELS else f"{len(counts):,} different")
    return "; ".join(facts)
