"""The way in for programs."""

import datetime
import json
import os
import warnings
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.guard.prompting import person_at_terminal
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool


class Project:
    """The project that a folder belongs to."""

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        self._folder = ProjectFolder(path)
        for warning in self._folder.warnings:
            warnings.warn(warning, stacklevel=2)

    @property
    def root(self) -> Path:
        return self._folder.root

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """Call a tool and return its result, which has `error` if the call failed or was refused.

        It is gated like a model's call: without a grant it asks at a terminal, and else fails.
        """
        try:
            self._folder.refresh()
            # As JSON, like every other way in.
            sent = json.loads(json.dumps(arguments, default=_as_json))
        except UserError as error:
            return {"error": str(error)}
        ctx = Context(self._folder, "python", person=person_at_terminal())
        return call_tool(ctx, tool, sent).result

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if hasattr(type(value), "tolist"):  # NumPy's numbers and arrays, and a Series
        return value.tolist()
    raise UserError(
        f"An argument holds a {type(value).__name__}, which cannot be written in JSON.",
        hint="Save it as a file in the project, and pass that file's id.",
    )
