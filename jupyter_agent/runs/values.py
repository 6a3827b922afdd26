"""The values that a script gives by name: `glue` writes them, and so may any other code."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.records import Run

VALUES_FILE = "values.json"
# The starters' `glue` has the same limits, so that a mistake stops the script at its line.
MOST_ITEMS, DEEPEST, LONGEST_TEXT, LARGEST_FILE = 100, 2, 2000, 100_000


def values_of(project: ProjectFolder, run: Run) -> dict[str, Any]:
    """Return a run's values by name. Dates are ISO text, and non-finite numbers are None.

    A file that holds anything else gives none; the run's warnings say why.
    """
    with suppress(UserError, OSError):
        if has_values(run):
            return read_values(project.files.readable(run.output_id(VALUES_FILE)))
    return {}


def has_values(run: Run) -> bool:
    return any(output.path == VALUES_FILE for output in run.outputs)


def read_values(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"it is over {LARGEST_FILE // 1000} kB")
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError("it is not valid JSON") from error
    if not isinstance(values, dict):
        raise UserError("it is not an object of names and values")
    return {name: _checked(name, value, 0) for name, value in values.items()}


def _checked(name: str, value: Any, depth: int) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        raise UserError(f"`{name}` has a text of over {LONGEST_TEXT:,} characters")
    if not isinstance(value, list | dict):
        return value
    if len(value) > MOST_ITEMS:
        raise UserError(f"`{name}` has over {MOST_ITEMS} items")
    if depth == DEEPEST:
        raise UserError(f"`{name}` is nested more deeply than a list of records")
    if isinstance(value, list):
        return [_checked(name, item, depth + 1) for item in value]
    return {key: _checked(name, item, depth + 1) for key, item in value.items()}
