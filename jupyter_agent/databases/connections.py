"""What `@db:shop`, `@file:shop.db` and `@var:engine` name. Nothing here connects."""

from __future__ import annotations

import ast
import configparser
import os
import sqlite3
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import Reference, parse_reference
from jupyter_agent.project.settings import SETTINGS_FILE, Connection

if TYPE_CHECKING:
    from sqlalchemy import URL

FILE_DIALECTS = ("sqlite", "duckdb")
SERVER_DIALECTS = ("postgresql", "mysql", "mariadb")
JUPYSQL_FILE = "~/.jupysql/connections.ini"


@dataclass(frozen=True)
class Database:
    """A database that has been located. Exactly one of `path`, `url` and `live` is set."""

    name: str  # its reference
    dialect: str  # SQLAlchemy's name for it
    place: str  # where it is, without any password
    path: Path | None = None
    url: URL | None = field(default=None, repr=False)
    live: Any = field(default=None, repr=False)  # the notebook's engine or SQLite connection
    # This is set if the variable holds an open SQLAlchemy connection. `live` is then its engine.
    connection: Any = field(default=None, repr=False)
    file_id: str = ""  # set for a file that tools may read anyway
    description: str = ""
    read_only_login: bool = False

    @property
    def held_to_reading(self) -> bool:
        """Whether we know how to make this database refuse a write."""
        return bool(self.path) or self.dialect in ("sqlite", *SERVER_DIALECTS)


class NamedFiles(set[str]):
    """The ids of the database files that were referred to, even those outside the project."""


def connections(project: ProjectFolder) -> dict[str, Connection]:
    """Return the user's named connections. Those in the settings win over JupySQL's."""
    return _from_jupysql() | project.settings.connections


def find_database(project: ProjectFolder, value: Any, variable: Callable[[str], Any]) -> Database:
    """Return the database that a reference, a connection's name or a file's id refers to."""
    reference = parse_reference(value)
    if not (reference and reference.variable):
        return _named(project, value)
    content = variable(reference.variable)
    if is_live_database(content):
        return _live(str(reference), content)
    if not isinstance(content, str | os.PathLike):
        raise UserError(
            f"`{reference.variable}` holds a {type(content).__name__}, which is no database.",
            hint="It takes a SQLAlchemy engine, or the path of a SQLite or DuckDB file.",
        )
    try:
        return _named(project, os.fsdecode(project.files.from_variable(content)))
    except UserError as error:  # The variable may hold data, which the model must not see.
        discreet = f"`{reference.variable}` does not name a database."
        raise type(error)(str(error), discreet=discreet) from error


def is_live_database(value: Any) -> bool:
    """Whether a variable holds an engine or a connection. It runs none of the value's code."""
    kinds = [sqlite3.Connection]
    if engines := sys.modules.get("sqlalchemy.engine"):
        kinds += [engines.Engine, engines.Connection]
    return issubclass(type(value), tuple(kinds))


def _named(project: ProjectFolder, value: Any) -> Database:
    if not isinstance(value, str) or "://" in value:
        raise UserError(
            "A database is named by a reference, never by its URL.",
            hint="Give @db:NAME, @file:PATH or @var:NAME.",
        )
    match parse_reference(value):
        case Reference("db", name):
            return _connection(project, name)
        case Reference("file", file_id):
            return _file(project, file_id)
        case Reference():
            raise UserError(f"`{value}` is not a database.")
    is_path = "." in value or "/" in value or os.path.lexists(project.files.locate(value))
    if is_path and value not in project.settings.connections:
        return _file(project, value)
    return _connection(project, value)


def _file(project: ProjectFolder, file_id: str) -> Database:
    from jupyter_agent.tables import file_format

    path, file_id = project.files.readable(file_id), project.files.normal_id(file_id)
    if (dialect := file_format(path)) not in FILE_DIALECTS:
        raise UserError(f"`{file_id}` is not a SQLite or DuckDB database.")
    project.instance(NamedFiles).add(file_id)
    return Database(str(Reference("file", file_id)), dialect, file_id, path, file_id=file_id)


def _connection(project: ProjectFolder, name: str) -> Database:
    from sqlalchemy import exc, make_url

    connection = project.settings.connections.get(name) or _from_jupysql().get(name)
    if connection is None:
        raise UserError(
            f"There is no connection `{name}`.",
            hint=suggest(name, connections(project))
            or f"Add `[connections.{name}]` to {project.home.path / SETTINGS_FILE}.",
        )
    try:
        url = make_url(connection.url.get_secret_value())
        if "@" in (url.host or ""):  # An unescaped @ would show the rest of a password as the host.
            raise ValueError
    except (exc.ArgumentError, ValueError):
        raise UserError(
            f"The URL of the connection `{name}` cannot be read.",
            hint="Write it as postgresql://USER@HOST/DATABASE, and set `password_variable`.",
        ) from None
    if url.drivername == "postgres":  # Hosting services write the scheme this way.
        url = url.set(drivername="postgresql")
    if variable := connection.password_variable:
        if variable not in os.environ:
            raise UserError(
                f"The password of the connection `{name}` is missing.",
                hint=f"Set the environment variable {variable}.",
            )
        url = url.set(password=os.environ[variable])
    dialect, file = url.get_backend_name(), url.database or ""
    # A name with a colon, such as MotherDuck's `md:`, is not a file.
    is_file = dialect in FILE_DIALECTS and file and ":" not in file
    return Database(
        str(Reference("db", name)),
        dialect,
        _place(url),
        path=project.root / Path(file).expanduser() if is_file else None,
        url=None if is_file else url,
        description=connection.description,
        read_only_login=connection.read_only_login,
    )


def _live(name: str, value: Any) -> Database:
    if isinstance(value, sqlite3.Connection):
        return Database(name, "sqlite", "a SQLite connection in the notebook", live=value)
    engine = value.engine
    is_open = value is not engine and not (value.closed or value.invalidated)
    connection = value if is_open else None
    return Database(
        name, engine.dialect.name, _place(engine.url), live=engine, connection=connection
    )


def _place(url: URL) -> str:
    """Return the URL without its password or its options, which may hold a password too."""
    database = (url.database or "").partition("?")[0]
    shown = url.create(url.get_backend_name(), url.username, None, url.host, url.port, database)
    return shown.render_as_string()


def _from_jupysql() -> dict[str, Connection]:
    """Read JupySQL's connections. Each section of its file has the arguments of `URL.create`."""
    path = Path(JUPYSQL_FILE).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return {}
    from sqlalchemy import URL

    parser, found = configparser.ConfigParser(), {}
    try:
        parser.read(path, encoding="utf-8-sig")
        for name in parser.sections():
            parts: dict[str, Any] = {key: value for key, value in parser.items(name) if value}
            parts["query"] = ast.literal_eval(parts.get("query", "{}"))
            url = URL.create(**parts).render_as_string(hide_password=False)
            found[name] = Connection(url=SecretStr(url), description="From JupySQL")
    except (configparser.Error, SyntaxError, TypeError, ValueError):
        # The parser's own message would quote the line, which may hold a password.
        raise UserError(
            f"{JUPYSQL_FILE} cannot be read.",
            hint="Each section takes `drivername`, and may have `username`, `password`, `host`, "
            "`port`, `database` and `query`. Write a % as %%.",
        ) from None
    return found
