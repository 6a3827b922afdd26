"""Read Parquet and Feather, which state their own types."""

import json

import numpy as np
import pyarrow as pa

from jupyter_agent.tables.arrays import indices
from jupyter_agent.tables.assemble import final_names
from jupyter_agent.tables.column import Clues, Column
from jupyter_agent.tables.formats import Source
from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.inference import infer
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import LoadedTable, TableError


def read_columnar(source: Source, kind: str, rows: int | None, options: ReadOptions) -> LoadedTable:
    read = _read_parquet if kind == "parquet" else _read_feather
    try:
        with (
            pa.BufferReader(source.read())
            if source.compression
            else pa.OSFile(str(source.path)) as file
        ):
            table, count = read(file, rows)
    except (pa.ArrowException, OSError) as error:
        if "ncrypt" in str(error):
            raise TableError("it is an encrypted Parquet file") from error
        raise TableError(f"it is a truncated or damaged {kind.capitalize()} file") from error
    loaded = LoadedTable(index_first(table, count), complete=len(table) == count, stated_rows=count)
    return with_options(loaded, options)


def with_options(loaded: LoadedTable, options: ReadOptions) -> LoadedTable:
    """Apply `rename` and `types` to a table that came with types of its own."""
    names = final_names(unique_names(loaded.table.column_names), options)
    columns, numbers = loaded.table.columns, np.arange(1, len(loaded.table) + 1)
    for name, forced in (options.types or {}).items():
        index = names.index(name)
        try:
            cells = columns[index].cast(pa.large_string())
        except pa.ArrowException as error:
            raise TableError(f"column {index + 1} can't be converted to {forced}") from error
        dialect, native = loaded.dialect, pa.types.is_floating(columns[index].type)
        columns[index] = infer(
            Column(
                name, index + 1, cells, numbers, Clues(), dialect, loaded.warnings, options, native
            )
        )
    loaded.table = pa.Table.from_arrays(columns, names=names)
    return loaded


def _read_parquet(file: pa.NativeFile, rows: int | None) -> tuple[pa.Table, int | None]:
    from pyarrow import parquet

    reader = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    if rows is None or not reader.metadata.num_rows:
        return reader.read(), reader.metadata.num_rows
    batches, count = [], 0
    for batch in reader.iter_batches(max(rows, 1)):
        batches.append(batch)
        if (count := count + len(batch)) >= rows:
            break
    return pa.Table.from_batches(batches, reader.schema_arrow), reader.metadata.num_rows


def _read_feather(file: pa.NativeFile, rows: int | None) -> tuple[pa.Table, int | None]:
    magic = file.read_at(4, 0)
    if magic == b"FEA1":
        from pyarrow import feather

        table = feather.read_table(file)
        return table, len(table)
    file.seek(0)
    if magic == b"ARRO":
        reader = pa.ipc.open_file(file)
        stream = map(reader.get_batch, range(reader.num_record_batches))
    else:
        stream = reader = pa.ipc.open_stream(file)
    batches: list[pa.RecordBatch] = []
    count = 0
    for batch in stream:
        if rows is not None and count >= max(rows, 1):
            return pa.Table.from_batches(batches, reader.schema), None
        batches.append(batch)
        count += len(batch)
    return pa.Table.from_batches(batches, reader.schema), count


def index_first(table: pa.Table, count: int | None) -> pa.Table:
    """Move a pandas index to the first columns. pandas stores it last, or only as a range."""
    try:
        stored = json.loads((table.schema.metadata or {})[b"pandas"])["index_columns"]
        ranges = [
            (each["name"], range(each["start"], each["stop"], each["step"]))
            for each in stored
            if isinstance(each, dict)
        ]
    except (KeyError, TypeError, ValueError):
        return table
    names = table.column_names
    order = sorted(range(len(names)), key=lambda index: names[index] not in stored)
    shown = ["index" if names[index] == "__index_level_0__" else names[index] for index in order]
    table = table.select(order).rename_columns(shown)
    for name, labels in ranges:
        # Skip plain row numbers, and metadata that another tool left when it changed the rows.
        fits = len(labels) == count or (count is None and len(labels) >= len(table))
        if fits and (name is not None or labels != range(len(labels))):
            values = indices(np.arange(len(table)) * labels.step + labels.start)
            title = "index" if name is None or name in shown else str(name)
            # An index may have been left among the columns too.
            if name not in shown or table[shown.index(name)].to_pylist() != values.to_pylist():
                table = table.add_column(0, title, values)
    return table
