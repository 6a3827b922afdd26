"""A notebook's variables on their way into a script.

A table's clean copies and params.json suit any language, so they cannot hold all that a pandas
object means. The rest goes into notes, from which a cell's starter puts it back.
"""

from __future__ import annotations

import datetime
import decimal
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Notes = dict[str, Any]
_NEVER_FRAMES = ("builtins", "datetime", "decimal", "numpy", "pandas", "pathlib")
# These name the type of each item in a mixed column. The starter has the same letters.
_LETTERS = {"str": "s", "int": "i", "float": "f", "bool": "b", "Decimal": "m", "date": "d"}
_LETTERS |= {"datetime": "t", "Timestamp": "t"}


def is_frame(value: Any) -> bool:
    """Whether it is a table or a Series, of any library."""
    if is_series(value) or _is(value, "pandas", "DataFrame") or _is(value, "pyarrow", "Table"):
        return True
    return _wrapped(value) is not None


def is_series(value: Any) -> bool:
    return _is(value, "pandas", "Series")


def familiar(value: Any) -> Any:
    """Convert another library's table to Arrow, or its column to a Series. Leave all else as is."""
    if _is(value, "pyarrow", "Table") or (wrapped := _wrapped(value)) is None:
        return value
    import narwhals

    from jupyter_agent.tables.export import to_frame

    if isinstance(wrapped, narwhals.Series):
        return to_frame(wrapped.to_frame().to_arrow()).iloc[:, 0]
    return (wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped).to_arrow()


def plain(value: Any) -> Any:
    """A variable's value in JSON's terms, where it has an obvious one."""
    if getattr(getattr(value, "dtype", None), "kind", "") == "M" and not value.shape:
        return str(value)  # NumPy would give nanoseconds
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return float(value) if isinstance(value, decimal.Decimal) else value


def plain_items(value: Any) -> Any:
    """As `plain`, also within lists and dicts."""
    value = plain(value)
    if isinstance(value, dict):
        return {key: plain_items(item) for key, item in value.items()}
    return list(map(plain_items, value)) if isinstance(value, list | tuple) else value


def is_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 1


def items_of(array: Any) -> list[Any]:
    """The items of a Series or an array, with None for each that is missing."""
    import pandas as pd

    spelt = (pd.Period, pd.Interval, pd.Timedelta)
    values = pd.Series(array)
    return [
        None if missing else str(item) if isinstance(item, spelt) else item
        for item, missing in zip(values.tolist(), values.isna().tolist(), strict=True)
    ]


def array_notes(array: Any) -> Notes:
    """Return the notes that rebuild a Series, an array or a mixed list from `params`."""
    if isinstance(array, list):
        return {"items": list(map(_scalar, array))}
    import pandas as pd

    if not is_series(array):
        return {"values": _labels(pd.Series(array))} if _is(array, "numpy", "ndarray") else {}
    return {
        "values": _labels(array),
        "name": _scalar(array.name),
        "index": list(map(_labels, _levels(array.index))),
        "index_names": list(map(_scalar, array.index.names)),
    }


def frame_notes(frame: Any, *, with_names: bool) -> Notes:
    """Return notes on a frame's categories, periods, unnamed index and, if asked, column names."""
    import pandas as pd

    from jupyter_agent.tables.export import index_columns

    if _is(frame, "pyarrow", "Table"):
        kinds = enumerate(frame.schema.types)
        coded = (place for place, kind in kinds if hasattr(kind, "ordered"))
        columns = [_column(place, frame.column(place).to_pandas()) for place in coded]
        return {"columns": columns} if columns else {}
    frame = frame.to_frame() if is_series(frame) else frame
    in_front = index_columns(frame)
    every = [*map(pd.Series, in_front), *(values for _, values in frame.items())]
    places = (place for place, level in enumerate(in_front) if level.name is None)
    counted = frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.dtype.kind == "i"
    # The copies call an unnamed index `index`, so a column of that name has another there.
    same_names = all(isinstance(name, str) and name != "index" for name in frame.columns)
    notes = {
        "columns": list(filter(None, map(_column, range(len(every)), every))),
        "index": [
            _labels(level) if level.dtype.kind in "iu" else {"position": next(places)}
            for level in ([] if counted else _levels(frame.index))
            if level.name is None
        ],
        "names": list(map(_labels, _levels(frame.columns)))
        if with_names and not same_names
        else [],
    }
    return {key: value for key, value in notes.items() if value}


