"""Choosing the session for a database."""

from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.session import Session


def open_session(database: Database, seconds: float) -> Session:
    """Return a session for this kind of database. Each driver is imported only when needed."""
    if database.dialect == "sqlite":
        from jupyter_agent.databases.sqlite import SqliteSession

        return SqliteSession(database, seconds)
    if database.path:
        from jupyter_agent.databases.duckdb import DuckdbSession

        return DuckdbSession(database, seconds)
    if database.dialect == "postgresql":
        from jupyter_agent.databases.postgresql import PostgresqlSession

        return PostgresqlSession(database, seconds)
    if database.dialect in ("mysql", "mariadb"):
        from jupyter_agent.databases.mysql import MysqlSession

        return MysqlSession(database, seconds)
    from jupyter_agent.databases.engines import EngineSession

    return EngineSession(database, seconds)
