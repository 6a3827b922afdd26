"""The databases that a person has at hand, found without connecting to any."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from jupyter_agent.databases.connections import (
    FILE_DIALECTS,
    NamedFiles,
    connections,
    is_live_database,
)
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import Reference
from jupyter_agent.tables import file_format

_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".db3", ".duckdb", ".ddb")
# This is asked in every turn, so a huge project is not searched to its end.
_MOST_FILES = 5000


@dataclass(frozen=True)
class Known:
    reference: Reference
    description: str
    path: Path | None = None  # of a file


def known_databases(
    project: ProjectFolder, variables: Mapping[str, Any] | None = None
) -> list[Known]:
    """The named connections, the notebook's engines, and the project's database files."""
    try:
        named = connections(project)
    except UserError:  # JupySQL's file is broken, which is said when one of its names is used.
        named = project.settings.connections
    found = [Known(Reference("db", name), each.description) for name, each in named.items()]
    found += [
        Known(Reference("var", name), type(value).__name__)
        for name, value in list((variables or {}).items())
        if is_live_database(value)
    ]
    walked = islice(project.files.walk(project.root), _MOST_FILES)
    files = {each for each in walked if each.lower().endswith(_SUFFIXES)}
    for file_id in sorted(files | project.instance(NamedFiles)):
        path = project.files.locate(file_id)
        if (dialect := file_format(path)) in FILE_DIALECTS:
            found.append(Known(Reference("file", file_id), dialect, path))
    return found