def shown_notes(path: Path) -> Notes:
    """Return notes on the ordered categories and time zones of a table that a cell showed."""
    from jupyter_agent.tables.stated import stated_columns

    columns: list[Notes] = []
    for position, stated in enumerate(stated_columns(path)):
        if levels := list(dict.fromkeys(map(_scalar, stated.levels or ()))):
            order = {"levels": {"values": levels}, "written": levels, "ordered": True}
            columns.append({"position": position, "type": "category", **order})
        elif stated.zone:
            columns.append({"position": position, "type": "zoned", "zone": stated.zone})
    return {"columns": columns} if columns else {}


def _column(position: int, values: pd.Series[Any]) -> Notes:
    import pandas as pd
    import pyarrow as pa

    from jupyter_agent.tables.export import from_frame

    kind = values.dtype
    if isinstance(kind, pd.PeriodDtype):
        return {"position": position, "type": "period", "frequency": pd.PeriodIndex(values).freqstr}
    if isinstance(kind, pd.DatetimeTZDtype):
        return {"position": position, "type": "zoned", "zone": pa.timestamp("s", kind.tz).tz}
    if pd.api.types.is_object_dtype(kind):
        return _objects(position, values)
    if not isinstance(kind, pd.CategoricalDtype):
        return {}
    # This finds how the copies spell each category. For intervals, that depends on missing values.
    count = len(kind.categories)
    each_once = pd.Categorical.from_codes([*range(count), *[-1] * values.hasnans], dtype=kind)
    written = from_frame(pd.Series(each_once)).column(0).to_pylist()[:count]
    return {
        "position": position,
        "type": "category",
        "levels": _labels(kind.categories),
        "written": list(map(_scalar, written)),
        "ordered": bool(kind.ordered),
    }


def _objects(position: int, values: pd.Series[Any]) -> Notes:
    """Return notes on a column of dates, or of mixed objects that the copies hold as text."""
    import numpy as np
    import pandas as pd

    from jupyter_agent.tables.export import from_frame, type_name

    if pd.api.types.infer_dtype(values) in ("string", "empty"):
        return {}
    stored = type_name(from_frame(values.reset_index(drop=True)).schema.types[0])
    if stored == "date":
        return {"position": position, "type": "date"}
    if stored != "text":
        return {}
    # NumPy's times and durations would pass for integers.
    kinds = (
        type(each.item() if isinstance(each, np.generic) and each.dtype.kind not in "Mm" else each)
        for each in values
    )
    letters = "".join(
        "-" if missing else _LETTERS.get(kind.__name__, "?")
        for kind, missing in zip(kinds, values.isna(), strict=True)
    )
    return {"position": position, "type": "mixed", "letters": letters}


def _labels(array: Any) -> Notes:
    """Values in JSON's terms, and how to give them their type again."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    kind = array.dtype
    # This is a fast path for the long index of a filtered frame.
    if isinstance(kind, np.dtype) and kind.kind in "iu":
        return {"values": array.tolist(), "dtype": str(kind)}
    notes: Notes = {"values": list(map(_scalar, items_of(array)))}
    if isinstance(kind, pd.CategoricalDtype):
        order = {"levels": _labels(kind.categories), "ordered": bool(kind.ordered)}
        return notes | {"type": "category", "codes": array.array.codes.tolist()} | order
    if isinstance(kind, pd.IntervalDtype):
        ends = {side: _labels(getattr(array.array, side)) for side in ("left", "right")}
        return notes | {"type": "interval", "closed": array.array.closed} | ends
    if isinstance(kind, pd.PeriodDtype):
        return notes | {"type": "period", "frequency": array.array.freqstr}
    if isinstance(kind, pd.DatetimeTZDtype):
        return notes | {"type": "datetime", "zone": pa.timestamp("s", kind.tz).tz}
    if pd.api.types.infer_dtype(array) == "date":
        return notes | {"type": "date"}
    if kind.kind in "Mm":
        return notes | {"type": "datetime" if kind.kind == "M" else "duration"}
    return notes | ({"dtype": str(kind).removesuffix("[pyarrow]")} if kind.kind in "biuf" else {})


def _levels(index: pd.Index[Any]) -> list[pd.Index[Any]]:
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _scalar(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number, and pandas reads this as one
    return value if isinstance(value, str | int | float | None) else str(value)


def _is(value: Any, library: str, name: str) -> bool:
    # A notebook that has such a value has imported its library.
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _wrapped(value: Any) -> Any:
    if type(value).__module__.partition(".")[0] in _NEVER_FRAMES or isinstance(value, str):
        return None
    if _is(value, "pandas", "DataFrame") or is_series(value):  # a subclass, as GeoPandas has
        return None
    import narwhals

    wrapped = narwhals.from_native(value, pass_through=True, allow_series=True)
    is_table = isinstance(wrapped, narwhals.DataFrame | narwhals.LazyFrame | narwhals.Series)
    return wrapped if is_table else None
