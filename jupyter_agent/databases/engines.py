"""Any database that SQLAlchemy has a driver for. Nothing is committed, but writes do run."""

import importlib.util
from collections import defaultdict
from contextlib import suppress
from typing import Any

import sqlalchemy
from sqlalchemy import exc

from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.session import (
    CONNECT_SECONDS,
    Column,
    Cursor,
    ForeignKey,
    Session,
    Structure,
    Table,
    by_column,
    missing_driver,
    new_connection_caution,
)
from jupyter_agent.databases.statements import Statement
from jupyter_agent.errors import UserError

# These drivers are tried when a URL names none. Each maps SQLAlchemy's name to a module.
_DRIVERS = {
    "postgresql": {"psycopg": "psycopg", "psycopg2": "psycopg2"},
    "mysql": {"pymysql": "pymysql", "mysqldb": "MySQLdb"},
    "mariadb": {"pymysql": "pymysql", "mysqldb": "MySQLdb"},
}
# These are the packages to install for a driver or a dialect.
_PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "mariadbconnector": "mariadb",
    "duckdb": "duckdb-engine",
    "snowflake": "snowflake-sqlalchemy",
    "databricks": "databricks-sqlalchemy",
    "trino": "trino",
}


class EngineSession(Session):
    def __init__(self, database: Database, seconds: float) -> None:
        super().__init__(database, seconds)
        self.engine = self.make_engine()
        driver_error = self.engine.dialect.loaded_dbapi.Error
        # Drivers also raise these, for a value that they cannot bind or convert.
        self.errors = (driver_error, exc.SQLAlchemyError, TypeError, ValueError, OverflowError)
        self.connection: Any = None
        self.cursor: Any = None
        if database.connection:
            self.cautions.append(new_connection_caution(database))
        if self.engine is database.live:
            # Connect now, since an in-memory database exists only in the thread that made it.
            with suppress(*self.errors):
                self.connection = self.engine.connect()

    def make_engine(self) -> sqlalchemy.Engine:
        if self.database.live:
            return self.database.live  # type: ignore[no-any-return]
        url = self.database.url
        assert url
        if known := _DRIVERS.get(url.drivername):
            installed = (name for name, module in known.items() if importlib.util.find_spec(module))
            url = url.set(drivername=f"{url.drivername}+{next(installed, next(iter(known)))}")
        dialect, _, driver = url.drivername.partition("+")
        if driver in _DRIVERS.get(dialect, ()) and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
        try:
            return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        except exc.NoSuchModuleError:
            if dialect not in _PACKAGES:
                raise UserError(
                    f"SQLAlchemy has no driver `{url.drivername}` for {self.database.name}.",
                    hint="Check its spelling, or pip install that database's SQLAlchemy dialect.",
                ) from None
            raise missing_driver(self.database, _PACKAGES[dialect]) from None
        except ImportError:
            driver = url.get_driver_name()
            raise missing_driver(self.database, _PACKAGES.get(driver, driver)) from None
        except (exc.SQLAlchemyError, TypeError, ValueError) as error:
            raise UserError(
                f"Cannot use {self.database.name}: {self.error_message(error)}."
            ) from None

    def open(self) -> None:
        self.connection = self.connection or self.engine.connect()
        numbers = self.engine.dialect.server_version_info or ()
        self.version = ".".join(map(str, numbers[:2]))

    def execute(self, statement: Statement) -> Cursor:
        self.cursor = self.connection.connection.cursor()
        self.cursor.execute(*statement.for_driver(self.engine.dialect.paramstyle))
        if self.cursor.description is None:
            raise UserError("The statement gave no table. It was not committed.")
        names = [str(each[0]) for each in self.cursor.description]
        return Cursor(names, [None] * len(names), lambda n: by_column(self.cursor.fetchmany(n)))

    def rows(self, sql: str) -> list[Any]:
        return list(self.connection.execute(sqlalchemy.text(sql)))

    def tables(self) -> list[Table]:
        inspector, found = sqlalchemy.inspect(self.connection), []
        for schema in inspector.get_schema_names():
            if schema.lower() != "information_schema":
                shown = "" if schema == inspector.default_schema_name else schema
                found += [Table(shown, each, "table") for each in inspector.get_table_names(schema)]
                found += [Table(shown, each, "view") for each in inspector.get_view_names(schema)]
        return found

    def tables_from_queries(self, tables: str, columns: str) -> list[Table]:
        """Build the list of tables from two SQL queries.

        `tables` selects schema, name, kind, rows and comment. `columns` selects schema, table and
        column.
        """
        names = defaultdict(list)
        for schema, table, column in self.rows(columns):
            names[schema, table].append(column)
        return [
            Table(schema, name, kind, rows, comment or "", names[schema, name])
            for schema, name, kind, rows, comment in self.rows(tables)
        ]

    def structure(self, table: Table) -> Structure:
        inspector, named = sqlalchemy.inspect(self.connection), (table.name, table.schema or None)
        columns = [
            Column(each["name"], self._type(each["type"]), each["nullable"], comment or "")
            for each in inspector.get_columns(*named)
            for comment in [each.get("comment")]
        ]
        foreign = [
            ForeignKey(
                each["constrained_columns"],
                ".".join(filter(None, (each["referred_schema"], each["referred_table"]))),
                each["referred_columns"],
            )
            for each in inspector.get_foreign_keys(*named)
        ]
        unique = []
        with suppress(NotImplementedError):
            unique = [each["column_names"] for each in inspector.get_unique_constraints(*named)]
        key = inspector.get_pk_constraint(*named)["constrained_columns"]
        return Structure(columns, key, unique, foreign)

    def _type(self, kind: Any) -> str:
        try:
            return str(kind.compile(self.engine.dialect)).partition(" COLLATE ")[0]
        except exc.CompileError:  # SQLAlchemy does not know it.
            return ""

    def error_message(self, error: Exception) -> str:
        return super().error_message(getattr(error, "orig", None) or error)

    def is_lost(self, error: Exception) -> bool:
        driver_error = getattr(error, "orig", None) or error
        if self.connection.invalidated:
            return True
        driver_connection = self.connection.connection.dbapi_connection
        return self.engine.dialect.is_disconnect(driver_error, driver_connection, self.cursor)  # type: ignore[arg-type]

    def cancel(self) -> None:
        """Cancel through the driver, if it has a method for that. PEP 249 defines none."""
        driver_connection = self.connection and self.connection.connection.driver_connection
        for owner, name in (
            (self.cursor, "cancel"),
            (driver_connection, "cancel"),
            (driver_connection, "interrupt"),
        ):
            if hasattr(owner, name):
                getattr(owner, name)()
                return

    def close(self) -> None:
        if self.connection:
            self.connection.close()


class ServerSession(EngineSession):
    """A session that changes settings on a server, and so needs a connection of its own."""

    cancel_sql: str  # It is given the server's id for our session.
    session_id: int | None = None

    def make_engine(self) -> sqlalchemy.Engine:
        if live := self.database.live:
            return sqlalchemy.create_engine(live.url, pool=live.pool.recreate())
        return super().make_engine()

    def cancel(self) -> None:
        if self.session_id is not None:
            other = self.make_engine()
            try:
                with other.connect() as connection:
                    connection.exec_driver_sql(self.cancel_sql.format(self.session_id))
            finally:
                other.dispose()

    def close(self) -> None:
        """Drop the connection, which ends the transaction without waiting for unread rows."""
        if self.connection:
            self.connection.invalidate()
        self.engine.dispose()
