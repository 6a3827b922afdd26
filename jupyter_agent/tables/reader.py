"""The ways to read a table. Each format's module is imported when a file needs it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from jupyter_agent.tables.corrections import FILE_ID, Saved
from jupyter_agent.tables.formats import (
    PACKAGES,
    WORKBOOKS,
    Source,
    content_format,
    delimited_format,
    tables_in_zip,
)
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import (
    LoadedTable,
    Notice,
    Preview,
    SheetPreview,
    TableError,
    TableWarning,
    quote,
)

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

FilePath = str | os.PathLike[str]
Options = ReadOptions | Mapping[str, Any] | None
# Each sheet is read when called, and gives None if it is empty.
Sheets = Mapping[str, Callable[[ReadOptions], LoadedTable | None]]

_NOT_TABLES = {
    "empty": "it is empty",
    "binary": "it is a binary file, not a table",
    "zstd": "it is compressed with Zstandard; unpack it first",
    "xml": "it is XML, not a table; save it as xlsx or CSV",
}


def read_table(
    path: FilePath,
    sheet: str | int | None = None,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: int | list[int] | bool | Literal["auto"] | None = "auto",
    range: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    types: Mapping[str, str | type] | None = None,
    rename: Mapping[str, str] | None = None,
    orient: Literal["columns", "index"] | None = None,
) -> pd.DataFrame:
    """Read a table into a DataFrame, from text, a workbook, a zip archive or a file of data.

    An option that is left out comes from the project's saved corrections, or else is detected.
    Each guess that deserves a look is a `TableWarning`.

    Args:
        path: The file. Its content decides the format, not its name.
        sheet: A sheet's name, or its position from 0. By default, the first that has a table.
        encoding: Such as "cp1252".
        delimiter: What separates fields. A space is any run of spaces; "fixed" is by position.
        header: The row with the names, counting from 1; several rows; or False or None for none.
        range: The cells to read, header included, such as "B3:F40".
        decimal: The decimal mark.
        dayfirst: Whether 03/04/2025 is 3 April.
        types: "text", "integer", "number", "boolean", "date" or "datetime", by column name.
        rename: New names for columns, by their names in the file. `types` uses the new ones.
        orient: Whether the outer keys of a JSON object of objects are "columns" or the "index".

    Raises:
        TableError: The file can't be read as a table, or an option is invalid.
    """
    from jupyter_agent.tables.export import to_frame

    options = {
        "encoding": encoding,
        "delimiter": delimiter,
        "header": None if header == "auto" else False if header is None else header,
        "range": range,
        "decimal": decimal,
        "dayfirst": dayfirst,
        "types": types and dict(types),
        "rename": rename and dict(rename),
        "orient": orient,
    }
    loaded = load_table(path, sheet, options)
    for notice in loaded.warnings:
        warnings.warn(f"{Path(path).name}: {notice}", TableWarning, stacklevel=2)
    return to_frame(loaded.table)


def load_table(
    path: FilePath,
    sheet: str | int | None = None,
    options: Options = None,
    *,
    root: Path | None = None,
    written: bool | None = None,
) -> LoadedTable:
    """Read one whole sheet as an Arrow table, with how it was read.

    `root` is the project whose saved corrections apply. By default it is looked for.
    `written` is whether a run wrote the file, so that no guess is needed. By default its path says.
    """
    with _errors_with_file_name(path):
        file = _open(path, options, None, root, written)
        if (chosen := file.saved.sheet if sheet in (None, "") else sheet) != "":
            name = file.choose(chosen)
            if (loaded := file.read(name)) is None:
                raise TableError(f"the sheet {quote(name)} is empty")
            return loaded
        if (loaded := _main_sheet(map(file.read_unless_cover, file.by_rank))) is None:
            raise TableError("it is empty")
        if others := ", ".join(
            quote(name) for name in list(file.sheets)[:10] if name != loaded.name
        ):
            wording = f"Read the sheet {quote(loaded.name)}. For another ({others}), give `sheet`."
            loaded.warnings.append(Notice(wording, wording))
        return loaded


def preview_file(
    path: FilePath,
    sheet: str | int | None = None,
    rows: int = 5,
    options: Options = None,
    *,
    root: Path | None = None,
) -> Preview:
    """The first rows of every sheet, or of one, from a bounded sample of the file."""
    with _errors_with_file_name(path):
        file = _open(path, options, max(rows, 0), root)
        names = list(file.sheets) if sheet in (None, "") else [file.choose(sheet)]
        previews, errors, tables = [], [], {}
        for name in names:
            try:
                if (loaded := file.read(name)) is None:
                    raise TableError("it is empty")
                previews.append(preview_of(loaded, max(rows, 0)))
                tables[name] = loaded
            except TableError as error:
                # One bad sheet, or options that suit only another, must not hide the rest.
                errors.append(error)
                notice = Notice(f"Not read: {error}.", f"Not read: {error.discreet}.")
                previews.append(SheetPreview(name, [], [], [], {}, [notice], 0, None, True))
        main = tables.get(file.saved.sheet) or _main_sheet(map(tables.get, file.by_rank))
        if main is None:
            raise errors[0] if errors else TableError("it has no worksheets")
        kind = delimited_format(main.dialect.delimiter) if file.format == "text" else file.format
        return Preview(kind, previews, main.name)


def write_clean_copies(
    table: pa.Table | pd.DataFrame | pd.Series[Any],
    csv_path: FilePath | None,
    parquet_path: FilePath,
) -> dict[str, str]:
    """Write a plain UTF-8 CSV and a typed Parquet copy, and return each column's type.

    CSV can't state types, so code that reads it should apply the returned ones.
    """
    import pyarrow as pa

    from jupyter_agent.tables import export

    if not isinstance(table, pa.Table):
        table = export.from_frame(table)
    if csv_path is not None:
        export.write_csv(table, os.fspath(csv_path))
    export.write_parquet(table, os.fspath(parquet_path))
    return {field.name: export.type_name(field.type) for field in table.schema}


@dataclass
class _OpenFile:
    format: str
    sheets: Sheets
    # Sheets that are read by default only if no other has a table.
    minor: frozenset[str] = frozenset()
    options: ReadOptions = field(default_factory=ReadOptions)
    saved: Saved = field(default_factory=Saved)

    @property
    def by_rank(self) -> list[str]:
        return sorted(self.sheets, key=lambda name: name in self.minor)

    def read(self, name: str) -> LoadedTable | None:
        patterns = [each.files for each in self.saved.of_sheet(name) if each.options.given]
        options = self.saved.under(self.options, name)
        try:
            loaded = self.sheets[name](options)
        except TableError as error:
            note = f" (with the corrections saved in {FILE_ID})" if patterns else ""
            raise TableError(f"{error}{note}", f"{error.discreet}{note}") from error
        if loaded:
            loaded.name, loaded.dialect.corrections = name, list(dict.fromkeys(patterns)) or None
        if loaded and self.saved.corrections:
            sheet = {"sheet": name} if len(self.sheets) > 1 else {}
            loaded.corrected = {**sheet, "options": options.given}
        return loaded

    def read_unless_cover(self, name: str) -> LoadedTable | None:
        """Read a sheet, or return None if it is only a cover sheet that the options do not fit."""
        try:
            return self.read(name)
        except TableError:
            if name == self.by_rank[-1] or _has_table(self.sheets[name](ReadOptions())):
                raise
            return None

    def choose(self, sheet: str | int | None) -> str:
        names = list(self.sheets)
        for spelling in (str, lambda name: str(name).strip().casefold()):
            found = [name for name in names if spelling(name) == spelling(sheet)]
            if found and isinstance(sheet, str):
                return found[0]
        if str(sheet).isdecimal() and int(str(sheet)) < len(names):
            return names[int(str(sheet))]
        listed = ", ".join(map(quote, names[:20]))
        raise TableError(f"it has no sheet {sheet!r}; it has {listed}")


@contextmanager
def _errors_with_file_name(path: FilePath) -> Iterator[None]:
    """Put the file's name in front of whatever went wrong."""
    start = f"Cannot read {Path(path).name}:"
    try:
        yield
    except TableError as error:
        raise TableError(f"{start} {error}.", f"{start} {error.discreet}.") from None
    except OSError as error:
        raise TableError(f"{start} {(error.strerror or 'it is unreadable').lower()}.") from None


