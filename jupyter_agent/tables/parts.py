"""Tables that are handled a part at a time, so that they need not fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

import pyarrow as pa
from pyarrow import csv, parquet

from jupyter_agent.tables import export, limits

_GROUP_BYTES = 16 * limits.MB


class Spool:
    """Parts kept on disk until all have been seen. Each may have types of its own."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._sizes: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def extend(self, parts: Iterable[pa.Table]) -> None:
        for part in parts:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, part.schema) as writer:
                writer.write_table(part)
            self._sizes.append(self._file.write(sink.getvalue()))

    def __iter__(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        for size in self._sizes:
            yield pa.ipc.open_stream(self._file.read(size)).read_all()


def write_parquet_parts(
    parts: Iterable[pa.Table], gaps: Sequence[bool], path: Path
) -> dict[str, str]:
    """Write what `write_parquet` would for the parts together, and return each column's type.

    There is at least one part. `gaps` says which columns have a missing value in any of them.
    """
    rest = iter(parts)
    first = next(rest)
    # The notes for pandas depend only on the types and the gaps, so one row is enough to get them.
    row = [
        pa.nulls(1, column.type) if gap else column.slice(0, 1)
        for column, gap in zip(first.columns, gaps, strict=True)
    ]
    export.write_parquet(pa.Table.from_arrays(row, first.column_names), str(path))
    schema = parquet.read_schema(path)
    with parquet.ParquetWriter(path, schema) as writer:
        for group in _groups(chain([first], rest)):
            writer.write_table(group.cast(schema))
    return {field.name: export.type_name(field.type) for field in first.schema}


def _groups(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join parts into larger groups, which Parquet compresses and reads better."""
    group: list[pa.Table] = []
    size = 0
    for part in parts:
        group.append(part)
        if (size := size + part.nbytes) >= _GROUP_BYTES:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)


def parquet_parts(path: Path) -> Iterator[pa.Table]:
    """Yield a Parquet file's rows in at least one part."""
    with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        widest = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
        rows = max(_GROUP_BYTES // 2 // (widest + 8 * file.metadata.num_columns + 1), 1)
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
        for batch in file.iter_batches(rows, use_threads=False):
            yield pa.Table.from_batches([batch])


def with_dates(table: pa.Table, types: Mapping[str, str]) -> pa.Table:
    """Turn date columns back into dates. Our Parquet copy stores them as times, for pandas."""
    for position, name in enumerate(table.column_names):
        if types.get(name) == "date":
            table = table.set_column(position, name, table.column(position).cast(pa.date32()))
    return table


def csv_from_parquet(source: Path, types: Mapping[str, str], target: Path) -> None:
    """Make the CSV copy of a table from our Parquet copy of it."""
    with target.open("wb") as file:
        for number, part in enumerate(parquet_parts(source)):
            columns = list(map(export.csv_column, with_dates(part, types).columns))
            options = csv.WriteOptions(include_header=number == 0)
            csv.write_csv(pa.Table.from_arrays(columns, part.column_names), file, options)
