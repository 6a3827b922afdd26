"""Notes of what a person has approved, so that a replay of the same work need not ask again."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.storage import write_atomic

FORMAT_VERSION = 1


class ApprovalNotes:
    """Each note is a file in the user's own folder, named by its signature. Deleting it revokes it.

    A note names the project's path and its database, so neither a copy nor a clone inherits one.
    """

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project

    def add(self, tool: str, plan: Plan, arguments: Mapping[str, Any]) -> None:
        path, note = self._note(tool, plan, arguments)
        if note["database"] and not path.exists():
            write_atomic(path, json.dumps(note, indent=2) + "\n", durable=False)

    def has(self, tool: str, plan: Plan, arguments: Mapping[str, Any]) -> bool:
        return self._note(tool, plan, arguments)[0].is_file()

    def _note(
        self, tool: str, plan: Plan, arguments: Mapping[str, Any]
    ) -> tuple[Path, dict[str, Any]]:
        project = self._project
        note = {
            "format_version": FORMAT_VERSION,
            "project": str(project.root),
            "database": project.database_id(),
            "tool": tool,
            # Where a call has no code, its arguments are all that says what it does.
            "code_hash": plan.code_hash
            or project.home.sign(json.dumps(arguments, sort_keys=True, default=str)),
            "template": plan.template,
            "operations": plan.without_install.needs,
        }
        name = project.home.sign("approval", json.dumps(note))
        return project.home.path / "approvals" / f"{name}.json", note
