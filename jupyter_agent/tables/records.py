"""Read JSON records and JSON Lines.

Python's parser does this and not Arrow's, which reads no arrays, turns integers beyond 64 bits into
floats, and fails when a field changes its type.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables import limits
from jupyter_agent.tables.arrays import spread, texts
from jupyter_agent.tables.assemble import Origin, final_names, first_warnings
from jupyter_agent.tables.cells import kind_of
from jupyter_agent.tables.column import Clues, Column
from jupyter_agent.tables.encoding import decode
from jupyter_agent.tables.formats import Source
from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.inference import infer
from jupyter_agent.tables.objects import DEEPEST, Content, records_of_object, tables_within
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import Dialect, LoadedTable, Notice, TableError
from jupyter_agent.tables.sheets import read_sheet

# Comments and Markdown's fences are not JSON, but people leave them between records.
_SEPARATORS = re.compile(r"(?>(?:[\s,\x1e\ufeff]|(?:#|//|```).*)*)")


def json_tables(
    source: Source, rows: int | None, options: ReadOptions, *, lines: bool
) -> dict[str, Callable[[ReadOptions], LoadedTable]]:
    """Return a reader for each table, by name. An object has a table for each list of records."""
    size = limits.SAMPLE_BYTES
    while True:
        raw = source.read(None if rows is None else size + 1)
        complete = rows is None or len(raw) <= size
        decoded = decode(raw, options.encoding, complete=complete)
        found = _parse(decoded.data.decode(), complete, lines)
        if complete or any(len(records) >= max(rows or 0, 1) for records in found.values()):
            break
        if size >= limits.MAX_ROW_BYTES:
            raise TableError(f"no record ends within its first {size // limits.MB} MB")
        size *= 4

    def read(content: Content, options: ReadOptions) -> LoadedTable:
        warnings = [decoded.warning] if decoded.warning else []
        if isinstance(content, dict):
            content = records_of_object(content, options.orient, warnings)
        loaded = _table(content, options, complete)
        loaded.dialect = replace(
            loaded.dialect, compression=source.compression, encoding=decoded.encoding, decimal=None
        )
        loaded.warnings[:0] = warnings
        return loaded

    if not any(found.values()):
        raise TableError("it is JSON, but holds no records")
    return {name: partial(read, content) for name, content in found.items() if content}


def _parse(text: str, complete: bool, lines: bool) -> dict[str, Content]:
    text = text.rstrip()
    try:
        if not complete:
            # A sample ends anywhere, so read single records from where the first list opens.
            opening = re.match(r"\s*\[(?=\s*[\[{])", text)
            key = "data" if re.match(r'\s*\{\s*"schema"', text) else '[^"]*'
            inner = None if lines or opening else re.search(rf'"({key})"\s*:\s*\[(?=\s*\{{)', text)
            start = found.end() if (found := opening or inner) else 0
            return {inner[1] if inner else "": list(_values(text, start, complete))}
        values = list(_values(text, 0, complete))
    except json.JSONDecodeError as error:
        unfinished = 0 if text.endswith(("}", "]")) else len("false")
        if error.pos >= len(text) - unfinished or error.msg.startswith("Unterminated"):
            raise TableError(
                f"it is truncated: the JSON breaks off in line {error.lineno}"
            ) from None
        raise TableError(f"line {error.lineno} is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise TableError("its JSON is nested too deeply, or holds too long a number") from None
    if len(values) != 1 or (lines and isinstance(values[0], dict)):
        return {"": values}
    return {"": values[0]} if isinstance(values[0], list) else tables_within(values[0])


def _values(text: str, position: int, complete: bool) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    while (gap := _SEPARATORS.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            ran_out = "\n" not in text[error.pos :] or text[gap.end()] == "]"
            if complete or not ran_out:
                raise
            return
        yield value


def _table(records: list[Any], options: ReadOptions, complete: bool) -> LoadedTable:
    if all(isinstance(record, list) for record in records):
        rows = [[_text(value) or "" for value in record] for record in records]
        if (loaded := read_sheet(rows, [], options, Origin(Dialect(), complete))) is None:
            raise TableError("it is empty")
        return loaded
    if options.range or options.header_rows:
        raise TableError("`range` and `header` don't apply to JSON records")
    flat = [
        _flatten(record) if isinstance(record, dict) else {"value": record} for record in records
    ]
    keys = list(dict.fromkeys(key for record in flat for key in record))
    limits.check_columns(len(keys))
    if len(keys) * len(flat) > max(limits.MAX_SHEET_CELLS, 10 * sum(map(len, flat))):
        raise TableError(f"its records share too few of their {len(keys):,} fields to be a table")
    # A null where other records have an object needs no column of its own.
    parents = {key.rpartition(".")[0] for key in keys if "." in key}
    keys = [k for k in keys if k not in parents or any(r.get(k) is not None for r in flat)]
    names = final_names(unique_names(keys), options)
    dialect, numbers = Dialect(), np.arange(1, len(flat) + 1)
    warnings: list[Notice] = []
    columns = []
    for position, (key, name) in enumerate(zip(keys, names, strict=True), 1):
        values = [record.get(key) for record in flat]
        cells = texts([_text(value) for value in values])
        column = Column(name, position, cells, numbers, Clues(), dialect, warnings, options)
        columns.append(_typed(column, values))
    if not columns:
        raise TableError("its records are empty")
    table = pa.Table.from_arrays(columns, names=names)
    return LoadedTable(table, dialect, first_warnings(warnings), complete=complete)


def _flatten(record: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    if depth == DEEPEST or dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        inner = _flatten(value, depth + 1) if isinstance(value, dict) else {}
        if inner and not any(f"{key}.{name}" in record for name in inner):
            flat.update({f"{key}.{name}": item for name, item in inner.items()})
        else:
            flat[key] = value or None if isinstance(value, dict) else value
    return flat


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)


def _typed(column: Column, values: list[Any]) -> pa.ChunkedArray:
    kinds = set(map(type, values)) - {type(None)}
    column.native = float in kinds
    if kinds == {int, float} and not column.forced:
        # JSON has one kind of number, so 1 and 1.0 are not two spellings to be told apart.
        column.cells = pc.replace_substring_regex(column.cells, r"^(-?\d{1,15})$", r"\1.0")
    if column.forced or kinds & {int, float, bool}:
        known = len(column.warnings)
        typed = infer(column)
        if len(kinds) > 1 and typed.type == pa.large_string() and len(column.warnings) == known:
            if not column.forced:
                column.warn("mixes values of several types, so the whole column is text.")
            return column.cells
        return typed
    # JSON says which values are text, and has no other way to write a date.
    sample = spread(column.cells, 20)
    if sum(kind_of(cell) == "date" for cell in sample) * 2 > len(sample):
        return infer(column)
    if sample and all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell) for cell in sample):
        column.warn("holds numbers in quotes, so it stays text. To convert it, give `types`.")
    limits.check_cell(max((len(value) for value in values if type(value) is str), default=0))
    return column.cells
