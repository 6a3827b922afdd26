"""Listing the databases that are available, without connecting to any."""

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
# The list is made in every turn, so the search of a huge project is cut short.
_MAX_FILES = 5000


@dataclass(frozen=True)
class KnownDatabase:
    reference: Reference
    description: str
    path: Path | None = None  # of a file


def known_databases(
    project: ProjectFolder, variables: Mapping[str, Any] | None = None
) -> list[KnownDatabase]:
    """The named connections, the notebook's engines, and the project's database files."""
    try:
        named = connections(project)
    except UserError:  # JupySQL's file is broken. That is reported when one of its names is used.
        named = project.settings.connections
    found = [KnownDatabase(Reference("db", name), each.description) for name, each in named.items()]
    found += [
        KnownDatabase(Reference("var", name), type(value).__name__)
        for name, value in list((variables or {}).items())
        if is_live_database(value)
    ]
    walked = islice(project.files.walk(project.root), _MAX_FILES)
    files = {each for each in walked if each.lower().endswith(_SUFFIXES)}
    for file_id in sorted(files | project.instance(NamedFiles)):
        path = project.files.locate(file_id)
        if (dialect := file_format(path)) in FILE_DIALECTS:
            found.append(KnownDatabase(Reference("file", file_id), dialect, path))
    return found
