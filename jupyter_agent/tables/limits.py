"""What the reader refuses, set well above real use, and how much a preview looks at."""

from zipfile import ZipFile

from jupyter_agent.tables.options import column_letters
from jupyter_agent.tables.results import TableError

MB = 1024 * 1024
PROTECTED = "it is password-protected; save a copy without the password"

MAX_COLUMNS = 100_000
MAX_CELL_BYTES = 16 * MB
MAX_ROW_BYTES = 64 * MB
MAX_ARCHIVE_BYTES = 2048 * MB
MAX_ARCHIVE_TABLES = 1000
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


def check_archive(archive: ZipFile) -> None:
    """Refuse a zip bomb. Its directory is enough to go by, since `zipfile` unpacks no more."""
    members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise TableError(PROTECTED)
    size = sum(member.file_size for member in members)
    most = min(most_unpacked(sum(member.compress_size for member in members)), MAX_ARCHIVE_BYTES)
    if size > most:
        raise TableError(f"it unpacks to {size // MB:,} MB, over the limit of {most // MB:,} MB")


def check_sheet(height: int, width: int) -> None:
    if height * width > MAX_SHEET_CELLS:
        raise TableError(
            f"a sheet reaches cell {column_letters(width)}{height}, "
            f"which is over the limit of {MAX_SHEET_CELLS:,} cells"
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TableError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_cell(size: int) -> None:
    if size > MAX_CELL_BYTES:
        raise TableError(f"a cell is larger than the limit of {MAX_CELL_BYTES // MB} MB")
