"""What a cell states about a table that it showed, where the CSV alone would be misread.

The starters write it beside `table-1.csv`, as `table-1.types.json`.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

_LARGEST_FILE = 2**24


class StatedColumn(BaseModel):
    type: Literal["text"] | None = None
    zone: str | None = None
    levels: list[str] | list[int] | list[float] | None = None  # of an ordered category


class Stated(BaseModel):
    format_version: Literal[1]
    size: int  # of the CSV, in bytes
    columns: list[StatedColumn]


def stated_columns(path: Path) -> list[StatedColumn]:
    """Return an entry for each column of a table, or none if nothing is stated about it."""
    if not (path.name.startswith("table-") and path.suffix == ".csv"):
        return []
    beside = path.with_suffix(".types.json")
    try:
        # A script made this file, so it may be a link to what the script cannot read.
        if beside.is_symlink() or not beside.is_file() or beside.stat().st_size > _LARGEST_FILE:
            return []
        stated = Stated.model_validate_json(beside.read_bytes())
        # The script may have written another table under the same name since.
        return stated.columns if stated.size == path.stat().st_size else []
    except (OSError, ValidationError):
        return []
