"""What the reader refuses, set well above real use, and how much a preview looks at."""

from jupyter_agent.tables.results import TableError

MB = 1024 * 1024

MAX_COLUMNS = 100_000
MAX_CELL_BYTES = 16 * MB
MAX_ROW_BYTES = 64 * MB
MAX_WORKBOOK_BYTES = 2048 * MB
# A sheet is held as a full rectangle, however few of its cells are filled.
MAX_SHEET_CELLS = 100_000_000
# Real tables pack 5 to 100 times. This applies once they have unpacked to UNPACKED_FREELY.
MAX_PACKING_RATIO = 500
UNPACKED_FREELY = 256 * MB

SAMPLE_BYTES = MB // 2
SAMPLE_CELLS = 200_000
# Titles, headers and notes are looked for within this many rows of a table's ends.
EDGE_ROWS = 200


def most_unpacked(packed_bytes: int) -> int:
    return max(UNPACKED_FREELY, MAX_PACKING_RATIO * packed_bytes)


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TableError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_cell(size: int) -> None:
    if size > MAX_CELL_BYTES:
        raise TableError(f"a cell is larger than the limit of {MAX_CELL_BYTES // MB} MB")
