"""Notice rows that add up other rows, since they double any sum of the column."""

import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import Positions, pick, where
from jupyter_agent.tables.cells import TOTAL
from jupyter_agent.tables.results import Notice, name_rows

# Subtotals belong to reports, which are short. In a longer table only the ends are looked at.
_MOST_ROWS = 20_000
_SUMMARY = re.compile(r"(?i)average|mean|median|overall|all")


def find_totals(table: pa.Table, row_numbers: Positions, only_ends: bool = False) -> list[Notice]:
    columns = table.columns[:200]
    amounts = [c for c in columns if pa.types.is_integer(c.type) or pa.types.is_floating(c.type)]
    if not amounts or len(table) < 2:
        return []
    labels = [column for column in columns[:4] if pa.types.is_large_string(column.type)]
    rows = set(_subtotals(labels, amounts)) if len(table) <= _MOST_ROWS and not only_ends else set()
    apart = bool(row_numbers[-1] - row_numbers[-2] > 1)
    rows |= {row for row in (0, len(table) - 1) if _is_total(row, labels, amounts, apart)}
    if not rows:
        return []
    named = name_rows([int(row_numbers[row]) for row in sorted(rows)]).capitalize()
    looks = "looks like a total" if len(rows) == 1 else "look like totals"
    return [
        Notice.of(f"{named} {looks} of other rows, and would double a sum. Nothing was removed.")
    ]


def _is_total(
    row: int, labels: list[pa.ChunkedArray], amounts: list[pa.ChunkedArray], apart: bool
) -> bool:
    """Whether the first or last row is named as a total, or is the sum of all the others."""
    names = [column[row].as_py() for column in labels]
    if any(name and TOTAL.fullmatch(name.strip(" :*")) for name in names):
        return True
    if row and apart and any(name and _SUMMARY.fullmatch(name.strip(" :*")) for name in names):
        return True
    sums = [
        math.isclose(pc.sum(column).as_py(), 2 * value, rel_tol=1e-6)
        for column in amounts
        if (value := column[row].as_py()) and len(column) - column.null_count > 2
    ]
    # 1, 2, 3 adds up by chance, so a row that is not named as a total needs more evidence.
    length = len(amounts[0])
    if any(name and TOTAL.search(name) for name in names) or (
        None in names and (length > 3 or apart)
    ):
        return any(sums)
    return sum(sums) * 2 >= len(sums) and sum(sums) >= (1 if length > 7 else 2) and length > 3


def _subtotals(labels: list[pa.ChunkedArray], amounts: list[pa.ChunkedArray]) -> list[int]:
    """Return the rows labelled as totals, if the first does equal the sum of its neighbours."""
    found = [where(pc.match_substring_regex(column, TOTAL.pattern)) for column in labels]
    rows = np.unique(np.concatenate(found)) if found else np.zeros(0, np.int64)
    if not len(rows):
        return []
    first = int(rows[0])
    following = int(rows[1]) if len(rows) > 1 else len(amounts[0])
    for column in amounts[:20]:
        value = pick(column, rows[:1])[0].as_py()
        for others in (column[:first], column[first + 1 : following]):
            if value and math.isclose(pc.sum(others).as_py() or 0, value, rel_tol=5e-3):
                return list(rows.tolist())
    return []
