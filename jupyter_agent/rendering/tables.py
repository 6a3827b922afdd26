"""Tables of data, and of facts."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering.block import Block, Link, plain, render
from jupyter_agent.rendering.parts import warning_block
from jupyter_agent.wording import counted, padded, screen_width, shortened

MOST_ROWS, MOST_COLUMNS = 20, 40
LONGEST_CELL = 80
_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


def table_block(
    columns: Sequence[str],
    types: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    caption: str = "",
) -> Block:
    """Render rows that map each column's name to its value."""
    shown = columns[:MOST_COLUMNS]
    return listing_block(
        columns, [[row.get(name) for name in shown] for row in rows], caption, types
    )


def sheet_block(sheet: Mapping[str, Any], note: str = "", most_rows: int = MOST_ROWS) -> Block:
    """Render one of a preview's `sheets`, with its warnings."""
    warnings = [warning_block(text) for text in sheet["warnings"]]
    if not sheet["columns"]:
        return Block.join(warnings)
    rows, total = sheet["rows"][:most_rows], sheet["row_count"]
    if total is None:
        extent = f"the first {counted(len(rows), 'row')}"
    else:
        extent = f"{len(rows)} of {total:,} rows" if total > len(rows) else counted(total, "row")
    caption = " · ".join(filter(None, [extent, counted(len(sheet["columns"]), "column"), note]))
    return Block.join([table_block(sheet["columns"], sheet["types"], rows, caption), *warnings])


def listing_block(
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    caption: str = "",
    types: Sequence[str] = (),
) -> Block:
    """Render rows that are lists. A cell may be a link."""
    if len(columns) > MOST_COLUMNS:
        more = f"only the first {MOST_COLUMNS} columns are shown"
        caption = f"{caption} · {more}" if caption else more
    heads = []
    cells = []
    for index, name in enumerate(columns[:MOST_COLUMNS]):
        values = [row[index] for row in rows]
        kind = types[index] if types else ""
        heads.append((name, kind, kind in ("integer", "number") or _all_numbers(values)))
        decimals = _decimals(values)
        cells.append([_cell(value, decimals) for value in values])
    lines = list(zip(*cells, strict=True))
    texts = (["" if text is None else str(text) for text, _ in line] for line in lines)
    twin = _aligned([columns[:MOST_COLUMNS], *texts], [numeric for _, _, numeric in heads])
    twin = f"{twin}\n{caption}".rstrip()
    return render("table", twin, columns=heads, rows=lines, caption=caption)


def facts_block(facts: Mapping[str, Any]) -> Block:
    """Names beside their values. Those with no value are left out."""
    pairs = [(name, value) for name, value in facts.items() if value not in (None, "")]
    twin = _aligned([[name, str(value)] for name, value in pairs], [False, False])
    return render("facts", twin, pairs=pairs)


def dialect_line(dialect: Mapping[str, Any]) -> str:
    """Say how a table was read, as in `utf-8 · comma-separated · names in row 3`."""
    delimiter, header = dialect.get("delimiter"), dialect.get("header")
    rows = ", ".join(map(str, header)) if isinstance(header, list) else header
    cells = dialect.get("range") or "A1:"
    parts = [
        dialect.get("compression"),
        dialect.get("encoding"),
        delimiter and f"{_DELIMITERS.get(delimiter, repr(delimiter))}-separated",
        "no header" if header is False else header not in (None, True) and f"names in row {rows}",
        "" if cells.startswith("A1:") else f"cells {cells}",
        dialect.get("decimal") == "," and "decimal comma",
        dialect.get("thousands") and f"thousands marked by {dialect['thousands']!r}",
        {True: "day first", False: "month first", None: ""}[dialect.get("dayfirst")],
        *(f"corrections saved for {files}" for files in dialect.get("corrections", ())),
    ]
    return " · ".join(part for part in parts if part)


def _all_numbers(values: Sequence[Any]) -> bool:
    kinds = {type(value) for value in values if value not in (None, "")}
    return bool(kinds) and kinds <= {int, float}


def _decimals(values: Sequence[Any]) -> int:
    """How many decimals a column needs, up to six, so that its points line up."""
    texts = (f"{value:.6f}".rstrip("0") for value in values if isinstance(value, float))
    return max((len(text.partition(".")[2]) for text in texts), default=0)


def _cell(value: Any, decimals: int) -> tuple[str | Link | None, str]:
    """Return the text that a cell shows, and a tooltip if that text was shortened or rounded."""
    if value is None or isinstance(value, Link):
        return value, ""
    if isinstance(value, float):
        if math.isnan(value):
            return None, ""
        ordinary = value == 0 or 1e-4 <= abs(value) < 1e15
        text = f"{value:.{decimals}f}" if ordinary else f"{value:.6g}"
        return text, "" if float(text) == value else repr(value)
    nested = isinstance(value, dict | list)
    whole = json.dumps(value, ensure_ascii=False, default=str) if nested else str(value)
    whole = redact(whole)
    text = whole.replace("\r\n", "\n").replace("\n", " ↵ ")
    if len(text) > LONGEST_CELL:
        return shortened(text, LONGEST_CELL), whole[:1000]
    return text, ""


def _aligned(lines: Sequence[Sequence[str]], to_right: Sequence[bool]) -> str:
    cells = [[plain(redact(cell)) for cell in line] for line in lines]
    widths = [max(map(screen_width, column)) for column in zip(*cells, strict=True)]

    return "\n".join("  ".join(map(padded, line, widths, to_right)).rstrip() for line in cells)
