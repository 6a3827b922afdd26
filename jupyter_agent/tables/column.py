"""One column while it is being given a type."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import Positions, where, without
from jupyter_agent.tables.options import ColumnType, ReadOptions
from jupyter_agent.tables.results import Dialect, Notice, TableError, quote, remedies

_EXPECTED = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "date": "a date",
}


class KeepAsText(Exception):
    """A type would change or lose some of the column's values."""


@dataclass
class Clues:
    """What the file as a whole says about columns that could be read in two ways."""

    delimiter: str | None = None
    decimal: str | None = None
    # For each separator of dates, whether the day comes first.
    dayfirst: dict[str, bool] = field(default_factory=dict)
    # False while `decimal` rests only on values such as 1,3, which might be lists.
    decimal_is_proven: bool = False
    # The positions of the columns with "NA" in quotes, as R writes a value that is not missing.
    quoted_na: set[int] = field(default_factory=set)

    @property
    def points_are_decimal(self) -> bool:
        # Semicolons usually mean a country where 1.234 is over a thousand.
        return self.decimal == "." or (self.decimal is None and self.delimiter != ";")


@dataclass
class Column:
    name: str
    position: int
    cells: pa.ChunkedArray
    row_numbers: Positions
    clues: Clues
    dialect: Dialect
    warnings: list[Notice]
    options: ReadOptions
    # If true, the file stored real numbers, so their text is our own and uses a point.
    native: bool = False

    @property
    def forced(self) -> ColumnType | None:
        return (self.options.types or {}).get(self.name)

    @property
    def decimal(self) -> str | None:
        return "." if self.native else self.options.decimal

    @property
    def points_are_decimal(self) -> bool:
        return self.decimal == "." or (self.decimal is None and self.clues.points_are_decimal)

    def notice(self, wording: str, row: int | None = None, **choices: Sequence[Any]) -> Notice:
        """Make a warning in which `wording` follows the column's name, and `{}` points at `row`."""
        quoted = place = ""
        if row is not None:
            place = f"data row {row + 1}"
            if self.row_numbers[row] != row + 1:
                place = f"row {self.row_numbers[row]} of the file, {place}"
            quoted, place = f" ({quote(str(self.cells[row].as_py()))} in {place})", f" (in {place})"
        if "types" in choices:
            choices["types"] = [{self.name: kind} for kind in choices["types"]]
        return Notice(
            f"Column {quote(self.name)} {wording.replace('{}', quoted)}",
            f"Column {self.position} {wording.replace('{}', place)}",
            remedies(choices),
        )

    def warn(self, wording: str, row: int | None = None, **choices: Sequence[Any]) -> None:
        self.warnings.append(self.notice(wording, row, **choices))

    def refusal(self, problem: str, row: int, **choices: Sequence[Any]) -> Exception:
        """Return the exception that gives up on a type.

        `choices` has the option that settles it.
        """
        option = next(iter(choices))
        if self.forced:
            notice = self.notice(f"{problem}; give `{option}`", row)
            # Both start with "Column", and an error's message goes on from the file's name.
            return TableError("c" + notice.text[1:], "c" + notice.discreet[1:])
        self.warn(f"{problem}, so it stays text. To convert it, give `{option}`.", row, **choices)
        return KeepAsText()

    def keep_fitting(
        self, values: pa.ChunkedArray, fits: pa.ChunkedArray, kind: str, expected: str = ""
    ) -> pa.ChunkedArray:
        """Return the values if all fit, or raise. Under a forced type, misfits become missing."""
        misfits = where(pc.invert(fits))
        if not len(misfits):
            return values
        count = "a value that is" if len(misfits) == 1 else f"{len(misfits)} values that are"
        problem = f"has {count} not {expected or _EXPECTED[kind]}{{}}"
        if self.forced:
            self.warn(f"{problem}, now missing.", int(misfits[0]))
            return without(values, pc.invert(fits))
        if len(misfits) * 2 <= len(values) - values.null_count:
            advice = "To make such values missing instead, give `types`."
            wording = f"{problem}, so the whole column is text. {advice}"
            self.warn(wording, int(misfits[0]), types=[kind, "text"])
        raise KeepAsText
