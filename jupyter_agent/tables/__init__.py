"""Read the tables that people really have, and report every guess.

Importing this package loads neither pyarrow nor calamine, and only a DataFrame needs pandas.
"""

from jupyter_agent.tables.formats import file_format, is_table
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.reader import load_table, preview_file, read_table, write_clean_copies
from jupyter_agent.tables.results import (
    Dialect,
    LoadedTable,
    Notice,
    Preview,
    SheetPreview,
    TableError,
    TableWarning,
)

__all__ = [
    "Dialect",
    "LoadedTable",
    "Notice",
    "Preview",
    "ReadOptions",
    "SheetPreview",
    "TableError",
    "TableWarning",
    "file_format",
    "is_table",
    "load_table",
    "preview_file",
    "read_table",
    "write_clean_copies",
]
