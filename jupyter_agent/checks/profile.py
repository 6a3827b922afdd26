"""Making the profile of a table."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from jupyter_agent.checks import roles
from jupyter_agent.checks.format import ColumnProfile, Key, Labels, Profile, Scale
from jupyter_agent.checks.table import Column, Table

# A typical size is kept for each label of each category in each numeric column, so a wide table
# needs a limit.
MOST_GROUP_SIZES = 1000


def profile(
    table: Table,
    used: Sequence[str],
    *,
    named: bool = True,
    may_keep: Callable[[str], bool] = lambda label: True,
) -> Profile:
    """Profile the columns that are `used`. Labels are stored as ranks unless `named` is set."""
    table.read(used)
    columns = [table[name] for name in used]
    # For each category, this maps each kept label to the key under which it is stored.
    kept = {
        column.name: stored
        for column in columns
        if roles.is_category(column) and (stored := _kept_labels(column, named, may_keep))
    }
    profiles = {
        column.name: ColumnProfile(
            kind=column.kind,
            blanks=column.blanks,
            labels=_labels(column, kept[column.name]) if column.name in kept else None,
            scale=_scale(column),
        )
        for column in columns
    }
    room = MOST_GROUP_SIZES
    for category, stored in kept.items():
        if not _makes_groups(table, table[category], len(stored), named):
            continue
        for name, each in profiles.items():
            if each.scale and name != category and (room := room - len(stored)) >= 0:
                sizes = table[name].sizes_by(table[category])
                each.scale.by[category] = {
                    key: _rounded(10 ** sizes[label].log)
                    for label, key in stored.items()
                    if label in sizes and sizes[label].count >= roles.MIN_LABEL_ROWS
                }
    repeated = 0 if table.sampled_from else table.repeats(table.kinds)
    is_unique = table.rows >= roles.MIN_LABEL_ROWS and not (repeated or table.sampled_from)
    return Profile(
        rows=table.rows,
        sampled_from=table.sampled_from,
        repeated=repeated,
        doubled=table.is_doubled(repeated),
        coincidences=_rounded(_coincidences(table)) if is_unique else 0,
        keys=list(_keys(table, columns)) if is_unique else [],
        named=named,
        columns=profiles,
    )


def _kept_labels(column: Column, named: bool, may_keep: Callable[[str], bool]) -> dict[str, str]:
    commonest = list(column.labels.items())[: roles.MOST_LABELS]
    labels = [label for label, rows in commonest if rows >= roles.MIN_LABEL_ROWS]
    labels = [label for label in labels if len(label) <= roles.LONGEST_LABEL]
    if not all(map(may_keep, labels)):
        return {}
    return {label: label if named else str(rank) for rank, label in enumerate(labels, 1)}


def _makes_groups(table: Table, category: Column, kept: int, named: bool) -> bool:
    """Whether its labels are lasting groups, such as shops, and not customers who come and go."""
    is_code = category.kind == "text" or roles.is_id(category) or _is_first(table, category.name)
    is_code = is_code or roles.is_named_as_place(category.name)
    lasting = category.rows_on_fewer_than(roles.MIN_LABEL_ROWS) <= 0.02 * category.filled + 4
    # Without names, a group that was not kept could not be told from one that has changed.
    return is_code and lasting and kept >= (2 if named else max(category.distinct, 2))


def _labels(column: Column, stored: dict[str, str]) -> Labels:
    return Labels(
        rows={key: column.labels[label] for label, key in stored.items()},
        distinct=column.distinct,
        rare=column.rows_on_fewer_than(roles.MIN_LABEL_ROWS),
        respelled=sum(column.labels[label] for label in column.respellings),
    )


def _scale(column: Column) -> Scale | None:
    if column.kind != "number" or not column.size:
        return None
    if roles.is_id(column) or roles.is_calendar(column) or abs(column.size.log) > 100:
        return None
    typical = 10**column.size.log
    sizes = np.abs(column.numbers.astype(float))
    return Scale(
        typical=_rounded(typical),
        ceiling=_ceiling(sizes[sizes > 0], typical),
        zeros=np.count_nonzero(sizes == 0),
        negatives=np.count_nonzero(column.numbers < 0),
    )


def _ceiling(sizes: NDArray[np.float64], typical: float) -> float | None:
    if len(sizes) < 5 or sizes.max() > 1e100:
        return None
    high = float(np.quantile(sizes, 0.99, method="higher"))
    if len(sizes) >= 200:
        has_tail, ceiling = sizes[sizes >= high].sum() > sizes.sum() / 4, 10 * high
    else:  # The largest of a few may be small by chance.
        has_tail, ceiling = high > 10 * typical, 20 * high
    return None if has_tail else _rounded(ceiling)


def _keys(table: Table, columns: list[Column]) -> Iterator[Key]:
    found = False
    for column in columns:
        may_be = column.kind in ("text", "date") or roles.is_id(column)
        if not may_be or column.blanks or table.repeats([column.name]):
            continue
        # A few dates, or a second id such as the customer's, are often distinct by chance.
        if _is_first(table, column.name) and (column.kind != "date" or table.rows >= 20):
            found = True
            yield Key(columns=[column.name])
        elif table.rows >= 200 and roles.is_id(column):
            yield Key(columns=[column.name], tolerated=5 + table.rows // 100)
    if found or table.rows < 12:
        return
    # A row for each shop and day is no accident if most such pairs have one.
    parts = [each for each in columns if roles.is_category(each) or roles.is_calendar(each)][:6]
    for group in (*combinations(parts, 2), *combinations(parts, 3)):
        names = [each.name for each in group]
        places = math.prod(each.distinct for each in group)
        if table.rows <= places <= 1.5 * table.rows and not table.repeats(names):
            yield Key(columns=names)
            return


def _is_first(table: Table, name: str) -> bool:
    """Whether it is the table's first column, or the first that is named as an id."""
    names = list(table.kinds)
    return name in (names[0], next(filter(roles.is_named_as_id, names), None))


def _coincidences(table: Table) -> float:
    """Estimate, on the high side, how many rows would equal another by chance."""
    start = table.start()
    pairs = start.num_rows * (start.num_rows - 1)
    chances: dict[str, float] = {}
    for name, kind in table.kinds.items():
        if kind != "other":
            counts = pc.value_counts(start[name]).field("counts").to_numpy()
            alike = int((counts * (counts - 1)).sum())
            if not alike and kind != "date" and _is_first(table, name):
                return 0
            chances[name] = (alike + 1) / pairs
            if not alike and kind == "number" and (size := table[name].size):
                # A few amounts to the penny are far less likely to agree than their count shows.
                steps = 10**size.log * size.spread * (1 if table[name].is_whole else 100)
                chances[name] = 1 / max(pairs, steps)
    # Columns go together, as a price does with its product, so only the three that differ most
    # are counted, and the result is raised tenfold. No rows were equal, so it cannot be many.
    return min(10 * math.prod(sorted(chances.values())[:3]) * table.rows**2 / 2, 1.5)


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")