def validated(options: Options) -> ReadOptions:
    try:
        return ReadOptions.model_validate(options or {})
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise TableError(
            f"the option `{next(iter(problem['loc']), '')}` is invalid: {reason}"
        ) from None


def _open(
    path: FilePath,
    options: Options,
    rows: int | None,
    root: Path | None,
    written: bool | None = None,
) -> _OpenFile:
    from jupyter_agent.tables.written import run_folder

    source = Source.of(Path(path).expanduser())
    given, saved = validated(options), Saved.of(source.path, root)
    written = bool(run_folder(source.path)) if written is None else written
    file = _open_source(source, saved.under(given), rows, written)
    file.options, file.saved = given, saved
    return file


def _open_source(
    source: Source, options: ReadOptions, rows: int | None, written: bool = False
) -> _OpenFile:
    kind = content_format(source)
    stem = source.path.name.partition(".")[0] or source.path.name
    if kind == "zip":
        return _open_zip(source, options, rows)
    if kind in (*WORKBOOKS, "ole"):
        from jupyter_agent.tables.workbook import Workbook

        book = Workbook(source)
        sheets = {name: partial(book.read, name, rows, written=written) for name in book.names}
        return _OpenFile("xls" if kind == "ole" else kind, sheets, frozenset(book.hidden))
    if kind in ("html", "mhtml"):
        from jupyter_agent.tables.pages import page_tables

        # A statement has its address and its balance in small tables above the main one.
        tables = page_tables(source, kind, options.encoding)
        sizes = {name: sum(map(len, each.rows)) for name, each in tables.items()}
        minor = frozenset(sizes) - {max(sizes, key=sizes.__getitem__)}
        return _OpenFile(kind, {name: each.read for name, each in tables.items()}, minor)
    if kind == "text" or (kind == "binary" and options.encoding):
        return _OpenFile("text", {stem: partial(_read_text, source, rows, written)})
    if kind not in ("parquet", "feather", "json", "jsonl", *PACKAGES):
        raise TableError(_NOT_TABLES.get(kind, f"it is a {kind.upper()} file, not a table"))
    if kind in ("json", "jsonl"):
        from jupyter_agent.tables.records import json_tables

        found = json_tables(source, rows, options, lines=kind == "jsonl")
        return _OpenFile(kind, {name or stem: read for name, read in found.items()})
    if options.range or options.header_rows:
        raise TableError(f"`range` and `header` don't apply to a {kind} file")
    if kind in PACKAGES:
        from jupyter_agent.tables.labelled import read_labelled

        return _OpenFile(kind, {stem: partial(read_labelled, source, kind, rows)})
    from jupyter_agent.tables.columnar import read_columnar

    return _OpenFile(kind, {stem: partial(read_columnar, source, kind, rows)})


