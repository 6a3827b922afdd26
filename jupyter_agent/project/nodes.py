"""Nodes: one analysis each. A script with parameters, a shell command, or a workflow's step."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.credentials import holds_credential, named_credentials, own_secrets
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import Stored

NodeType = Literal["script", "agent", "scheduler"]

COMMAND_FILE = "run.sh"
PARAMS_FILE = "params.json"
VARIABLES_FILE = "env.sh"
KEPT_OUT = "[kept out of git]"  # in node.json, in place of a value that holds a credential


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


class _PrivateValues(Stored):
    request_param: dict[str, Any]


class Nodes(Catalog[Node]):
    """node.json goes into git, so the values that hold a credential are kept apart from it."""

    def get(self, item_id: str) -> Node:
        node = super().get(item_id)
        if KEPT_OUT in node.request_param.values():
            kept = self.kept_apart(item_id)
            node.request_param = {
                name: kept.get(name, value) if value == KEPT_OUT else value
                for name, value in node.request_param.items()
            }
        return node

    def save(self, item_id: str, manifest: Node) -> None:
        self._keep(item_id, private := self.private_values(item_id, manifest))
        super().save(item_id, _leaving_out(manifest, private))

    def create(
        self, name: str, manifest: Node, files: Mapping[str, str | bytes] | None = None
    ) -> str:
        private = self.private_values(self.next_id(name), manifest)
        item_id = super().create(name, _leaving_out(manifest, private), files)
        self._keep(item_id, private)
        return item_id

    def private_values(self, item_id: str, node: Node) -> dict[str, Any]:
        """Return the node's values that hold a credential, or that were stored as one before."""
        secrets, kept = own_secrets(self.project.settings), self.kept_apart(item_id)
        return {
            name: value
            for name, value in node.request_param.items()
            if any(named_credentials(name, value, self.project.root))
            or holds_credential(secrets, value)
            or (name, value) in kept.items()
        }

    def _keep(self, item_id: str, values: dict[str, Any]) -> None:
        path = self._private(item_id)
        if values := {name: value for name, value in values.items() if value != KEPT_OUT}:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            storage.write_atomic(path.with_name(".gitignore"), "*\n", durable=False)
            storage.save(path, _PrivateValues(request_param=values))
        else:
            path.unlink(missing_ok=True)

    def kept_apart(self, item_id: str) -> dict[str, Any]:
        """Return the values of a node that are stored outside git."""
        path = self._private(item_id)
        return storage.load(path, _PrivateValues).request_param if path.exists() else {}

    def _private(self, item_id: str) -> Path:
        return self.project.state / f"credentials-{os.getuid()}" / f"{item_id}.json"


def _leaving_out(node: Node, names: Mapping[str, Any]) -> Node:
    request = node.request_param | dict.fromkeys(names, KEPT_OUT)
    return node.model_copy(update={"request_param": request})


def nodes(project: ProjectFolder) -> Nodes:
    return Nodes(project, "node", Node)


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
