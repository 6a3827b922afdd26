"""The ways to read a table. Each format's module is imported when a file needs it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from jupyter_agent.tables.formats import WORKBOOKS, Source, content_format, delimited_format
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

_NOT_TABLES = {
    "empty": "it is empty",
    "binary": "it is a binary file, not a table",
    "zip": "it is a zip archive, not a workbook; unpack it first",
    "zstd": "it is compressed with Zstandard; unpack it first",
    "html": "it is a web page (HTML), not a table; save it as xlsx or CSV",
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
) -> pd.DataFrame:
    """Read delimited text, a workbook, Parquet, Feather or JSON records into a DataFrame.

    Whatever is left out is detected, and each guess that deserves a look is a `TableWarning`.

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
    }
    loaded = load_table(path, sheet, options)
    for notice in loaded.warnings:
        warnings.warn(f"{Path(path).name}: {notice}", TableWarning, stacklevel=2)
    return to_frame(loaded.table)


def load_table(
    path: FilePath, sheet: str | int | None = None, options: Options = None
) -> LoadedTable:
    """One whole sheet as an Arrow table, with how it was read."""
    with _naming(path):
        file = _open(Path(path).expanduser(), _validated(options), None)
        if sheet not in (None, ""):
            name = file.choose(sheet)
            if (loaded := file.sheets[name]()) is None:
                raise TableError(f"the sheet {quote(name)} is empty")
            return replace(loaded, name=name)
        return _main_sheet(file)


def preview_file(
    path: FilePath, sheet: str | int | None = None, rows: int = 5, options: Options = None
) -> Preview:
    """The first rows of every sheet, or of one, from a bounded sample of the file."""
    with _naming(path):
        file = _open(Path(path).expanduser(), _validated(options), max(rows, 0))
        names = list(file.sheets) if sheet in (None, "") else [file.choose(sheet)]
        previews, errors = [], []
        for name in names:
            try:
                loaded = file.sheets[name]()
                if loaded is None:
                    raise TableError("it is empty")
                previews.append(_preview(name, loaded, max(rows, 0)))
            except TableError as error:
                # One bad sheet, or options that suit only another, must not hide the rest.
                errors.append(error)
                notice = Notice(f"Not read: {error}.", f"Not read: {error.discreet}.")
                previews.append(SheetPreview(name, [], [], [], {}, [notice], 0, None, True))
        if len(errors) == len(names):
            raise errors[0] if errors else TableError("it has no worksheets")
        return Preview(file.format, previews)


def write_clean_copies(
    table: pa.Table | pd.DataFrame | pd.Series[Any], csv_path: FilePath, parquet_path: FilePath
) -> dict[str, str]:
    """Write a plain UTF-8 CSV and a typed Parquet copy, and return each column's type.

    CSV can't state types, so code that reads it should apply the returned ones.
    """
    import pyarrow as pa

    from jupyter_agent.tables import export

    if not isinstance(table, pa.Table):
        table = export.from_frame(table)
    export.write_csv(table, os.fspath(csv_path))
    export.write_parquet(table, os.fspath(parquet_path))
    return {field.name: export.type_name(field.type) for field in table.schema}


@dataclass
class _OpenFile:
    format: str
    # Each sheet is read when called, and gives None if it is empty.
    sheets: dict[str, Callable[[], LoadedTable | None]]
    hidden: frozenset[str] = frozenset()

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
def _naming(path: FilePath) -> Iterator[None]:
    """Put the file's name in front of whatever went wrong."""
    start = f"Cannot read {Path(path).name}:"
    try:
        yield
    except TableError as error:
        raise TableError(f"{start} {error}.", f"{start} {error.discreet}.") from None
    except OSError as error:
        raise TableError(f"{start} {(error.strerror or 'it is unreadable').lower()}.") from None


def _validated(options: Options) -> ReadOptions:
    try:
        return ReadOptions.model_validate(options or {})
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise TableError(
            f"the option `{next(iter(problem['loc']), '')}` is invalid: {reason}"
        ) from None


def _open(path: Path, options: ReadOptions, rows: int | None) -> _OpenFile:
    source = Source.of(path)
    kind = content_format(source)
    if kind in (*WORKBOOKS, "ole"):
        from jupyter_agent.tables.workbook import Workbook

        book = Workbook(path)
        sheets = {name: partial(book.read, name, options, rows) for name in book.names}
        return _OpenFile("xls" if kind == "ole" else kind, dict(sheets), frozenset(book.hidden))
    if kind in ("parquet", "feather", "json", "jsonl") and (options.range or options.header_rows):
        raise TableError(f"`range` and `header` don't apply to a {kind} file")
    if kind in ("parquet", "feather"):
        from jupyter_agent.tables.columnar import read_columnar

        tables = {"": read_columnar(source, kind, options, rows)}
    elif kind in ("json", "jsonl"):
        from jupyter_agent.tables.records import read_json

        tables = read_json(source, options, rows, lines=kind == "jsonl")
    elif kind == "text" or (kind == "binary" and options.encoding):
        from jupyter_agent.tables.delimited import read_delimited

        tables = {"": read_delimited(source, options, rows)}
        kind = delimited_format(tables[""].dialect.delimiter)
    else:
        raise TableError(_NOT_TABLES.get(kind, f"it is a {kind.upper()} file, not a table"))
    stem = path.name.partition(".")[0] or path.name
    return _OpenFile(kind, {name or stem: partial(tables.get, name) for name in tables})


def _main_sheet(file: _OpenFile) -> LoadedTable:
    """The first visible sheet that has a table, and not only a cover's few lines of text."""
    chosen = None
    for name in sorted(file.sheets, key=lambda name: name in file.hidden):
        if (loaded := file.sheets[name]()) is None:
            continue
        loaded.name = name
        chosen = chosen or loaded
        table = loaded.table
        if len(table) and (
            table.num_columns > 1 or len(table) > 20 or table.schema.types != ["large_string"]
        ):
            chosen = loaded
            break
    if chosen is None:
        raise TableError("it is empty")
    if len(file.sheets) > 1:
        others = ", ".join(quote(name) for name in list(file.sheets)[:10] if name != chosen.name)
        wording = f"Read the sheet {quote(chosen.name)}. For another ({others}), give `sheet`."
        chosen.warnings.append(Notice(wording, wording))
    return chosen


def _preview(name: str, loaded: LoadedTable, rows: int) -> SheetPreview:
    from jupyter_agent.tables.export import json_rows, type_name

    table = loaded.table
    stated = loaded.stated_rows is not None
    return SheetPreview(
        name=name,
        columns=table.column_names,
        types=[type_name(kind) for kind in table.schema.types],
        rows=json_rows(table.slice(0, rows)),
        dialect=loaded.dialect.as_dict(),
        warnings=loaded.warnings,
        row_count=len(table) if loaded.complete else loaded.stated_rows,
        sampled_rows=None if loaded.complete or stated else len(table),
        header_is_certain=loaded.header_is_certain,
    )
