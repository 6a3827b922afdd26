"""Keeping a result to plain JSON, and small enough for a model to read."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from jupyter_agent.errors import Quoting
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.images import images_in

LOG_BYTES = 12_000
RESULT_BYTES = 24 * 1024
_CUT = (
    "This result was cut to fit. For the rest, ask for less at a time (fewer rows, one sheet, the "
    "next page), or read the file with view_file and an offset."
)


def json_safe(value: Any) -> Any:
    """Return a copy that JSON can encode, except that each `Quoting` is kept as one."""
    if isinstance(value, Quoting):
        return Quoting(json_safe(value.text), json_safe(value.discreet))
    if isinstance(value, str):  # a file's name may hold bytes that are not UTF-8
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {json_safe(str(key)): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [json_safe(item) for item in value]
    return json_safe(value.tolist() if hasattr(value, "tolist") else str(value))


def within_limits(result: Result) -> Result:
    """Keep the end of a log, then shorten whatever else is largest until the result fits."""
    apart: Result = {key: result[key] for key in images_in(result)}
    notes = {}
    for key in ("log", "output"):
        if isinstance(text := result.get(key), str):
            apart[key] = text
            if len(data := text.encode(errors="replace")) > LOG_BYTES:
                apart[key] = data[-LOG_BYTES:].decode(errors="ignore")
                notes[f"{key}_truncated"] = True
    rest = {key: _list_head(value) for key, value in result.items() if key not in apart}
    if json_size(rest) <= RESULT_BYTES:
        return result | apart | notes
    rest = copy.deepcopy(rest)
    while (size := json_size(rest)) > (room := RESULT_BYTES - 2 * len(_CUT)):
        holder, key = _largest_part(rest)
        _shorten(holder, key, size - room)
    return rest | apart | notes | {"truncated": _CUT}


def json_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _list_head(value: Any) -> Any:
    """Cut a long list to just over the size limit, so that the rest is never measured."""
    if not isinstance(value, list) or len(value) < 1000:
        return value
    sizes = enumerate(accumulate(map(json_size, value)), 1)
    return value[: next((count for count, size in sizes if size > RESULT_BYTES), None)]


def _children(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


def _largest_part(result: Result) -> tuple[Any, Any]:
    """Return the container and the key of the value to shorten.

    It descends into the largest child until the size is spread over many items.
    """
    holder: Any = [result]
    key: Any = 0
    while True:
        value = holder[key]
        sizes = {name: json_size(child) for name, child in _children(value)}
        if not sizes:
            return holder, key
        name = max(sizes, key=sizes.__getitem__)
        few = isinstance(value, dict) and len(value) <= 60
        if sizes[name] < 200 or not (few or sizes[name] * 4 > sum(sizes.values())):
            return holder, key
        holder, key = value, name


def _shorten(holder: Any, key: Any, excess: int) -> None:
    value = holder[key]
    if not isinstance(value, str | list | dict):
        holder[key] = None
        return
    # Cut at most half at a time, so that one field does not lose everything for the others.
    keep = min(len(value) - 2, int(len(value) * max(0.5, 1 - excess / json_size(value))) - 1)
    if isinstance(value, str):
        holder[key] = value[: max(keep, 0)] + "…"
    elif isinstance(value, list):
        del value[max(keep + 1, 0) :]
    else:
        for name in list(value)[max(keep + 1, 0) :]:
            del value[name]
