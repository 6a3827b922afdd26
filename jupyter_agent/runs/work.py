"""All that one run would do, gathered before anyone is asked. Gathering it writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from jupyter_agent.project.io_schema import Output
from jupyter_agent.project.nodes import COMMAND_FILE, Node
from jupyter_agent.project.scripts import Snapshot
from jupyter_agent.runs import languages
from jupyter_agent.runs.parameters import Parameters, TableInput
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.variables import array_notes, frame_notes, shown_notes


@dataclass(frozen=True)
class Work:
    """The run is made from this alone, whatever happens to the node's files meanwhile."""

    node_id: str
    node: Node
    target: Target
    isolated: bool
    script: Snapshot | None = None
    command: bytes = b""  # in place of a script
    parameters: Parameters = field(default_factory=Parameters)

    def __post_init__(self) -> None:
        if self.script and self.script.script.format_version == 1:
            values = {name: _guessed(value) for name, value in self.parameters.values.items()}
            object.__setattr__(self, "parameters", replace(self.parameters, values=values))

    @property
    def network(self) -> bool:
        return self.node.network or self.target.spec.network

    @property
    def code(self) -> Mapping[str, bytes]:
        """The code's files, by their names within the run's folder."""
        return self.script.files if self.script else {COMMAND_FILE: self.command}

    @property
    def outputs(self) -> list[Output]:
        return self.script.schema.outputs if self.script else []

    @property
    def is_shell(self) -> bool:
        return self.script is None or self.script.script.type == "shell"

    @property
    def not_cacheable(self) -> str:
        if self.script is None:
            return "a command is never cached"
        return "a run with network is never cached" if self.network else ""

    @property
    def format(self) -> list[int]:
        """The script's format, which decides how it is given its inputs. Format 1 left it out."""
        version = self.script.script.format_version if self.script else 1
        return [version] if version > 1 else []

    @cached_property
    def starter(self) -> languages.Starter:
        return languages.starter(self.script.script if self.script else None)

    @cached_property
    def notes(self) -> dict[str, Any]:
        """By input, what a cell needs besides params.json to get a variable as it was."""
        if not (self.script and self.script.script.is_cell):
            return {}
        given = self.parameters
        notes = {name: _table_notes(value) for name, value in given.values.items()}
        notes |= {name: array_notes(array) for name, array in given.arrays.items()}
        return {name: each for name, each in (notes | given.notes).items() if each}


def _guessed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_guessed, value))
    return replace(value, guessed=True) if isinstance(value, TableInput) else value


def _table_notes(value: Any) -> Any:
    if isinstance(value, list):
        notes = list(map(_table_notes, value))
        return notes if any(notes) else {}
    if isinstance(value, TableInput) and value.frame is not None:
        # A chosen column is named by text, so then the names must stay text.
        return frame_notes(value.frame, with_names=not value.declared.columns)
    if isinstance(value, TableInput) and value.file and not value.options:
        return shown_notes(value.file.path)
    return {}
