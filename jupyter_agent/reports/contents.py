"""Reading the files that a report shows."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tables.encoding import open_text
from jupyter_agent.wording import counted

if TYPE_CHECKING:
    from jupyter_agent.tables import SheetPreview

Kind = Literal["document", "table", "figure", "chart", "text", "other"]

FIGURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}
_TABLES = (".csv", ".tsv", ".parquet", ".feather", ".xlsx", ".xls", ".ods", ".jsonl")
_TEXTS = (".txt", ".json", ".log", ".yaml", ".yml", ".toml", ".out", "")


def kind_of(file_id: str) -> Kind:
    suffix = posixpath.splitext(file_id.lower())[1]
    if suffix == ".md":
        return "document"
    if suffix in FIGURES:
        return "figure"
    if suffix == ".html":
        return "chart"
    if file_id.lower().removesuffix(".gz").endswith(_TABLES):
        return "table"
    return "text" if suffix in _TEXTS else "other"


def states_types(file_id: str) -> bool:
    """Whether it is the note that a cell writes beside a shown table, which is no result itself."""
    return bool(re.search(r"/output/table-\d+\.types\.json$", file_id))


def find(project: ProjectFolder, file_id: str) -> Path | None:
    """Return a file's real path, or None if it is missing or may not be read."""
    with suppress(UserError, OSError):
        real = project.files.readable(file_id)
        return real if real.is_file() else None
    return None


def start_of(real: Path, characters: int) -> str:
    """Return the first characters of a file, or "" if it is not text."""
    with real.open("rb") as file:
        return text.read(characters) if (text := open_text(file)) else ""


def sheets_of(real: Path, rows: int) -> list[SheetPreview]:
    """Return a preview of each sheet, or [] if the file cannot be read as a table."""
    from jupyter_agent.tables import TableError, preview_file

    try:
        return [sheet for sheet in preview_file(real, rows=rows).sheets if sheet.columns]
    except TableError:
        return []


def extent(sheet: SheetPreview, shown: int) -> str:
    if sheet.row_count is None:
        return f"the first {shown:,} rows"
    if sheet.row_count > shown:
        return f"the first {shown:,} of {sheet.row_count:,} rows"
    return counted(sheet.row_count, "row")
