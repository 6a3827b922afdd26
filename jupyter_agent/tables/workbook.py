"""Read the sheets of xlsx, xlsb, xls and ods workbooks."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jupyter_agent.tables import limits
from jupyter_agent.tables.assemble import Origin
from jupyter_agent.tables.cells import kind_of
from jupyter_agent.tables.formats import Source, open_archive
from jupyter_agent.tables.losses import EITHER_WAY
from jupyter_agent.tables.options import ReadOptions, column_letters, column_number
from jupyter_agent.tables.results import Dialect, LoadedTable, Notice, TableError
from jupyter_agent.tables.sheets import read_sheet
from jupyter_agent.tables.written import written_sheet

Cell = int | float | str | bool | time | date | datetime | timedelta

_UNSAVED_FORMULA = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_PADDED_FORMAT = re.compile(rb'formatCode="0(?:\\?[- ]?0)+"')
_CELL_ADDRESS = re.compile(rb' r="([A-Z]+)(\d+)"[^>]*[^/]>')


class Workbook:
    def __init__(self, source: Source) -> None:
        with source.seekable() as file:
            zipped = file.read(2) == b"PK"
            if not zipped and _is_encrypted(file):
                raise TableError(limits.PROTECTED)
            self._warnings = _inspect_archive(file) if zipped else []
            file.seek(0)
            # Given a path, calamine would go by the file's name.
            with _as_table_errors():
                self._book = CalamineWorkbook.from_filelike(file)
        sheets = [s for s in self._book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.hidden = {s.name for s in sheets if s.visible != SheetVisibleEnum.Visible}

    def read(
        self, name: str, rows: int | None, options: ReadOptions, *, written: bool = False
    ) -> LoadedTable | None:
        """Read a sheet, or return None if it is empty."""
        with _as_table_errors():
            sheet = self._book.get_sheet_by_name(name)
            if sheet.end is None:
                return None
            height, width = sheet.end[0] + 1, sheet.end[1] + 1
            limits.check_sheet(height, width)
            cells = options.cells
            height = stop = min(height, (cells.bottom or height) + limits.EDGE_ROWS)
            if rows is not None:
                top = max(options.rows_above, sheet.start[0] if sheet.start else 0)
                stop = min(height, top + limits.EDGE_ROWS + max(rows, limits.SAMPLE_CELLS // width))
            values = sheet.to_python(skip_empty_area=False, nrows=stop)
        text = [[cell if type(cell) is str else _text(cell) for cell in row] for row in values]
        if written and (loaded := written_sheet(text, stop == height, options)):
            loaded.warnings += self._warnings
            return loaded
        block = [row[cells.left : cells.right] for row in values[cells.top : cells.bottom]]
        native = frozenset(
            index
            for row in block
            for index, cell in enumerate(row)
            if type(cell) is float and not cell.is_integer()
        )
        typed = _typed_numbers(block, native)
        if options.decimal == ",":
            # The option is about the typed numbers, so the real ones beside them get commas too.
            native -= typed.keys()
            for row, texts in zip(values, text, strict=True):
                for index in (each + cells.left for each in typed):
                    if type(row[index]) is float:
                        texts[index] = texts[index].replace(".", ",")
        origin = Origin(Dialect(), stop == height, native)
        if (loaded := read_sheet(text, sheet.merged_cell_ranges or [], options, origin)) is None:
            return None
        loaded.warnings += self._warnings
        doubtful = [
            index
            for index, found in typed.items()
            if not options.decimal and all(re.fullmatch(EITHER_WAY, cell) for cell in found)
        ]
        if doubtful:
            letters = ", ".join(column_letters(cells.left + index + 1) for index in doubtful[:5])
            wording = f"Some numbers in column {letters} are stored as text, and could hold "
            wording += (
                "decimals or thousands. If a point is not their decimal mark, give `decimal`."
            )
            loaded.warnings.append(Notice.of(wording, decimal=[",", "."]))
        if any(type(cell) is float and 1e15 <= cell < 1e20 for row in block for cell in row):
            wording = "Some numbers have over 15 digits, which is all that a spreadsheet keeps. "
            loaded.warnings.append(
                Notice.of(wording + "If they are identifiers, they are damaged.")
            )
        if name in self.hidden:
            loaded.warnings.append(Notice.of("This sheet is hidden in the workbook."))
        return loaded


def _typed_numbers(block: list[list[Cell]], columns: frozenset[int]) -> dict[int, list[str]]:
    """Return, by column, the cells of text that spell a number with a point or a comma."""
    found: dict[int, list[str]] = {}
    for index in sorted(columns):
        for cell in (row[index] for row in block):
            if type(cell) is str and ("." in cell or "," in cell) and kind_of(cell) == "number":
                found.setdefault(index, []).append(cell)
    return found


@contextmanager
def _as_table_errors() -> Iterator[None]:
    try:
        yield
    except PasswordError as error:
        raise TableError(limits.PROTECTED) from error
    except BaseException as error:
        # A panic in calamine's Rust arrives as a BaseException that can't be imported.
        if isinstance(error, CalamineError | OSError) or type(error).__name__ == "PanicException":
            raise TableError("it is a truncated or damaged workbook") from error
        raise


def _is_encrypted(file: IO[bytes]) -> bool:
    """Whether this is an encrypted xlsx, which Office stores as a stream in an xls container."""
    name = "EncryptedPackage".encode("utf-16-le")
    return any(name in block for block in iter(lambda: file.read(limits.MB), b""))


def _inspect_archive(file: IO[bytes]) -> list[Notice]:
    """Refuse what would exhaust memory in calamine, which ends the process when that happens."""
    unsaved = padded = False
    with open_archive(file) as archive:
        limits.check_archive(archive)
        for member in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
                unsaved |= _inspect_sheet(archive, member)
            elif member.filename == "xl/styles.xml":
                with archive.open(member) as styles:
                    padded = bool(_PADDED_FORMAT.search(styles.read(limits.MB)))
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
    limits.check_sheet(height, width)
    return unsaved


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell)
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, timedelta):
        minutes, milliseconds = divmod(round(abs(cell.total_seconds()) * 1000), 60_000)
        seconds = f"{milliseconds / 1000:06.3f}".removesuffix(".000")
        return f"{'-' if cell.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds}"
    return str(cell)
