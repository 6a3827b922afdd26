"""What a variable holds, found without running the user's code and without reading all of it.

Only types that are known to be plain data are looked into. Anything else is named and left alone,
since its `repr`, `len` or properties could be a query, or use up an iterator.
"""

import datetime
import decimal
import sys
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import PosixPath, WindowsPath
from typing import Any

from jupyter_agent.project.credentials import REDACTED, is_secret
from jupyter_agent.tools.calls import Result

ROWS = 5
MOST_COLUMNS = 200
SAMPLED_COLUMNS = 40
MOST_CELLS_COUNTED = 5_000_000
# These limit the items of a collection and the characters of a text, at each depth of nesting.
ITEMS = (20, 10, 4)
CHARACTERS = (2_000, 200, 100, 60)

_COLLECTIONS = (list, tuple, set, frozenset, deque)
# These types have a cheap shape, but their values may be on a GPU, on disk, or not computed yet.
_SHAPED = (
    ("scipy.sparse", "spmatrix"),
    ("scipy.sparse", "sparray"),
    ("torch", "Tensor"),
    ("xarray", "DataArray"),
)
_PRINTABLE = (
    *(complex, range, decimal.Decimal, uuid.UUID, PosixPath, WindowsPath),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
)


def describe(name: str, value: Any, redact: Callable[[str], str]) -> Result:
    """Describe a variable. Its `type`, `shape` and `columns` hold no data, but `sample` does."""
    found = {"sample": REDACTED} if _is_secret(name, value) else _Inspector(redact).describe(value)
    return {"name": name, "type": type(value).__name__} | found


def _is_secret(name: Any, value: Any) -> bool:
    if type(name) is not str or type(value) not in (str, bytes):
        return False
    return is_secret(name[:200], value if type(value) is str else value[:200].decode("latin-1"))


def _is_instance(value: Any, library: str, name: str) -> bool:
    # No value can come from a library that is not imported. This avoids `isinstance`, which would
    # evaluate a lazy proxy.
    kind = getattr(sys.modules.get(library), name, None)
    return isinstance(kind, type) and issubclass(type(value), kind)


def _base(value: Any, kinds: Iterable[type]) -> Any:
    """Return the built-in type that a value extends, whose methods bypass any overrides."""
    return next((kind for kind in kinds if issubclass(type(value), kind)), None)


