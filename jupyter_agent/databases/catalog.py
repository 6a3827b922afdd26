"""What a database holds: its tables page by page, a search among them, or one table in full."""

import re
from dataclasses import dataclass

from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.opening import open_session
from jupyter_agent.databases.session import Session, Structure, Table
from jupyter_agent.errors import UserError, suggest


@dataclass(frozen=True)
class Catalog:
    version: str  # of the database's software
    tables: list[Table]  # all of them, or those that were found, the best first
    structure: Structure | None = None  # if one table was named


def full_name(table: Table) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


def read_catalog(database: Database, seconds: float, wanted: str = "") -> Catalog:
    """List the database's tables, or describe one.

    `wanted` is a table's name, or else words to find in names, comments and columns.
    """

    def read(session: Session) -> Catalog:
        tables = sorted(session.tables(), key=lambda each: (each.schema, each.name.casefold()))
        if not wanted.strip():
            return Catalog(session.version, tables)
        if len(named := _named(tables, wanted)) == 1:
            return Catalog(session.version, named, session.structure(named[0]))
        if found := named or _search(tables, wanted):
            return Catalog(session.version, found)
        raise UserError(
            f"No table or column of {database.name} matches `{wanted}`.",
            hint=suggest(wanted, map(full_name, tables)),
        )

    return open_session(database, seconds).run(read)


def _named(tables: list[Table], wanted: str) -> list[Table]:
    """Return the tables of this name, preferring an exact spelling to a loose one.

    A default schema may be named or left out.
    """
    plain = re.sub(r'["`\[\]]', "", wanted).strip().casefold()
    last = plain.rpartition(".")[2]
    return (
        [each for each in tables if full_name(each) == wanted]
        or [each for each in tables if full_name(each).casefold() == plain]
        or [e for e in tables if e.name.casefold() == last and (last == plain or not e.schema)]
    )


def _search(tables: list[Table], wanted: str) -> list[Table]:
    """Return the tables that mention every word. Those with the words in their names come first."""
    words = re.findall(r"[^\s*%]+", wanted.casefold())

    def missing(*texts: str) -> int:
        text = " ".join(texts).casefold()
        return sum(word not in text for word in words)

    found = [each for each in tables if not missing(full_name(each), each.comment, *each.columns)]
    return sorted(found, key=lambda each: missing(full_name(each)))
