"""What a magic works with while its cell runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.turn import Turn
from jupyter_agent.errors import UserError, explained
from jupyter_agent.guard.redaction import Redactor, redact
from jupyter_agent.notebook.namespace import Namespace
from jupyter_agent.notebook.output import Output, Terminal
from jupyter_agent.notebook.widgets.frontend import notebook_file
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import Reference
from jupyter_agent.project.settings import Settings
from jupyter_agent.rendering.block import Link, plain
from jupyter_agent.rendering.parts import warning_block
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.dispatcher import call_tool


@dataclass
class Cell:
    shell: Any
    namespace: Namespace
    conversation: Conversation
    output: Output
    attended: bool  # whether a person is there
    result: Turn | Reference | None = None  # A batch's page shows this.

    @cached_property
    def redactor(self) -> Redactor:
        return self.context().redactor

    @property
    def project(self) -> ProjectFolder:
        return self.conversation.project

    @property
    def at_frontend(self) -> bool:
        """Whether a person is there and could see a widget."""
        return self.attended and not isinstance(self.output, Terminal)

    def context(self, **fields: Any) -> Context:
        """Return the context for a call that the person typed."""
        return Context(
            self.project,
            "magic",
            confirmed=True,
            permissions=self.conversation.permissions,
            notebook=self.namespace,
            **fields,
        )

    def call(self, tool: Tool, /, **arguments: Any) -> Result:
        return call_tool(self.context(), tool, arguments).checked()

    def warn(self, text: str) -> None:
        self.output.add(warning_block(text))

    def link(self, path: str | Path, text: str = "") -> Link:
        """Return a link to one of the project's files. Any other file gets only the text."""
        place = Path(os.path.normpath(self.project.root / path))
        text = text or place.name
        if not place.is_relative_to(self.project.root):
            return Link(text)
        # Links are relative to the notebook's folder, which is where the kernel started.
        relative = os.path.relpath(place, os.path.realpath(self.shell.starting_dir))
        secret = redact(relative) != relative
        return Link(text, "" if secret else quote(os.fsencode(relative)))


def open_cell(shell: Any, namespace: Namespace, conversation: Conversation | None) -> Cell:
    """Return the `Cell` for a magic.

    The first magic opens the project, and a later change of folder does not move it.
    """
    if conversation:
        conversation.project.refresh()
    else:
        conversation = Conversation(ProjectFolder())
    namespace.project = conversation.project
    if kernel := getattr(shell, "kernel", None):
        # papermill and nbconvert do not allow input. The flag comes with each request.
        attended = bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
        output = Output(live=attended)
        file = notebook_file(shell) if attended else ""
        conversation.project.notebook = file and os.path.relpath(file, conversation.project.root)
    else:
        attended = sys.stdin is not None and sys.stdin.isatty()
        output = Terminal()
    return Cell(shell, namespace, conversation, output, attended)


@contextmanager
def one_line_errors(namespace: Namespace) -> Iterator[None]:
    """Fail the cell with one line, unless the cause is a bug."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt._render_traceback_ = lambda: ["Interrupted."]  # type: ignore[attr-defined]
        raise
    except (UserError, OSError) as error:
        settings = namespace.project.settings if namespace.project else Settings()
        redactor = Redactor(settings, namespace.variables)
        problem = explained(error)
        message, hint = (plain(redactor.text(text)) for text in (problem.message, problem.hint))
        raise type(problem)(message, hint=hint) from None
