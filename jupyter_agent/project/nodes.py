"""Nodes: one analysis each. A script with parameters, a shell command, or a workflow's step."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jupyter_agent.errors import UserError
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import Stored

NodeType = Literal["script", "agent", "scheduler"]

COMMAND_FILE = "run.sh"
PARAMS_FILE = "params.json"
VARIABLES_FILE = "env.sh"


class Node(Stored):
    name: str
    type: NodeType
    creation_source: str = ""  # the way in that made it, or `workflow`
    script_id: str = ""
    # As asked for: references are not resolved.
    request_param: dict[str, Any] = Field(default_factory=dict)
    template_id: str = ""  # a command's; a script has its own
    spec_id: str = ""  # in place of the template's
    network: bool = False

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if (self.type == "agent") == bool(self.script_id):
            raise ValueError("a node of type `agent` has no `script_id`, and any other needs one")
        return self


def nodes(project: ProjectFolder) -> Catalog[Node]:
    return Catalog(project, "node", Node)


def read_command(project: ProjectFolder, node_id: str) -> bytes:
    path = nodes(project).path(node_id) / COMMAND_FILE
    if not path.exists():
        raise UserError(
            f"The node `{node_id}` has lost its {COMMAND_FILE}.",
            hint="Give it a command with update_agent_analysis.",
        )
    return project.files.readable(str(path)).read_bytes()


def command_id(node_id: str) -> str:
    """The file id of a command node's code."""
    return f"analysis/nodes/{node_id}/{COMMAND_FILE}"
