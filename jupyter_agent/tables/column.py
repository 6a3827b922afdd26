"""One column while it is being given a type."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import Positions, where, without
from jupyter_agent.tables.options import ColumnType
from jupyter_agent.tables.results import Dialect, Notice, TableError, quote


class KeepAsText(Exception):
    """A type would change or lose some of the column's values."""


@dataclass
class Clues:
    """What the file as a whole says about columns that could be read in two ways."""

    delimiter: str | None = None
    decimal: str | None = None
    # For each separator of dates, whether the day comes first.
    dayfirst: dict[str, bool] = field(default_factory=dict)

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
    forced: ColumnType | None = None
    decimal: str | None = None
    dayfirst: bool | None = None

    @property
    def points_are_decimal(self) -> bool:
        return self.decimal == "." or (self.decimal is None and self.clues.points_are_decimal)

    def notice(self, wording: str, row: int | None = None) -> Notice:
        """`wording` follows the column's name. `{}` marks the place to point at `row`."""
        quoted = place = ""
        if row is not None:
            place = f"data row {row + 1}"
            if self.row_numbers[row] != row + 1:
                place = f"row {self.row_numbers[row]} of the file, {place}"
            quoted, place = f" ({quote(str(self.cells[row].as_py()))} in {place})", f" (in {place})"
        return Notice(
            f"Column {quote(self.name)} {wording.replace('{}', quoted)}",
            f"Column {self.position} {wording.replace('{}', place)}",
        )

    def warn(self, wording: str, row: int | None = None) -> None:
        self.warnings.append(self.notice(wording, row))

    def refusal(
        self, problem: str, values: pa.ChunkedArray, example: str, option: str
    ) -> Exception:
        """What to raise to give up on a type. It points at the first value that has `example`."""
        row = int(where(pc.match_substring_regex(values, example))[0])
        if self.forced:
            notice = self.notice(f"{problem}; give `{option}`", row)
            # Both start with "Column", and an error's message goes on from the file's name.
            return TableError("c" + notice.text[1:], "c" + notice.discreet[1:])
        self.warn(f"{problem}, so it stays text. To convert it, give `{option}`.", row)
        return KeepAsText()

    def keep_fitting(
        self, values: pa.ChunkedArray, fits: pa.ChunkedArray, expected: str
    ) -> pa.ChunkedArray:
        """The values, if all fit. Under a forced type, those that don't become missing."""
        misfits = where(pc.invert(fits))
        if not len(misfits):
            return values
        count = "a value that is" if len(misfits) == 1 else f"{len(misfits)} values that are"
        problem = f"has {count} not {expected}{{}}"
        if self.forced:
            self.warn(f"{problem}, now missing.", int(misfits[0]))
            return without(values, pc.invert(fits))
        if len(misfits) * 2 <= len(values) - values.null_count:
            advice = "To make such values missing instead, give `types`."
            self.warn(f"{problem}, so the whole column is text. {advice}", int(misfits[0]))
        raise KeepAsText
