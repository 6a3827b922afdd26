"""The way in for programs."""

import json
import os
from pathlib import Path
from typing import Any

from jupyter_agent.guard.prompting import person_at_terminal
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool


class Project:
    """The project that a folder belongs to."""

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        self._folder = ProjectFolder(path)

    @property
    def root(self) -> Path:
        return self._folder.root

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """Call a tool and return its result, which has `error` if the call failed or was refused.

        It is gated like a model's call: without a grant it asks at a terminal, and else fails.
        """
        self._folder.refresh()
        ctx = Context(self._folder, "python", person=person_at_terminal())
        # As JSON, like every other way in. This also turns paths into text.
        sent = json.loads(json.dumps(arguments, default=os.fspath))
        return call_tool(ctx, tool, sent).result

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"
