"""How a table differs from a profile, in sentences that an analyst can act on."""

from collections.abc import Iterator
from itertools import islice

from jupyter_agent.checks import chance
from jupyter_agent.checks.format import ColumnProfile, Kind, Profile
from jupyter_agent.checks.labels import label_changes
from jupyter_agent.checks.scale import scale_changes
from jupyter_agent.checks.table import Column, Table
from jupyter_agent.errors import Quoting
from jupyter_agent.tables.results import quote
from jupyter_agent.wording import counted, listed

MOST_COLUMNS = 10
_HOLDS: dict[Kind, str] = {
    "number": "numbers",
    "text": "text",
    "boolean": "true or false",
    "date": "dates",
    "other": "values of another kind",
}


def compare(then: Profile, table: Table) -> list[Quoting]:
    """Describe how a table differs from a profile, in sentences that continue "In FILE,".

    The caller reports missing columns.
    """
    found = list(map(Quoting.of, _row_changes(then, table)))
    if not (then.rows and table.rows):
        return found
    table.read(then.columns)
    changes = {
        name: each
        for name in then.columns
        if name in table.kinds and (each := list(_column_changes(then, table, name)))
    }
    sampled = f"(From a sample of {table.rows:,} rows.)" if table.sampled_from else ""
    for each in islice(changes.values(), MOST_COLUMNS):
        found += (Quoting.join(change, sampled) for change in each)
    if more := [f"`{name}`" for name in list(changes)[MOST_COLUMNS:]]:
        found.append(Quoting.of(f"more columns have changed: {listed(more, 30)}."))
    return found


def _row_changes(then: Profile, table: Table) -> Iterator[str]:
    before, now = then.sampled_from or then.rows, table.sampled_from or table.rows
    fewer, more = sorted([before, now])
    # A tiny table can double by chance, so it must change by more.
    if more >= 2 * fewer - 1 and (more >= 20 or more >= 4 * fewer + 1):
        yield (
            f"the table has {counted(now, 'row')}, and the recorded one had {before:,}. "
            "Check that it covers the whole period, and no more."
        )
    # A sample seldom has both a row and its copy.
    if not fewer or then.sampled_from or table.sampled_from:
        return
    repeated = table.repeats(table.kinds)
    growth = max(table.rows / then.rows, 1)
    # Chance repeats grow with the number of pairs of rows, until most rows are repeats.
    expected = min(1.5 * (then.repeated or then.coincidences) * growth**2, table.rows)
    if copies := chance.exceeds(repeated, expected):
        are = "is an exact copy of another" if repeated == 1 else "are exact copies of others"
        yield (
            f"{counted(repeated, 'row')} {are}, and {then.repeated or 'none'} "
            f"{'was' if then.repeated == 1 else 'were'} before. Repeated rows count twice in a sum."
        )
    elif not then.doubled and table.is_doubled(repeated):
        yield "every row has an exact copy. Check that the data was not loaded twice."
    for key in then.keys:
        if all(name in table.kinds and not table[name].blanks for name in key.columns):
            count = table.repeats(key.columns)
            if count > max(key.tolerated * growth**2, repeated if copies else 0):
                names = ", ".join(f"`{name}`" for name in key.columns)
                yield (
                    f"{'the combination of ' if key.columns[1:] else ''}{names} is repeated in "
                    f"{counted(count, 'row')}, and each row had its own before. "
                    "A sum or a join may count them twice."
                )


def _column_changes(then: Profile, table: Table, name: str) -> Iterator[Quoting]:
    before, column = then.columns[name], table[name]
    if _has_more_blanks(before.blanks, then.rows, column.blanks, table.rows):
        share = f"{before.blanks:,} of {then.rows:,}" if before.blanks else "none"
        yield Quoting.of(
            f"`{name}` is blank in {column.blanks:,} of {counted(table.rows, 'row')} "
            f"({column.blanks / table.rows:.0%}), and was blank in {share} before."
        )
    # A column with nothing in it has no type.
    if not column.filled or before.blanks >= then.rows:
        return
    if column.kind != before.kind:
        yield _type_change(before, column, then.named)
        return
    scale = list(scale_changes(then, table, name))
    yield from scale or label_changes(then, column)


def _has_more_blanks(then: int, of_then: int, now: int, of_now: int) -> bool:
    before, after = then / of_then, now / of_now
    needed = min(max(before, 0.1), 0.3, (1 - before) * 0.9) if then else 0.05
    emptied = now == of_now and before <= 0.5
    return emptied or (after - before >= needed and chance.share_rose(then, of_then, now, of_now))


def _type_change(before: ColumnProfile, column: Column, named: bool) -> Quoting:
    start = f"`{column.name}` has changed type: it holds {_HOLDS[column.kind]}"
    end = f", and held {_HOLDS[before.kind]} before."
    example = ""
    if named and column.kind == "text":
        odd = (label for label in reversed(column.labels) if label.strip("0123456789.-"))
        example = f" such as {quote(next(odd, next(iter(column.labels))))}"
    return Quoting(start + example + end, start + end)
