"""A notebook's variables in a line each, without running any of the user's code."""

from __future__ import annotations

import datetime
import numbers
from pathlib import PurePath
from typing import Any

MOST_COLUMNS = 12
LONGEST_VALUE = 300
# In these, `shape` is known already. Elsewhere it may be a query, as in Dask or Spark.
_ARRAY_LIBRARIES = ("pandas", "numpy", "polars", "pyarrow", "scipy", "torch", "geopandas")


def outline(value: Any) -> str:
    """Its type and size, and none of its data."""
    kind = type(value)
    if kind in (list, tuple, dict, set):
        return f"{kind.__name__} of {len(value):,}"
    if str(kind.__module__).partition(".")[0] not in _ARRAY_LIBRARIES:
        return kind.__name__
    shape = getattr(value, "shape", ())
    words = [kind.__name__]
    if isinstance(shape, tuple) and shape:
        words.append(" × ".join(map(str, shape)))
    if kind.__name__.endswith("DataFrame"):
        names = [str(name)[:40] for name in value.columns[: MOST_COLUMNS + 1]]
        names[MOST_COLUMNS:] = ["…"] * (len(names) > MOST_COLUMNS)
        words.append(f"({', '.join(names)})")
    return " ".join(words)


def value_of(value: Any) -> str:
    """` = VALUE` for a parameter such as a number, a date or a short list; else nothing."""
    items = value if type(value) in (list, tuple) and len(value) <= 20 else [value]
    simple = (str, numbers.Number, datetime.date, PurePath, type(None))
    if not all(issubclass(type(item), simple) for item in items):
        return ""
    # Whole or not at all: a credential that was cut in two would not be recognized.
    return f" = {text}" if len(text := repr(value)) <= LONGEST_VALUE else ""