class _Inspector:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact

    def describe(self, value: Any) -> Result:
        if _is_instance(value, "pandas", "DataFrame"):
            return self._frame(sys.modules["pandas"].DataFrame(value))
        if _is_instance(value, "pandas", "Series") or _is_instance(value, "pandas", "Index"):
            return self._series(value)
        if _is_instance(value, "numpy", "ndarray"):
            return self._array(value)
        if _is_instance(value, "pyarrow", "Table") or _is_instance(value, "pyarrow", "RecordBatch"):
            head = value.slice(0, ROWS).select(range(min(value.num_columns, SAMPLED_COLUMNS)))
            rows = zip(*(column.to_pylist() for column in head.columns), strict=True)
            return self._table(value.shape, value.schema.names, value.schema.types, rows)
        if _is_instance(value, "polars", "DataFrame"):
            # An Enum's full name would list its values.
            types = (kind.base_type() for kind in value.dtypes)
            rows = value[:ROWS, :SAMPLED_COLUMNS].rows()
            return self._table(value.shape, value.columns, types, rows)
        if _is_instance(value, "polars", "Series"):
            return self.describe(value.to_frame())
        if any(_is_instance(value, *kind) for kind in _SHAPED):
            return {"shape": list(value.shape), "types": [str(value.dtype)]}
        sample = self._sample_of(value)
        if base := _base(value, (str, bytes, bytearray, dict, *_COLLECTIONS)):
            return {"shape": [base.__len__(value)], "sample": sample}
        if sample != _type_label(value):
            return {"sample": sample}
        return {"message": "Looking into this type could run code. Use run_python to see more."}

    def _table(
        self,
        shape: tuple[int, int],
        names: Iterable[Any],
        types: Iterable[Any],
        rows: Iterable[Iterable[Any]],
    ) -> Result:
        result: Result = {
            "shape": list(shape),
            "columns": [self._sample_of(name, 1) for name in islice(names, MOST_COLUMNS)],
            "types": [str(kind)[:80] for kind in islice(types, MOST_COLUMNS)],
            "sample": [[self._sample_of(cell, 2) for cell in row] for row in rows],
        }
        if shape[1] > SAMPLED_COLUMNS:
            result["message"] = (
                f"Of {shape[1]:,} columns, the first {len(result['columns'])} are named and the"
                f" first {SAMPLED_COLUMNS} are sampled."
            )
        return result

    def _frame(self, frame: Any) -> Result:
        named = frame.iloc[:, :MOST_COLUMNS]
        head = named.iloc[:ROWS, :SAMPLED_COLUMNS]
        rows = head.itertuples(index=False, name=None)
        result = self._table(frame.shape, named.columns, named.dtypes, rows) | self._index(head)
        if named.size <= MOST_CELLS_COUNTED:
            result["missing"] = named.isna().sum().tolist()
        return result

    def _series(self, series: Any) -> Result:
        pandas = sys.modules["pandas"]
        is_index = _is_instance(series, "pandas", "Index")
        head = series[: ITEMS[0]] if is_index else pandas.Series(series).iloc[: ITEMS[0]]
        result = {
            "shape": [len(series)],
            "types": [str(head.dtype)],
            # This is data, not a column's name, if the series is a row.
            "label": self._sample_of(head.name, 1),
            "sample": [self._sample_of(cell, 2) for cell in head],
        }
        return result if is_index else result | self._index(head)

    def _index(self, head: Any) -> Result:
        if _is_instance(head.index, "pandas", "RangeIndex") and head.index.name is None:
            return {}
        return {
            "index_names": [self._sample_of(name, 1) for name in head.index.names],
            "index": [self._sample_of(label, 2) for label in head.index],
        }

    def _array(self, value: Any) -> Result:
        numpy = sys.modules["numpy"]
        array = value if type(value) is numpy.ma.MaskedArray else numpy.asarray(value)
        widths = (ITEMS[0],) if array.ndim == 1 else (ROWS, ITEMS[2], ITEMS[2], *[1] * 64)
        corner = array[(*(slice(width) for width in widths[: array.ndim]), ...)]
        if corner.dtype.kind in "mM":  # as Python values, nanoseconds would be bare integers
            corner = corner.astype(str)
        return {
            "shape": list(array.shape),
            "types": [str(array.dtype)[:400]],
            "sample": self._sample_of(corner.tolist()),
        }

    def _sample_of(self, value: Any, depth: int = 0) -> Any:
        """Return the start of a value, in a form that JSON can hold."""
        kind = type(value)
        if value is None or kind is bool:
            return value
        if _is_instance(value, "numpy", "generic") and kind.__module__ == "numpy":
            number = value.dtype.kind in "biuf" and value.dtype.itemsize <= 8
            return self._sample_of(value.item() if number else str(value), depth)
        if issubclass(kind, float):
            # NaN and infinity are spelled out, because JSON would turn them into null.
            text = float.__repr__(value)
            return text if text in ("nan", "inf", "-inf") else float(text)
        if issubclass(kind, int):
            bits = int.bit_length(value)
            return int.__index__(value) if bits <= 256 else f"<int of {bits:,} bits>"
        if issubclass(kind, str):
            # Redact before cutting, since half a key would not be recognized.
            most = CHARACTERS[depth]
            text = self._redact(str.__getitem__(value, slice(most + 8_000)))
            return text if len(text) <= most else f"{text[:most]}…"
        if kind in (bytes, bytearray):
            return self._sample_of(repr(value[:8_000]), depth)
        if any(kind is each for each in _PRINTABLE) or _is_pandas_scalar(value):
            return self._sample_of(str(value), depth)
        base = _base(value, (OrderedDict, dict, *_COLLECTIONS))
        if base is None:
            return _type_label(value)
        size = base.__len__(value)
        if depth == len(ITEMS):
            return f"<{kind.__name__} of {size:,}>"
        most = ITEMS[depth]
        if issubclass(base, dict):
            return {
                str(self._sample_of(key, depth + 1)): (
                    REDACTED if _is_secret(key, item) else self._sample_of(item, depth + 1)
                )
                for key, item in islice(base.items(value), most)
            } | ({"…": f"{size - most:,} more"} if size > most else {})
        items = [self._sample_of(item, depth + 1) for item in islice(base.__iter__(value), most)]
        return [*items, f"… {size - most:,} more"] if size > most else items


def _is_pandas_scalar(value: Any) -> bool:
    names = ("Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType")
    return type(value).__name__ in names and type(value).__module__.partition(".")[0] == "pandas"


def _type_label(value: Any) -> str:
    return f"<{type(value).__name__}>"
