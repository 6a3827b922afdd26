"""Changes in a category's labels. A new label alone is not reported, as every month has some."""

import re
from collections.abc import Iterable, Iterator

from jupyter_agent.checks import chance, roles
from jupyter_agent.checks.format import Labels, Profile
from jupyter_agent.checks.table import Column, folded
from jupyter_agent.errors import Quoting
from jupyter_agent.tables.cells import MONTHS
from jupyter_agent.tables.results import quote
from jupyter_agent.wording import counted, listed

LARGE_SHARE = 0.25
_DAYS = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_MONTH_OR_DAY = re.compile(rf"(?i)(?<![^\W\d_])(?:{'|'.join(MONTHS)}|{_DAYS})(?![^\W\d_])")


def label_changes(then: Profile, column: Column) -> Iterator[Quoting]:
    before = then.columns[column.name]
    if before.labels is None:
        return
    filled = max(then.rows - before.blanks, sum(before.labels.rows.values()))
    if then.named:
        yield from _by_name(before.labels, filled, column)
    else:
        yield from map(Quoting.of, _by_count(before.labels, filled, column))


def _by_name(then: Labels, filled: int, column: Column) -> Iterator[Quoting]:
    name, now = f"`{column.name}`", column.labels
    usual = {folded(label): label for label in reversed(then.rows)}
    unknown = [label for label in now if label not in then.rows]
    respelled = {label: usual[folded(label)] for label in unknown if folded(label) in usual}
    rows = sum(now[label] for label in respelled)
    if _are_more_respelled(then, filled, rows, column):
        pairs = listed(f"{quote(new)} for {quote(old)}" for new, old in respelled.items())
        start = f"{name} is spelled in a new way in {counted(rows, 'row')}"
        end = ". A new spelling is counted as another label."
        yield Quoting(f"{start}: {pairs}{end}", start + end)

    new = [label for label in unknown if label not in respelled]
    if _are_serial(then, filled, now, new):
        return
    new_rows = column.filled - rows - sum(now.get(label, 0) for label in then.rows)
    present = set(map(folded, now))
    gone = [label for label in _common(then, filled, column) if folded(label) not in present]
    gone_rows = sum(then.rows[label] for label in gone)
    is_amount = not roles.holds_codes(column)
    if gone and not (is_amount and new_rows >= gone_rows / 2):  # A price may simply have changed.
        share = f"which had {gone_rows / filled:.0%} of the rows before"
        # What is new may be the same thing under another name.
        hint = f" New in that column: {_quoted(new)}." if new and not then.rare else ""
        yield Quoting(
            f"{name} has no rows for {_quoted(gone)}, {share}.{hint}",
            f"{name} has no rows for {counted(len(gone), 'label')}, {share}.",
        )
    elif _lacks_an_unkept_place(then, filled, column):
        yield Quoting.of(
            f"{name} has {column.distinct:,} labels, and had {then.distinct:,} before."
        )
    if not is_amount and _new_labels_are_many(then, filled, new_rows, column):
        start = f"{name} has new labels in {new_rows / column.filled:.0%} of its rows"
        end = f". It had {counted(then.distinct, 'label')} before."
        yield Quoting(f"{start}: {_quoted(new)}{end}", start + end)


def _by_count(then: Labels, filled: int, column: Column) -> Iterator[str]:
    name, now = f"`{column.name}`", column.labels
    rows = sum(now[label] for label in column.respellings)
    if _are_more_respelled(then, filled, rows, column):
        yield f"{name} has other spellings of its labels in {counted(rows, 'row')}."
    if not roles.holds_codes(column):
        return
    if roles.is_named_as_id(column.name) and filled < 10 * then.distinct:
        return  # They may be the numbers of invoices, of which a month has more or fewer.
    counts = [rows for label, rows in now.items() if label not in column.respellings]
    fewer = len(counts) < len(_common(then, filled, column))
    if fewer or _new_labels_are_many(then, filled, sum(counts[then.distinct :]), column):
        yield f"{name} has {counted(len(counts), 'label')}, and had {then.distinct:,} before."


def _are_more_respelled(then: Labels, filled: int, rows: int, column: Column) -> bool:
    expected = then.respelled * column.filled / filled
    return column.kind == "text" and chance.exceeds(rows, 2 * expected)


def _are_serial(then: Labels, filled: int, now: dict[str, int], new: list[str]) -> bool:
    """Whether the labels are numbered or dated afresh each time, as invoices and batches are."""

    def shape(label: str) -> str:
        return re.sub(r"[\dA-Fa-f]*\d[\dA-Fa-f]*", "0", _MONTH_OR_DAY.sub("0", label))

    shapes = set(map(shape, then.rows))
    stayed = sum(rows for label, rows in then.rows.items() if label in now)
    alike = sum(shape(label) in shapes for label in new)
    return stayed < filled / 2 and alike > len(new) / 2


def _common(then: Labels, filled: int, column: Column) -> list[str]:
    """Return the labels that are common enough that a new table should have them too."""
    if not then.rare and _are_even(then.rows.values()) and _are_even(column.labels.values()):
        return list(then.rows)  # Equal counts show a design, in which every label recurs.
    # Where many labels are rare, as customers are, all but the largest come and go.
    share = 0.05 if then.rare > 0.02 * filled else min(0.05, max(0.5 / then.distinct, 0.01))
    if roles.is_named_as_place(column.name) and then.rare <= 0.02 * filled:
        share = 0
    return [
        label
        for label, rows in then.rows.items()
        if rows >= share * filled and chance.would_recur(rows, filled, column.filled)
    ]


def _lacks_an_unkept_place(then: Labels, filled: int, column: Column) -> bool:
    """Whether one of many stores is missing, whose label was past the number that are kept."""
    unkept = then.distinct - len(then.rows)
    if not (unkept > 0 and roles.is_named_as_place(column.name)) or then.rare:
        return False
    rows = (filled - sum(then.rows.values())) // unkept
    return column.distinct < then.distinct and chance.would_recur(rows, filled, column.filled)


def _new_labels_are_many(then: Labels, filled: int, new_rows: int, column: Column) -> bool:
    """Return whether new labels cover far more rows than unrecorded labels did before."""
    others = filled - sum(then.rows.values())
    return (
        others <= 0.1 * filled
        and new_rows / column.filled >= LARGE_SHARE + 2 * others / filled
        and chance.share_rose(others, filled, new_rows, column.filled)
    )


def _are_even(counts: Iterable[int]) -> bool:
    return len(set(counts)) == 1


def _quoted(labels: Iterable[str]) -> str:
    return listed(map(quote, labels))
