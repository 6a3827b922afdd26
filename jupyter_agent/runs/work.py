"""All that one run would do, gathered before anyone is asked. Gathering it writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from jupyter_agent.project.io_schema import Output
from jupyter_agent.project.nodes import COMMAND_FILE, Node
from jupyter_agent.project.scripts import Snapshot
from jupyter_agent.runs import languages
from jupyter_agent.runs.parameters import Parameters
from jupyter_agent.runs.runtimes.base import Target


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

    @property
    def network(self) -> bool:
        return self.node.network or self.target.spec.network

    @property
    def code(self) -> Mapping[str, bytes]:
        """By name within the run's folder."""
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

    @cached_property
    def starter(self) -> languages.Starter:
        return languages.starter(self.script.script if self.script else None)
