"""Hand a table on: as JSON, as a DataFrame, or as files for a script."""

from __future__ import annotations

import json
import math
from datetime import date, time
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jupyter_agent.tables.arrays import texts
from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.results import shorten

if TYPE_CHECKING:
    import pandas as pd

# JavaScript rounds integers beyond this.
_SAFE_INTEGER = 2**53 - 1
_LONGEST_CELL = 1000
_TYPE_NAMES = (
    ("integer", pa.types.is_integer),
    ("number", pa.types.is_floating),
    ("number", pa.types.is_decimal),
    ("boolean", pa.types.is_boolean),
    ("date", pa.types.is_date),
    ("datetime", pa.types.is_timestamp),
    ("time", pa.types.is_time),
    ("duration", pa.types.is_duration),
    ("nested", pa.types.is_nested),
    ("binary", pa.types.is_binary),
    ("binary", pa.types.is_large_binary),
    ("binary", pa.types.is_fixed_size_binary),
)


def type_name(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return type_name(kind.value_type)
    return next((name for name, test in _TYPE_NAMES if test(kind)), "text")


def json_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Return rows as objects that survive JSON, and a browser, unchanged. Long text is cut."""
    columns = []
    for column in table.columns:
        values = [_json_value(value) for value in _python_values(column)]
        if pa.types.is_integer(column.type) and str in map(type, values):
            values = [None if value is None else str(value) for value in values]
        columns.append(values)
    names = table.column_names
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _python_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        return [text and text.replace(" ", "T") for text in _timestamps(column).to_pylist()]
    if pa.types.is_date(column.type) or pa.types.is_time(column.type):
        column = column.cast(pa.large_string())
    return list(column.to_pylist())


def _timestamps(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(column.cast(pa.large_string()), r"\.0+($|[-+Z])", r"\1")


def _json_value(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) <= _SAFE_INTEGER else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value[:100]] + (["…"] if len(value) > 100 else [])
    return shorten(_plain_text(value), _LONGEST_CELL)


def _plain_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """A DataFrame, which may share memory with the table."""
    import pandas as pd

    # pandas is slow, and warns, with many columns that each have a block of their own.
    shared = table.num_columns <= 50
    columns = dict(zip(table.column_names, map(_pandas_column, table.columns), strict=True))
    frame = pd.DataFrame(columns, copy=not shared)
    if notes := labels_of(table):
        frame.attrs["labels"] = notes["labels"]
        frame.attrs["value_labels"] = {k: dict(pairs) for k, pairs in notes["value_labels"].items()}
    return frame


def labels_of(table: pa.Table) -> dict[str, Any]:
    """The `labels` of the variables and the `value_labels`, if a statistics package gave any."""
    return dict(json.loads((table.schema.metadata or {}).get(b"variable_labels", "{}")))


def _pandas_column(column: pa.ChunkedArray) -> Any:
    """Convert a column for pandas.

    Integers and booleans with gaps get nullable types, so that none becomes a float.
    """
    import pandas as pd

    kind = column.type
    if column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        name = str(kind).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
        return column.to_pandas(types_mapper={kind: pd.api.types.pandas_dtype(name)}.get)
    whole = column.num_chunks == 1 and len(column) and not column.null_count
    if whole and kind in (pa.int64(), pa.float64()) and column.chunk(0).buffers()[1].is_mutable:
        # Arrow's own view would be read-only.
        chunk = column.chunk(0)
        return np.frombuffer(
            chunk.buffers()[1], kind.to_pandas_dtype(), len(chunk), chunk.offset * 8
        )
    series = column.to_pandas(date_as_object=False)
    return series if pa.types.is_large_string(kind) or pa.types.is_date(kind) else series.copy()


def from_frame(frame: pd.DataFrame | pd.Series[Any]) -> pa.Table:
    import pandas as pd

    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    levels = index_columns(frame)
    columns = [("index" if level.name is None else level.name, level) for level in levels]
    names, arrays = [], []
    for label, values in [*columns, *frame.items()]:
        parts = label if isinstance(label, tuple) else (label,)
        names.append(" ".join(filter(None, map(str, parts))))
        arrays.append(_arrow_column(pd.Series(values)))
    return pa.Table.from_arrays(arrays, names=unique_names(names))


def index_columns(frame: pd.DataFrame) -> list[pd.Index[Any]]:
    """Return the index levels that become columns: all but row numbers and copies of a column."""
    import pandas as pd

    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels = [v for v in levels if v.name is not None or not pd.api.types.is_integer_dtype(v)]
    return [
        level
        for level in levels
        if not (level.name in list(frame.columns) and level.equals(pd.Index(frame[level.name])))
    ]


def _arrow_column(values: pd.Series[Any]) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
        stored = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(stored, pa.BaseExtensionType):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    # Mixed objects, periods and intervals have no type that other languages would know.
    cells = zip(values, values.isna(), strict=True)
    return pa.array(
        [None if missing else str(value) for value, missing in cells], pa.large_string()
    )


def write_csv(table: pa.Table, path: str) -> None:
    from pyarrow import csv

    columns = [csv_column(column) for column in table.columns]
    csv.write_csv(pa.Table.from_arrays(columns, names=table.column_names), path)


def csv_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = type_name(column.type)
    if kind == "datetime" and pa.types.is_timestamp(column.type):
        return _timestamps(column)
    if kind == "boolean":
        # This is the one spelling that both pandas and R read as a boolean.
        return pc.utf8_upper(column.cast(pa.large_string()))
    if kind in ("nested", "binary", "duration"):
        spell = _plain_text if kind != "nested" else lambda v: json.dumps(v, default=_plain_text)
        return texts([None if value is None else spell(value) for value in column.to_pylist()])
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_null(column.type):
        return texts([None if value is None else str(value) for value in column.to_pylist()])
    return column


def write_parquet(table: pa.Table, path: str) -> None:
    from pyarrow import parquet

    # pandas' metadata is included, so that `read_parquet` gives what `read_table` does.
    notes = pa.Schema.from_pandas(to_frame(_with_gaps(table)), preserve_index=False).metadata
    columns = [c.cast(pa.timestamp("ms")) if pa.types.is_date(c.type) else c for c in table.columns]
    parquet.write_table(pa.Table.from_arrays(columns, table.column_names, metadata=notes), path)


def _with_gaps(table: pa.Table) -> pa.Table:
    """Return one row that has the table's types, and a null wherever a column has any."""
    columns = [
        # pandas turns a map into a list of pairs, for which Arrow then finds no type.
        pa.nulls(min(len(column), 1), column.type)
        if column.null_count or "map<" in str(column.type)
        else column.slice(0, 1)
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, table.column_names, metadata=table.schema.metadata)
