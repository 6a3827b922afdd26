"""The overrides for the reader's guesses."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator

ColumnType = Literal["text", "integer", "number", "boolean", "date", "datetime"]

WHITESPACE = " "
FIXED = "fixed"
_DELIMITER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": WHITESPACE,
    "whitespace": WHITESPACE,
    "\\s+": WHITESPACE,
}
_TYPE_NAMES = {
    "str": "text",
    "string": "text",
    "int": "integer",
    "int64": "integer",
    "float": "number",
    "float64": "number",
    "bool": "boolean",
}


class ReadOptions(BaseModel):
    """Overrides for the reader's guesses. Whatever is left out is detected."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str | None = Field(default=None, description="Such as utf-8, cp1252 or gb18030.")
    delimiter: str | None = Field(
        default=None,
        description="What separates fields. A space is any run of spaces; `fixed` is by position.",
    )
    header: StrictBool | int | list[int] | None = Field(
        default=None,
        description="The row with the names, counting from 1; several rows; or false for none.",
    )
    range: str | None = Field(
        default=None,
        description="The cells to read, header included: B3:F. B3:F40 cannot follow new data.",
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    dayfirst: bool | None = Field(default=None, description="Whether 03/04/2025 is 3 April.")
    types: dict[str, ColumnType] | None = Field(
        default=None, description="A type for each named column. What doesn't fit becomes missing."
    )
    rename: dict[str, str] | None = Field(default=None, description="New names, by the file's.")
    orient: Literal["columns", "index"] | None = Field(
        default=None, description="What the outer keys of a JSON object are: columns or rows."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not a known text encoding") from None
        return name or None

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter and set(delimiter) & set('"\r\n'):
            raise ValueError("a quote or a line break can't be the delimiter")
        return _DELIMITER_NAMES.get(delimiter.lower(), delimiter) if delimiter else None

    @field_validator("header")
    @classmethod
    def _rows_from_one(cls, header: bool | int | list[int] | None) -> bool | int | list[int] | None:
        if header is None or isinstance(header, bool):
            return header
        if min(header if isinstance(header, list) else [header], default=0) < 1:
            raise ValueError("rows count from 1, as in a spreadsheet; false means no header")
        return header

    @field_validator("range")
    @classmethod
    def _valid_range(cls, text: str | None) -> str | None:
        if text:
            CellRange.parse(text)
        return text or None

    @field_validator("types", mode="before")
    @classmethod
    def _usual_type_names(cls, types: Any) -> Any:
        if not isinstance(types, dict):
            return types
        names = {key: str(getattr(kind, "__name__", kind)).lower() for key, kind in types.items()}
        return {str(key): _TYPE_NAMES.get(name, name) for key, name in names.items()}

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def over(self, earlier: ReadOptions) -> ReadOptions:
        """These options, and for whatever they leave out, the earlier ones."""
        old, new = earlier.given, self.given
        for name in old.keys() & new.keys() & {"types", "rename"}:
            new[name] = old[name] | new[name]
        if self.range and min(earlier.header_rows, default=self.cells.top + 1) <= self.cells.top:
            del old["header"]  # It belongs to another table.
        return ReadOptions(**old | new)

    @property
    def header_rows(self) -> list[int]:
        """The rows that `header` gives by number."""
        if self.header is None or isinstance(self.header, bool):
            return []
        return sorted(set(self.header)) if isinstance(self.header, list) else [self.header]

    @property
    def cells(self) -> CellRange:
        return CellRange.parse(self.range) if self.range else CellRange()

    @property
    def rows_above(self) -> int:
        """How many rows are known to come before the data."""
        return max([self.cells.top, *self.header_rows])


@dataclass(frozen=True)
class CellRange:
    """A block of cells, as the bounds of two slices."""

    top: int = 0
    left: int = 0
    bottom: int | None = None
    right: int | None = None

    @classmethod
    def parse(cls, text: str) -> CellRange:
        corner = r"([A-Z]{0,4})([1-9]\d{0,11})?"
        match = re.fullmatch(f"{corner}(?::{corner})?", text.upper().replace("$", "").strip())
        if not match or not any(match.groups()):
            raise ValueError(f"{text!r} is not a range such as B3:F40, B3:F or 3:40")
        left, top, right, bottom = match.groups()
        found = cls(
            top=int(top or 1) - 1,
            left=column_number(left or "A") - 1,
            bottom=int(bottom) if bottom else None,
            right=column_number(right) if right else None,
        )
        if (bottom and int(bottom) <= found.top) or (right and column_number(right) <= found.left):
            raise ValueError(f"the range {text!r} ends before it starts")
        return found

    def open_ended(self) -> str:
        """The same cells down to wherever the table ends, as in B3:F."""
        right = f":{column_letters(self.right)}" if self.right else ""
        return f"{column_letters(self.left + 1)}{self.top + 1}{right}"


def column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def column_letters(number: int) -> str:
    rest, last = divmod(number - 1, 26)
    return (column_letters(rest) if rest else "") + chr(65 + last)
