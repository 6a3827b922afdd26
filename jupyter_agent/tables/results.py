"""What the reader gives back: tables, previews, warnings and errors."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

# A replay on new data stops at a warning that starts with this.
RANGE_MISFIT = "The range does not fit the table."


class TableError(ValueError):
    """A file can't be read as a table. `discreet` says why without quoting a cell."""

    def __init__(self, message: str, discreet: str | None = None) -> None:
        super().__init__(message)
        self.discreet = discreet or message


class TableWarning(UserWarning):
    """The reader made a guess, or left something out, that deserves a look."""


@dataclass(frozen=True)
class Notice:
    """A warning in two wordings. `discreet` quotes no cell, and so no column's name either."""

    text: str
    discreet: str
    # Each is a set of the reader's options that would settle the matter in one way.
    remedies: tuple[Mapping[str, Any], ...] = ()

    @classmethod
    def of(cls, wording: str, quoting: str | None = None, **choices: Sequence[Any]) -> Notice:
        """Make both wordings from one, in which `{}` marks the place for the quoted text.

        `choices` gives, by an option's name, the values that are worth trying.
        """
        quotation = "" if quoting is None else f" ({quote(quoting)})"
        return cls(wording.replace("{}", quotation), wording.replace("{}", ""), remedies(choices))

    def __str__(self) -> str:
        return self.text


def remedies(choices: Mapping[str, Sequence[Any]]) -> tuple[Mapping[str, Any], ...]:
    return tuple({option: value} for option, values in choices.items() for value in values)


@dataclass
class Dialect:
    """How a table was read. Rows count from 1, as in a spreadsheet. It holds no cell's value."""

    compression: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    comment: str | None = None
    header: int | list[int] | bool | None = None
    range: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    dayfirst: bool | None = None
    missing: list[str] | None = None
    # The patterns of files whose saved corrections were applied.
    corrections: list[str] | None = None

    def as_dict(self) -> dict[str, Any]:
        """The fields that apply to this file."""
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass
class LoadedTable:
    """One sheet's table, and how it was read."""

    table: pa.Table
    dialect: Dialect = field(default_factory=Dialect)
    warnings: list[Notice] = field(default_factory=list)
    name: str = ""
    # False when nothing shows that the row which gave the names is not a row of data.
    header_is_certain: bool = True
    # False when only the start of the file was read; `stated_rows` is then what the file claims.
    complete: bool = True
    stated_rows: int | None = None
    # If saved corrections took part: the `sheet` and `options` that give this table without them.
    corrected: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Copied:
    """What is known of a table that was written to a file, and not kept in memory."""

    types: dict[str, str]  # by column
    warnings: list[Notice] = field(default_factory=list)
    header_is_certain: bool = True
    corrected: dict[str, Any] = field(default_factory=dict)  # as in `LoadedTable`


@dataclass(frozen=True)
class SheetPreview:
    """The first rows of one sheet, safe to send as JSON."""

    name: str
    columns: list[str]
    types: list[str]
    rows: list[dict[str, Any]]
    dialect: dict[str, Any]
    warnings: list[Notice]
    # None when the file is too long to count.
    row_count: int | None
    # How many rows the types and warnings rest on, when that is not all of them.
    sampled_rows: int | None
    header_is_certain: bool
    # What a statistics package's file says that each column holds.
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def discreet_columns(self) -> list[str]:
        """The names, or stand-ins where they might be a first row of data."""
        if self.header_is_certain:
            return self.columns
        return [f"column_{number}" for number in range(1, len(self.columns) + 1)]

    def as_dict(self) -> dict[str, Any]:
        result = {
            "name": self.name,
            "columns": self.columns,
            "types": self.types,
            "row_count": self.row_count,
            "column_count": len(self.columns),
            "dialect": self.dialect,
            "warnings": [notice.text for notice in self.warnings],
            "rows": self.rows,
        }
        if self.sampled_rows is not None:
            result["sampled_rows"] = self.sampled_rows
        if self.labels:
            result["labels"] = self.labels
        return result


@dataclass(frozen=True)
class Preview:
    format: str
    sheets: list[SheetPreview]
    # The name of the sheet that is read when none is chosen.
    main: str


def quote(text: str, limit: int = 60) -> str:
    """A cell's text for a message: short, and on one line."""
    return repr(shorten(text, limit))


def shorten(text: str, limit: int) -> str:
    """Shorten text without ending in a long part of a word.

    Half of a credential would not be recognized by the redactor.
    """
    if len(text) <= limit:
        return text
    return re.sub(r"(?<![!-~])[!-~]{12,}\Z", lambda word: word[0][:6], text[: limit - 1]) + "…"


def name_rows(numbers: Sequence[int]) -> str:
    """`row 3`, `rows 3 to 9` or `rows 3, 5, 8 and 2 more`."""
    if len(numbers) == 1:
        return f"row {numbers[0]}"
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"rows {numbers[0]} to {numbers[-1]}"
    shown = [str(number) for number in numbers[:3]]
    last = f"{len(numbers) - 3} more" if len(numbers) > 3 else shown.pop()
    return f"rows {', '.join(shown)} and {last}"
