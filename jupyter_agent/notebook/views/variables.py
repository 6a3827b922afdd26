"""A variable. One that is a table gets the same preview as a file."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_agent.databases.connections import is_live_database
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.databases import show_database
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import code_block, heading_block, quiet_block
from jupyter_agent.rendering.tables import sheet_block
from jupyter_agent.runs.variables import familiar, is_frame, is_series
from jupyter_agent.tools.builtin.notebook import inspect_variable

if TYPE_CHECKING:
    from jupyter_agent.tables import SheetPreview

ROWS = 10


def show_variable(cell: Cell, name: str) -> None:
    if is_live_database(cell.context().variable(name)):
        show_database(cell, f"@var:{name}")
        return
    result = cell.call(inspect_variable, name=name)
    shape, value = result.get("shape", []), cell.context().variable(name)
    heading = heading_block(name, result["type"], " × ".join(f"{length:,}" for length in shape))
    # A frame with no shape is lazy, and showing its rows would compute it.
    if not (shape and is_frame(value)):
        blocks = [code_block("", repr(result["sample"]), "python")] if "sample" in result else []
        if "types" in result and "sample" in result and math.prod(shape) > _count(result["sample"]):
            blocks.append(quiet_block("Only the first values are shown."))
        cell.output.add(heading, *blocks)
        return
    read = partial(first_rows, familiar(value))
    static = Block.join([heading, sheet_block(read(ROWS).as_dict())])
    if cell.at_frontend:
        from jupyter_agent.notebook.widgets.preview import live_table

        cell.output.slot().show(live_table(cell.context(), heading, read, static))
    else:
        cell.output.add(static)


def first_rows(frame: Any, rows: int) -> "SheetPreview":
    import pandas as pd

    from jupyter_agent.tables.export import from_frame
    from jupyter_agent.tables.reader import preview_of
    from jupyter_agent.tables.results import LoadedTable

    if isinstance(frame, pd.DataFrame | pd.Series):
        head = frame.iloc[:rows]
        if is_series(head) and head.name is None:
            head = head.rename("value")
        # Such an index is data, even if it is numeric.
        if not frame.index.equals(pd.RangeIndex(len(frame))):
            names = ["index" if name is None else name for name in head.index.names]
            head = head.set_axis(head.index.set_names(names))
        table = from_frame(head)
    else:
        table = frame.slice(0, rows)
    return preview_of(LoadedTable(table, complete=False, stated_rows=len(frame)), rows)


def _count(sample: Any) -> int:
    return sum(map(_count, sample)) if isinstance(sample, list) else 1
