"""Notice rows that add up other rows, since they double any sum of the column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import Positions, pick, where
from jupyter_agent.tables.body import TOTAL
from jupyter_agent.tables.results import Notice, name_rows

_LABEL = r"(?i)^\W*(?:(?:grand|sub)[- ]?)?(?:total[se]?|totaal|sum|summe|gesamt|insgesamt)\W*$|^(?:合计|总计|合計)$|\w (?:sub)?total$|^(?:sub)?total[ :(]"
# Subtotals belong to reports, which are short. In a longer table only the last row is looked at.
_MOST_ROWS = 20_000


def find_totals(table: pa.Table, row_numbers: Positions) -> list[Notice]:
    columns = table.columns[:200]
    amounts = [c for c in columns if pa.types.is_integer(c.type) or pa.types.is_floating(c.type)]
    if not amounts or len(table) < 2:
        return []
    labels = [column for column in columns[:4] if pa.types.is_string(column.type)]
    last = len(table) - 1
    rows = set(_subtotals(labels, amounts)) if len(table) <= _MOST_ROWS else set()
    if _ends_in_total(labels, amounts):
        rows.add(last)
    if not rows:
        return []
    named = name_rows([int(row_numbers[row]) for row in sorted(rows)]).capitalize()
    looks = "looks like a total" if len(rows) == 1 else "look like totals"
    return [
        Notice.of(f"{named} {looks} of other rows, and would double a sum. Nothing was removed.")
    ]


def _ends_in_total(labels: list[pa.ChunkedArray], amounts: list[pa.ChunkedArray]) -> bool:
    last_labels = [column[-1].as_py() for column in labels]
    if any(label and TOTAL.fullmatch(label.strip(" :*")) for label in last_labels):
        return True
    sums = [
        bool(np.isclose(pc.sum(column[:-1]).as_py() or 0, value, rtol=1e-6))
        for column in amounts
        if (value := column[-1].as_py()) and len(column) - column.null_count > 2
    ]
    # 1, 2, 3 adds up by chance, so an unnamed total needs more to show for itself.
    unnamed = any(label is None or TOTAL.search(label) for label in last_labels)
    plenty = len(amounts[0]) > 5 or (len(amounts[0]) > 3 and sum(sums) > 1)
    return sum(sums) * 2 > len(sums) and (unnamed or plenty)


def _subtotals(labels: list[pa.ChunkedArray], amounts: list[pa.ChunkedArray]) -> list[int]:
    """Rows labelled as totals, if one of them does equal the sum of its neighbours."""
    found = [where(pc.match_substring_regex(column, _LABEL)) for column in labels]
    rows = np.unique(np.concatenate(found)) if found else np.zeros(0, np.int64)
    if not len(rows):
        return []
    first = int(rows[0])
    following = int(rows[1]) if len(rows) > 1 else len(amounts[0])
    for column in amounts[:20]:
        value = pick(column, rows[:1])[0].as_py()
        for others in (column[:first], column[first + 1 : following]):
            if value and np.isclose(pc.sum(others).as_py() or 0, value, rtol=5e-3):
                return list(rows.tolist())
    return []