def _read_text(
    source: Source, rows: int | None, written: bool, options: ReadOptions
) -> LoadedTable:
    from jupyter_agent.tables.delimited import read_delimited
    from jupyter_agent.tables.written import read_written

    as_written = read_written(source, rows, options) if written else None
    return as_written or read_delimited(source, options, rows)


def _open_zip(source: Source, options: ReadOptions, rows: int | None) -> _OpenFile:
    """Open a zip archive with a sheet for each file. A workbook's sheets are `file/sheet`."""

    def read_only_table(member: Source, options: ReadOptions) -> LoadedTable | None:
        [read] = _open_source(member, options, rows).sheets.values()
        return read(options)

    sheets: dict[str, Callable[[ReadOptions], LoadedTable | None]] = {}
    minor = set()
    for member in tables_in_zip(source):
        try:
            file = _open_source(member, options, rows)
        except TableError:
            # Its error is raised when it is read, so the other files can still be read.
            sheets[member.member] = partial(read_only_table, member)
            continue
        for name, read in file.sheets.items():
            title = f"{member.member}/{name}" if len(file.sheets) > 1 else member.member
            sheets[title] = read
            # The lines of a README.txt may happen to have commas.
            minor |= {title} if name in file.minor or not member.is_named_as_table else set()
    if not sheets:
        raise TableError("it is a zip archive with no table in it")
    return _OpenFile("zip", sheets, frozenset(minor))


def _main_sheet(sheets: Iterable[LoadedTable | None]) -> LoadedTable | None:
    first = None
    for loaded in sheets:
        if _has_table(loaded):
            return loaded
        first = first or loaded
    return first


def _has_table(sheet: LoadedTable | None) -> bool:
    """Whether a sheet has a table, and is not empty or a cover with a few lines of text."""
    if sheet is None or not len(table := sheet.table):
        return False
    return bool(table.num_columns > 1 or len(table) > 20 or table.schema.types != ["large_string"])


def preview_of(loaded: LoadedTable, rows: int) -> SheetPreview:
    from jupyter_agent.tables.export import json_rows, labels_of, type_name

    table = loaded.table
    stated = loaded.stated_rows is not None
    return SheetPreview(
        name=loaded.name,
        columns=table.column_names,
        types=[type_name(kind) for kind in table.schema.types],
        rows=json_rows(table.slice(0, rows)),
        dialect=loaded.dialect.as_dict(),
        warnings=loaded.warnings,
        row_count=len(table) if loaded.complete else loaded.stated_rows,
        sampled_rows=None if loaded.complete or stated else len(table),
        header_is_certain=loaded.header_is_certain,
        labels=labels_of(table).get("labels", {}),
    )
