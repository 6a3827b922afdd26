"""Read a table that a run wrote, as it was written: its first row has the names, and every other
row is data. Nothing is left out, and a column gets a type only from that type's plain spelling, or
from what a cell has stated.
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Sequence
from contextlib import suppress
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
from jupyter_agent.tables.results import Copied, Dialect, LoadedTable
from jupyter_agent.tables.stated import StatedColumn, stated_columns

_RUN = re.compile(r"(.*/analysis/nodes/[^/]+/runs/[^/]+)/output/")
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_NOT_PLAIN = (pa.ArrowInvalid, UnicodeDecodeError, csv.Error)
_INTEGER = r"-?(?:0|[1-9]\d*)"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DATE}[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_ZONED = rf"{_TIME}(?:Z|[-+]\d\d:?\d\d)"
_SPELLINGS = (
    (_INTEGER, [pa.int64(), pa.uint64()]),
    # Without a point or a sign, as in 2E10, it is more likely an id.
    (rf"{_INTEGER}(?:\.\d+(?:[eE]\d+)?)?(?:[eE][-+]\d+)?|-?\.\d+|-?[iI]nf|NaN|nan", [pa.float64()]),
    ("True|False|TRUE|FALSE|true|false", [pa.bool_()]),
    (_DATE, [pa.date32()]),
    (f"{_DATE}|{_TIME}", [pa.timestamp("us"), pa.timestamp("ns")]),
    (_ZONED, [pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")]),
)


def run_folder(path: Path) -> Path | None:
    """The folder of the run that has this file among its outputs, if any."""
    match = _RUN.match(os.path.realpath(path))
    return Path(match[1]) if match else None


def read_written(source: Source, rows: int | None, options: ReadOptions) -> LoadedTable | None:
    """Read the whole table or, given `rows`, at least that many.

    Return None if it is not plain CSV or TSV, as when a script has copied someone else's file.
    """
    with suppress(*_NOT_PLAIN):
        if start := _start(source, options):
            names, delimiter, from_r, stated = start
            with source.open() as raw:
                cells, complete = _cells(_batches(raw, len(names), delimiter, from_r), rows)
            dialect = Dialect(source.compression, "utf-8", delimiter, header=1)
            return _table(names, cells.columns, dialect, complete, options, stated)
    return None


def copy_written(source: Source, options: ReadOptions, target: Path) -> Copied | None:
    """Write as Parquet what `read_written` would give, a part at a time."""
    from jupyter_agent.tables.parts import Spool, write_parquet_parts

    with suppress(*_NOT_PLAIN), Spool(target.parent) as spool, source.open() as raw:
        if options.types or not (start := _start(source, options)):
            return None
        names, delimiter, from_r, stated = start
        columns, shown = _trackers(names, stated), final_names(unique_names(names), options)
        for number, batch in enumerate(_batches(raw, len(names), delimiter, from_r)):
            part = pa.Table.from_batches([batch]).slice(number == 0)
            cells = [column.add(each) for column, each in zip(columns, part.columns, strict=True)]
            spool.extend([pa.Table.from_arrays(cells, shown)] if len(part) else [])
        parts = (
            pa.Table.from_arrays(list(map(_TypeTracker.typed, columns, part.columns)), shown)
            for part in spool
        )
        types = write_parquet_parts(parts, [column.has_gaps for column in columns], target)
        return Copied(types, header_is_certain=_are_names(names))
    return None


def _start(
    source: Source, options: ReadOptions
) -> tuple[list[str], str, bool, list[StatedColumn]] | None:
    """Return the names, the delimiter, whether R wrote the file, and what a cell stated about it.

    Return None if it is not plain.
    """
    delimiter = _DELIMITERS.get(source.suffix)
    if delimiter is None or not _has_no_layout_options(options):
        return None
    with source.open() as raw:
        file = io.TextIOWrapper(raw, "utf-8-sig", newline="")
        line = file.readline(limits.MAX_ROW_BYTES)
        names = next(csv.reader(chain([line], file), delimiter=delimiter), [])
    if names and len(stated := stated_columns(source.path)) == len(names):
        limits.check_columns(len(names))
        return names, delimiter, False, stated
    bare, others = re.sub('"[^"]*"', "", line), set(";\t|,") - {delimiter}
    # A comment, or fields that something else separates, is the work of some other tool.
    if not names or (len(names) == 1 and (line.startswith("#") or others & set(bare))):
        return None
    limits.check_columns(len(names))
    # R writes a missing value as NA, and by default puts all names and text in quotes.
    folder = run_folder(source.path)
    from_r = not bare.strip(f"{delimiter}\r\n") or bool(folder and (folder / "main.R").exists())
    return names, delimiter, from_r, []


def written_sheet(
    rows: Sequence[Sequence[str]], complete: bool, options: ReadOptions
) -> LoadedTable | None:
    """Read a sheet that a run wrote. Return None if its first row does not name every column."""
    names = list(rows[0])
    if not (all(names[1:]) and any(names) and _has_no_layout_options(options)):
        return None
    columns = [texts([row[place] for row in rows[1:]]) for place in range(len(names))]
    return _table(names, columns, Dialect(header=1), complete, options)


def _has_no_layout_options(options: ReadOptions) -> bool:
    return options.given.keys() <= {"types", "rename", "dayfirst"}


def _batches(file: IO[bytes], width: int, delimiter: str, from_r: bool) -> pa.RecordBatchReader:
    """Read all the rows as text, including the first."""
    numbered = [str(number) for number in range(width)]
    return arrow_csv.open_csv(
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


def _cells(reader: pa.RecordBatchReader, rows: int | None) -> tuple[pa.Table, bool]:
    """The rows below the first as text, and whether that is all of them."""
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
    stated: Sequence[StatedColumn] = (),
) -> LoadedTable:
    certain, names = _are_names(names), unique_names(names)
    typed = []
    trackers = _trackers(names, stated)
    for name, cells, tracker in zip(final_names(names, options), columns, trackers, strict=True):
        cells = tracker.add(cells)
        is_forced = name in (options.types or ())
        typed.append(cells if is_forced else tracker.in_order(tracker.typed(cells)))
    table = pa.Table.from_arrays(typed, names=names)
    loaded = LoadedTable(table, dialect, header_is_certain=certain, complete=complete)
    return with_options(loaded, options)


def _are_names(names: list[str]) -> bool:
    """Whether these are surely names. Numbers and dates are often data, as in a cross-table."""
    return all(kind_of(name) == "text" for name in names if name)


def _trackers(names: list[str], stated: Sequence[StatedColumn]) -> list[_TypeTracker]:
    return list(map(_TypeTracker, stated or [StatedColumn()] * len(names)))


class _TypeTracker:
    """The spellings that all of a column's values have so far, and the types that hold them."""

    def __init__(self, stated: StatedColumn) -> None:
        self._stated = stated
        self._spellings = {} if stated.type == "text" else dict(_SPELLINGS)
        self._offsets: set[str] = set()
        self._has_values = self._has_empty = self._has_na = False

    def add(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Narrow the types by some more cells, and return them with the empty ones made missing."""
        cells = without(cells, pc.invert(pc.binary_length(cells).cast(pa.bool_())))
        values = _without_na(cells)
        self._has_values |= values.null_count < len(values)
        self._has_empty |= cells.null_count > 0
        self._has_na |= values.null_count > cells.null_count
        self._spellings = {
            # No type holds 30 February, or an id with more digits than a number has.
            spelling: [kind for kind in kinds if try_cast(values, kind) is not None]
            for spelling, kinds in self._spellings.items()
            if all(pc.all(matches(e, spelling), min_count=0).as_py() for e in (values[:64], values))
        }
        if _ZONED in self._spellings:
            self._offsets.update(
                pc.unique(pc.utf8_slice_codeunits(values, -6)).drop_null().to_pylist()
            )
        return cells

    @property
    def _type(self) -> pa.DataType | None:
        kinds = next(iter(self._spellings.values()), [])
        if not (kinds and self._has_values):
            return None
        if _ZONED in self._spellings and self._stated.zone:
            with suppress(pa.ArrowInvalid):  # This machine may not know the zone.
                zoned = pa.timestamp(kinds[0].unit, self._stated.zone)
                pa.array([0], zoned).cast(pa.string())
                return zoned
        # Times that share an offset keep it. Those with several can only be in UTC.
        if _ZONED in self._spellings and len(self._offsets) == 1 and min(self._offsets)[0] in "+-":
            return pa.timestamp(kinds[0].unit, min(self._offsets))
        return kinds[0]

    @property
    def has_gaps(self) -> bool:
        return self._has_empty or (self._has_na and self._type is not None)

    def typed(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Convert cells to the final type.

        NA is missing among numbers or dates, but not among text.
        """
        return cells if self._type is None else _without_na(cells).cast(self._type)

    def in_order(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Make an ordered category of a whole column, if it was one and no value would be lost."""
        if self._stated.levels:
            with suppress(pa.ArrowException, OverflowError):
                levels = pa.array(self._stated.levels, values.type).unique()
                codes = pc.index_in(values, levels).combine_chunks()
                if codes.null_count == values.null_count:
                    coded = pa.DictionaryArray.from_arrays(codes, levels, ordered=True)
                    return pa.chunked_array([coded])
        return values


def _without_na(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return without(cells, pc.is_in(cells, texts(["NA"]).chunk(0)))
