"""Read a table that a run wrote, as it was written: its first row has the names, and every other
row is data. Nothing is left out, and a column gets a type only from that type's plain spelling.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import matches, texts, try_cast, without
from jupyter_agent.tables.assemble import final_names
from jupyter_agent.tables.cells import kind_of
from jupyter_agent.tables.columnar import with_options
from jupyter_agent.tables.formats import Source
from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import Dialect, LoadedTable

_RUN = re.compile(r"(.*/analysis/nodes/[^/]+/runs/[^/]+)/output/")
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_INTEGER = r"-?(?:0|[1-9]\d*)"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DATE}[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_SPELLINGS = (
    (_INTEGER, [pa.int64(), pa.uint64()]),
    (rf"{_INTEGER}(?:\.\d+)?(?:[eE][-+]?\d+)?|-?\.\d+|-?[iI]nf|NaN|nan", [pa.float64()]),
    ("True|False|TRUE|FALSE|true|false", [pa.bool_()]),
    (_DATE, [pa.date32()]),
    (f"{_DATE}|{_TIME}", [pa.timestamp("us"), pa.timestamp("ns")]),
    (rf"{_TIME}(?:Z|[-+]\d\d:?\d\d)", [pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")]),
)


def run_folder(path: Path) -> Path | None:
    """The folder of the run that has this file among its outputs, if any."""
    match = _RUN.match(os.path.realpath(path))
    return Path(match[1]) if match else None


def read_written(source: Source, rows: int | None, options: ReadOptions) -> LoadedTable | None:
    """The whole table, or with `rows`, at least that many.

    None if it is not plain CSV or TSV, as when a script has copied someone else's file.
    """
    delimiter = _DELIMITERS.get(source.suffix)
    if delimiter is None or not _leave_the_layout(options):
        return None
    try:
        with source.open() as raw:
            file = io.TextIOWrapper(raw, "utf-8-sig", newline="")
            line = file.readline(limits.MAX_ROW_BYTES)
            names = next(csv.reader(chain([line], file), delimiter=delimiter), [])
        bare, others = re.sub('"[^"]*"', "", line), set(";\t|,") - {delimiter}
        # A comment, or fields that something else separates, is the work of some other tool.
        if not names or (len(names) == 1 and (line.startswith("#") or others & set(bare))):
            return None
        limits.check_columns(len(names))
        # R writes a missing value as NA, and by default puts all names and text in quotes.
        folder = run_folder(source.path)
        from_r = not bare.strip(f"{delimiter}\r\n") or bool(folder and (folder / "main.R").exists())
        with source.open() as raw:
            cells, complete = _cells(raw, len(names), delimiter, rows, from_r=from_r)
    except (pa.ArrowInvalid, UnicodeDecodeError, csv.Error):
        return None
    dialect = Dialect(source.compression, "utf-8", delimiter, header=1)
    return _table(names, cells.columns, dialect, complete, options)


def written_sheet(
    rows: Sequence[Sequence[str]], complete: bool, options: ReadOptions
) -> LoadedTable | None:
    """None for a sheet that was laid out for people: its first row does not name every column."""
    names = list(rows[0])
    if not (all(names[1:]) and any(names) and _leave_the_layout(options)):
        return None
    columns = [texts([row[place] for row in rows[1:]]) for place in range(len(names))]
    return _table(names, columns, Dialect(header=1), complete, options)


def _leave_the_layout(options: ReadOptions) -> bool:
    return options.given.keys() <= {"types", "rename", "dayfirst"}


def _cells(
    file: IO[bytes], width: int, delimiter: str, rows: int | None, *, from_r: bool
) -> tuple[pa.Table, bool]:
    """The rows below the first as text, and whether that is all of them."""
    numbered = [str(number) for number in range(width)]
    reader = arrow_csv.open_csv(
        file,
        arrow_csv.ReadOptions(column_names=numbered, block_size=limits.MB, use_threads=False),
        # In a table of one column, an empty line is a missing value.
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=width > 1
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(numbered, pa.large_string()),
            null_values=["NA"] if from_r else [],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    batches: list[pa.RecordBatch] = []
    count = 0
    for batch in reader:
        if rows is not None and count > rows:
            return pa.Table.from_batches(batches).slice(1), False
        batches.append(batch)
        count += len(batch)
    return pa.Table.from_batches(batches, reader.schema).slice(1), True


def _table(
    names: list[str],
    columns: list[pa.ChunkedArray],
    dialect: Dialect,
    complete: bool,
    options: ReadOptions,
) -> LoadedTable:
    # Such names are often data, as the labels of a cross-table are.
    certain = all(kind_of(name) == "text" for name in names if name)
    names = unique_names(names)
    cells = [without(e, pc.invert(pc.binary_length(e).cast(pa.bool_()))) for e in columns]
    typed = [
        column if name in (options.types or ()) else _typed(column)
        for name, column in zip(final_names(names, options), cells, strict=True)
    ]
    table = pa.Table.from_arrays(typed, names=names)
    loaded = LoadedTable(table, dialect, header_is_certain=certain, complete=complete)
    return with_options(loaded, options)


def _typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Among numbers or dates, NA is a missing value. Among text it is text."""
    values = without(cells, pc.is_in(cells, texts(["NA"]).chunk(0)))
    if values.null_count == len(values):
        return cells
    for spelling, kinds in _SPELLINGS:
        if all(pc.all(matches(e, spelling), min_count=0).as_py() for e in (values[:64], values)):
            # It fails for 30 February, and for an id with more digits than a number has.
            typed = try_cast(values, *kinds)
            return cells if typed is None else typed
    return cells
