"""Changes in the size of a column's numbers that a season or a good year would not explain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from jupyter_agent.checks import chance
from jupyter_agent.checks.format import Profile, Scale
from jupyter_agent.checks.table import SAMPLE, Column, Size, Table
from jupyter_agent.errors import Quoting
from jupyter_agent.tables.results import quote
from jupyter_agent.wording import counted, listed

JUMP_FACTOR = 7  # This is under ten, so that a slipped decimal point shows in a quiet month too.
# Numbers on both sides of zero, such as a winter's temperatures, can be any amount smaller.
JUMP_FACTOR_NEAR_ZERO = 30
STEADY_FACTOR = 3
_ADVICE = "Check the unit."


@dataclass(frozen=True)
class _SizeChange:
    typical: float
    now: Size

    @property
    def factor(self) -> float:
        """By how many times it grew or shrank."""
        return float(10 ** min(abs(self.now.log - math.log10(self.typical)), 300))

    def __str__(self) -> str:
        way = "larger" if self.now.log > math.log10(self.typical) else "smaller"
        return f"about {_rough(self.factor, 1)} times {way} than before"

    @property
    def values(self) -> str:
        return f"a typical value is {_rough(10**self.now.log)}, and was {_rough(self.typical)}"


def scale_changes(then: Profile, table: Table, name: str) -> Iterator[Quoting]:
    before, column = then.columns[name], table[name]
    if (scale := before.scale) is None:
        return
    count = max(then.rows - before.blanks - scale.zeros, 1)
    zeros = int(np.count_nonzero(column.numbers == 0))
    negatives = int(np.count_nonzero(column.numbers < 0))
    needed = 0.5 if scale.zeros <= 0.02 * count else 0.95
    if is_zeroed := scale.zeros <= count / 4 and zeros >= max(needed * column.filled, 5):
        yield Quoting.of(
            f"`{name}` is zero in {zeros:,} of {counted(table.rows, 'row')}, and was zero in "
            f"{scale.zeros or 'none'} before."
        )
    if column.size is None:
        return
    signs = {scale.negatives / count, negatives / max(column.filled - zeros, 1)}
    if min(signs) <= 0.05 and max(signs) >= 0.95 and min(count, column.filled) >= 5:
        rows = "every row" if signs == {0, 1} else "nearly every row"
        yield Quoting.of(f"`{name}` has changed sign in {rows}.")
    elif not is_zeroed and then.named and count >= 0.9 * then.rows:
        broken = (each for by in scale.by for each in _broken_groups(then, table, column, by))
        yield from islice(broken, 1)
    jump = JUMP_FACTOR_NEAR_ZERO if any(0.1 < share < 0.9 for share in signs) else JUMP_FACTOR
    whole = _SizeChange(scale.typical, column.size)
    in_groups = (_in_groups(then, table, column, each, jump) for each in scale.by)
    # If one shop switches to pence, a product that only it sells jumps too. The larger group is the
    # cause.
    if found := max(filter(None, in_groups), key=lambda each: each[0], default=None):
        yield found[1]
    elif whole.factor >= jump and chance.size_moved(scale.typical, count, column.size, 0):
        start = f"`{name}` is {whole}"
        yield _sentence(f"{start}: {whole.values}.", f"{start}.", then.named)
    else:
        yield from _outliers(scale, column, then.named)


def _in_groups(
    then: Profile, table: Table, column: Column, category: str, jump: float
) -> tuple[float, Quoting] | None:
    """If only some groups changed scale, return their mean row count and a sentence about them."""
    scale, before = then.columns[column.name].scale, then.columns.get(category)
    if not (scale and scale.by[category] and before and before.labels and category in table.kinds):
        return None
    recorded, sizes = scale.by[category], column.sizes_by(table[category])
    if then.named:
        moves = {
            label: _SizeChange(recorded[label], sizes[label])
            for label in recorded
            if label in sizes
        }
    else:
        # Without the labels, each group is compared with the nearest recorded one.
        moves = {
            label: min(
                (_SizeChange(each, size) for each in recorded.values()), key=lambda m: m.factor
            )
            for label, size in sizes.items()
            if size.count >= 3
        }
    if not moves:
        return None
    # A few rows may be alike by chance, so a group is taken to vary as much as the others do.
    freedom = sum(each.count - 1 for each in sizes.values())
    spread = math.sqrt(sum(e.count * e.spread**2 for e in sizes.values()) / max(freedom, 1))
    rows = before.labels.rows if then.named else {}
    jumped = {
        label: move
        for label, move in moves.items()
        if move.factor >= jump
        and chance.size_moved(move.typical, rows.get(label, move.now.count), move.now, spread)
    }
    others = [move.factor for label, move in moves.items() if label not in jumped]
    if not (jumped and others and np.median(others) < STEADY_FACTOR):
        return None
    most = max(jumped.values(), key=lambda move: move.now.count)
    start = f"`{column.name}` is {most}"
    full = f"{start} where `{category}` is {listed(map(quote, sorted(jumped)))}: {most.values}."
    counts = f"{start} for {counted(len(jumped), 'label')} of `{category}`."
    size = sum(move.now.count for move in jumped.values()) / len(jumped)
    return size, _sentence(full, counts, then.named)


def _broken_groups(then: Profile, table: Table, column: Column, category: str) -> Iterator[Quoting]:
    """Report groups that still have rows, but whose amounts are all gone or all negated."""
    scale, before = then.columns[column.name].scale, then.columns[category].labels
    if not (scale and before and category in table.kinds):
        return
    sizes, rows = column.sizes_by(table[category]), table[category].labels
    fewest = max(4, 20 * table.rows / SAMPLE)  # A smaller group may have missed the sample.
    known = [label for label in scale.by[category] if rows.get(label, 0) >= fewest]
    empty = [label for label in known if label not in sizes]
    negated = [
        label
        for label in known
        if label in sizes and sizes[label].negatives >= max(0.95 * sizes[label].count, 4)
        if scale.negatives < before.rows[label] / 2  # A group of refunds was always negative.
    ]
    for labels, what in ((empty, "is zero or blank in every row"), (negated, "has changed sign")):
        if labels:
            start = f"`{column.name}` {what}"
            yield Quoting(
                f"{start} where `{category}` is {listed(map(quote, sorted(labels)))}.",
                f"{start} for {counted(len(labels), 'label')} of `{category}`.",
            )


def _outliers(scale: Scale, column: Column, named: bool) -> Iterator[Quoting]:
    """Report rows that are far above all the recorded ones, if they would dominate a total."""
    sizes = np.abs(column.numbers)
    beyond = sizes[sizes > (scale.ceiling or math.inf)]
    if len(beyond) and beyond.sum(dtype=float) >= np.nansum(sizes, dtype=float) / 3:
        start = f"`{column.name}` is far larger than before in {counted(len(beyond), 'row')}"
        values = (
            f"it reaches {_rough(beyond.max())}, and a typical value was {_rough(scale.typical)}"
        )
        yield _sentence(f"{start}: {values}.", f"{start}.", named)


def _sentence(full: str, counts: str, named: bool) -> Quoting:
    return Quoting.join(Quoting(full if named else counts, counts), _ADVICE)


def _rough(number: float, digits: int = 2) -> str:
    return f"{float(f'{number:.{digits}g}'):,.12g}"
