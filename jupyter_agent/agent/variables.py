"""A notebook's variable in one line."""

from __future__ import annotations

import json
from typing import Any

from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.tools.variables import describe

MOST_COLUMNS = 12
LONGEST_VALUE = 300


def outline(name: str, value: Any, checkpoint: Checkpoint, *, with_value: bool = False) -> str:
    """Give a variable's type and size. With `with_value`, add its value if that is short."""
    found = describe(name, value, checkpoint.text)
    words = [found["type"]]
    if "shape" in found and not issubclass(type(value), str):
        words.append(" × ".join(map(str, found["shape"])))
    if columns := found.get("columns"):
        more = ", …" if len(columns) > MOST_COLUMNS else ""
        words.append(f"({', '.join(map(str, columns[:MOST_COLUMNS]))}{more})")
        if index := [str(each) for each in found.get("index_names", []) if each is not None]:
            words.append(f"indexed by {', '.join(index)}")
    elif with_value and checkpoint.shares_data and "sample" in found:
        sample = json.dumps(found["sample"], ensure_ascii=False)
        if len(sample) <= LONGEST_VALUE and "types" not in found:
            words.append(f"= {sample}")
    return " ".join(words)
