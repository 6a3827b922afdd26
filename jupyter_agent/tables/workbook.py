"""Read the sheets of xlsx, xlsb, xls and ods workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jupyter_agent.tables import limits
from jupyter_agent.tables.assemble import Origin, assemble
from jupyter_agent.tables.grid import Grid
from jupyter_agent.tables.layout import find_layout
from jupyter_agent.tables.options import ReadOptions, column_letters, column_number
from jupyter_agent.tables.results import Dialect, LoadedTable, Notice, TableError

Cell = int | float | str | bool | time | date | datetime | timedelta

_PROTECTED = "it is password-protected; save a copy without the password"
_UNSAVED_FORMULA = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_PADDED_FORMAT = re.compile(rb'formatCode="0{2,}"')
_CELL_ADDRESS = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*[^/]>')


class Workbook:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
        if not zipped and _is_encrypted(path):
            raise TableError(_PROTECTED)
        self._warnings = _inspect_archive(path) if zipped else []
        # Given a path, calamine would go by the file's name.
        with _explained(), path.open("rb") as file:
            self._book = CalamineWorkbook.from_filelike(file)
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.hidden = {s.name for s in sheets if s.visible != SheetVisibleEnum.Visible}

    def read(self, name: str, options: ReadOptions, rows: int | None) -> LoadedTable | None:
        """None for a sheet with nothing on it."""
        with _explained():
            sheet = self._book.get_sheet_by_name(name)
            if sheet.end is None:
                return None
            height, width = sheet.end[0] + 1, sheet.end[1] + 1
            _check_size(height, width)
            cells = options.cells
            height = stop = min(height, cells.bottom or height)
            if rows is not None:
                top = max(options.rows_above, sheet.start[0] if sheet.start else 0)
                stop = min(height, top + limits.EDGE_ROWS + max(rows, limits.SAMPLE_CELLS // width))
            values = sheet.to_python(skip_empty_area=False, nrows=stop)
        block = [row[cells.left : cells.right] for row in values[cells.top :]]
        text = [[cell if type(cell) is str else _text(cell) for cell in row] for row in block]
        if not options.range and not any(cell.strip() for row in text for cell in row):
            return None
        merged = sheet.merged_cell_ranges or []
        grouped = frozenset(a[0] - cells.top for a, b in merged if b[1] > a[1])
        blank_top = max((sheet.start[0] if sheet.start else 0), options.rows_above) - cells.top
        layout = find_layout(text[: blank_top + limits.EDGE_ROWS], options, grouped)
        first = cells.top + layout.start + 1
        grid = Grid.from_rows(text[layout.start :], range(first, first + len(text)))
        native = frozenset(
            index
            for row in block[layout.start :]
            for index, cell in enumerate(row)
            if type(cell) is float and not cell.is_integer()
        )
        loaded = assemble(grid, layout, options, Origin(Dialect(), stop == height, native))
        table_top = cells.top + min([*layout.header, layout.start])
        last = min(stop, int(re.sub(r".*[A-Z]", "", loaded.dialect.range or "") or stop))
        loaded.warnings += _merged_cells(sheet, range(table_top, last), first - 1) + self._warnings
        if any(type(cell) is float and 1e15 <= cell < 1e20 for row in block for cell in row):
            wording = "Some numbers have over 15 digits, which is all that a spreadsheet keeps. "
            loaded.warnings.append(
                Notice.of(wording + "If they are identifiers, they are damaged.")
            )
        if name in self.hidden:
            loaded.warnings.append(Notice.of("This sheet is hidden in the workbook."))
        return loaded


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PasswordError as error:
        raise TableError(_PROTECTED) from error
    except BaseException as error:
        # A panic in calamine's Rust arrives as a BaseException that can't be imported.
        if isinstance(error, CalamineError | OSError) or type(error).__name__ == "PanicException":
            raise TableError("it is a truncated or damaged workbook") from error
        raise


def _is_encrypted(path: Path) -> bool:
    """Office keeps an encrypted xlsx as a stream of this name, in the container of an xls."""
    name = "EncryptedPackage".encode("utf-16-le")
    with path.open("rb") as file:
        return any(name in block for block in iter(lambda: file.read(limits.MB), b""))


def _check_size(height: int, width: int) -> None:
    if height * width > limits.MAX_SHEET_CELLS:
        raise TableError(
            f"a sheet reaches cell {column_letters(width)}{height}, "
            f"which is over the limit of {limits.MAX_SHEET_CELLS:,} cells"
        )


def _inspect_archive(path: Path) -> list[Notice]:
    """Refuse what would exhaust memory in calamine, which ends the process when that happens."""
    unsaved = padded = False
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if any(member.flag_bits & 1 for member in members):
                raise TableError(_PROTECTED)
            size = sum(member.file_size for member in members)
            most = min(limits.most_unpacked(path.stat().st_size), limits.MAX_WORKBOOK_BYTES)
            if size > most:
                sizes = f"{size // limits.MB:,} MB, over the limit of {most // limits.MB:,} MB"
                raise TableError(f"it unpacks to {sizes}")
            for member in members:
                if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                    unsaved |= _inspect_sheet(archive, member)
                elif member.filename == "xl/styles.xml":
                    with archive.open(member) as file:
                        padded = bool(_PADDED_FORMAT.search(file.read(limits.MB)))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise TableError("it is a truncated or damaged workbook") from error
    warnings = []
    if unsaved:
        wording = "Some formulas in this workbook have no saved result, and read as missing. "
        warnings.append(Notice.of(wording + "Open and save it in a spreadsheet program."))
    if padded:
        wording = "This workbook has a format that shows numbers with leading zeros, such as 007. "
        warnings.append(Notice.of(wording + "Those numbers are read without them."))
    return warnings


def _inspect_sheet(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """Check how far the sheet reaches, and say whether a formula lacks its result."""
    unsaved, height, width = False, 0, 1
    with archive.open(member) as file:
        while block := file.read(limits.MB):
            unsaved = unsaved or bool(b"</f>" in block and _UNSAVED_FORMULA.search(block))
            # A sheet has at most 2**20 rows, so one within column Z is never too large.
            for letters in set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>]*(?<!/)>', block)):
                width = max(width, column_number(letters.decode()))
            last = block.rfind(b"<c ", 0, max(block.rfind(b"</c>"), 0))
            if last >= 0 and (address := _CELL_ADDRESS.search(block, last)):
                height = max(height, int(address[2]))
    _check_size(height, width)
    return unsaved


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' if cell.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(cell)


def _merged_cells(sheet: CalamineSheet, rows: range, first_data_row: int) -> list[Notice]:
    warnings = []
    merged = sorted(area for area in sheet.merged_cell_ranges or [] if area[0][0] in rows)
    in_header = [area for area in merged if area[0][0] < first_data_row]
    for areas, wording in (
        (in_header, "The header has merged cells ({}); check the column names."),
        (merged[len(in_header) :], "The data has merged cells ({}); only the first holds a value."),
    ):
        names = [
            ":".join(f"{column_letters(column + 1)}{row + 1}" for row, column in area)
            for area in areas[:3]
        ]
        if names:
            more = f" and {len(areas) - 3} more" if len(areas) > 3 else ""
            warnings.append(Notice.of(wording.format(", ".join(names) + more)))
    return warnings
