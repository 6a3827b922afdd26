"""SQLite, kept read-only by an authorizer. `mode=ro` alone lets VACUUM INTO and ATTACH write."""

import datetime
import decimal
import re
import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.session import (
    Column,
    Cursor,
    ForeignKey,
    Session,
    Structure,
    Table,
    by_column,
    new_connection_caution,
)
from jupyter_agent.databases.sqlite_times import as_text, time_cautions
from jupyter_agent.databases.statements import Statement
from jupyter_agent.errors import UserError

_READ_ACTIONS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
# SQLite needs `data_version` for full-text search. The others only describe tables.
_READ_PRAGMAS = (
    *("data_version", "table_list", "table_info", "table_xinfo"),
    *("index_list", "index_info", "index_xinfo", "foreign_key_list"),
)
# SQLite does not enforce declared types, so these are only tried. The first match is used.
_DECLARED = (
    ("DATETIME|TIMESTAMP", pa.timestamp("us")),
    ("DATE", pa.date32()),
    ("INT", pa.int64()),
    ("CHAR|CLOB|TEXT", pa.large_string()),
    ("REAL|FLOA|DOUB|DEC|NUMERIC", pa.float64()),
)
_ERRORS_WITHOUT_DATA = re.compile(
    r"no such (table|column|function)|ambiguous column|near .*: syntax error|misuse of"
    r"|incomplete input|not authorized|wrong number of arguments"
)
# This finds names in double quotes. The other branches skip strings, other names and comments.
_DOUBLE_QUOTED = re.compile(
    r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|"(?P<name>(?:[^"]|"")*)\"""", re.DOTALL
)
# SQLite keeps no estimate of a table's rows. In a file up to this size, counting them is quick.
_MAX_BYTES_TO_COUNT = 500 * 10**6


class SqliteSession(Session):
    errors = (sqlite3.Error, OverflowError)
    version = sqlite3.sqlite_version

    def __init__(self, database: Database, seconds: float) -> None:
        super().__init__(database, seconds)
        self._path, self._serialized = database.path, b""
        self._connection: sqlite3.Connection | None = None
        try:
            if isinstance(database.live, sqlite3.Connection):
                self._locate_data(database.live)
            elif database.connection:
                self._locate_data(database.connection.connection.driver_connection)
            elif database.live:
                self._locate_data_of_engine(database.live)
        except sqlite3.Error as error:
            raise UserError(
                f"Cannot connect to {database.name}: {self.error_message(error)}."
            ) from error

    def _locate_data_of_engine(self, engine: Any) -> None:
        from sqlalchemy import StaticPool

        if isinstance(engine.pool, StaticPool):
            # Its one connection is shared, and returning it would roll back the notebook's work.
            shared: Any = engine.pool.connection.get_connection()
            self._locate_data(shared)
        else:
            with closing(engine.raw_connection()) as pooled:
                self._locate_data(pooled.driver_connection)

    def _locate_data(self, connection: sqlite3.Connection) -> None:
        """Find the file of the notebook's connection, or copy its data if that is in memory.

        The query then gets a connection of its own, so the notebook's is not changed.
        """
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            file = cursor.execute("PRAGMA database_list").fetchone()[2]
            has_pages = cursor.execute("PRAGMA page_count").fetchone()[0]
            has_temporary = cursor.execute("SELECT count(*) FROM sqlite_temp_master").fetchone()[0]
        uncommitted = file and connection.in_transaction
        # SQLAlchemy may begin a transaction for a mere SELECT, so its connection is not refused.
        if uncommitted and not self.database.connection:
            raise UserError(
                f"{self.database.name} has changes that are not committed, and a query would not "
                "see them.",
                hint="Commit them, or roll them back.",
            )
        if uncommitted or has_temporary:
            self.cautions.append(new_connection_caution(self.database))
        if file:
            self._path = Path(file)
        elif has_pages:
            self._serialized = connection.serialize()

    def open(self) -> None:
        uri = f"{self._path.as_uri()}?mode=ro" if self._path else ":memory:"
        self._connection = sqlite3.connect(uri, uri=True, isolation_level=None)
        if self._serialized:
            self._connection.deserialize(self._serialized)
        self._rows("SELECT count(*) FROM sqlite_master")  # A damaged file fails on the first read.

    def execute(self, statement: Statement) -> Cursor:
        assert self._connection
        declared = self._declared_types(statement)
        self._connection.execute("PRAGMA query_only = ON")
        self._connection.set_authorizer(_only_reading)
        self._check_quoted_names(statement)
        self.cautions += time_cautions(statement)
        cursor = self._connection.execute(
            statement.with_markers("?{}"), [_to_sqlite(value) for value in statement.values]
        )
        names = [each[0] for each in cursor.description]
        types = declared or [None] * len(names)
        return Cursor(names, types, lambda count: by_column(cursor.fetchmany(count)))

    def _check_quoted_names(self, statement: Statement) -> None:
        """Raise if a name in double quotes is not a column.

        SQLite would take it for a string, so that `sum("amuont")` gives 0. It never does that with
        backticks, so the query is first compiled with those.
        """
        sql = statement.with_markers("NULL")
        if (strict := _DOUBLE_QUOTED.sub(_in_backticks, sql)) == sql:
            return
        try:
            self._rows(f"EXPLAIN {strict}")
        except sqlite3.Error as error:  # The query itself reports any other error.
            if str(error).startswith("no such column"):
                advice = "Double quotes are for names, and single quotes for text"
                raise sqlite3.OperationalError(f"{error}. {advice}") from None

    def _declared_types(self, statement: Statement) -> list[pa.DataType | None]:
        """Return the declared type of each column of the result.

        Python's driver does not give these, so they are read from a temporary view. Creating it
        does not run the query.
        """
        types: list[pa.DataType | None] = []
        with suppress(sqlite3.Error):  # The query itself will say what is wrong.
            self._rows(f"CREATE TEMP VIEW _query AS {statement.with_markers('NULL')}")
            types = [
                next((kind for words, kind in _DECLARED if re.search(words, name.upper())), None)
                for (name,) in self._rows("SELECT type FROM pragma_table_info('_query', 'temp')")
            ]
        self._rows("DROP VIEW IF EXISTS temp._query")
        return types

    def tables(self) -> list[Table]:
        listing = r"""
            SELECT name, type FROM sqlite_master
            WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"""
        counted = not self._path or self._path.stat().st_size <= _MAX_BYTES_TO_COUNT
        found = []
        for name, kind in self._rows(listing):
            columns, rows = [], None
            with suppress(sqlite3.OperationalError):  # One broken view must not hide the rest.
                columns = [each[0] for each in self._columns(name)]
                if kind == "table" and counted:
                    quoted = name.replace('"', '""')
                    [(rows,)] = self._rows(f'SELECT count(*) FROM "{quoted}"')
            found.append(Table("", name, kind, rows, columns=columns))
        return found

    def structure(self, table: Table) -> Structure:
        indexes = """SELECT name FROM pragma_index_list(?)
            WHERE "unique" AND origin != 'pk' AND NOT partial"""
        unique = [
            [name for (name,) in self._rows("SELECT name FROM pragma_index_info(?)", index)]
            for (index,) in self._rows(indexes, table.name)
        ]
        keys: dict[int, ForeignKey] = {}
        foreign = 'SELECT id, seq, "table", "from", "to" FROM pragma_foreign_key_list(?)'
        for number, position, other, column, referenced in self._rows(foreign, table.name):
            key = keys.setdefault(number, ForeignKey([], other, []))
            key.columns.append(column)
            key.references.extend(
                [referenced] if referenced else self._primary_key(other)[position : position + 1]
            )
        columns = [
            Column(name, kind, not (required or key))
            for name, kind, required, key in self._columns(table.name)
        ]
        on_columns = [
            each for each in unique if all(each)
        ]  # An index on an expression has no name.
        return Structure(columns, self._primary_key(table.name), on_columns, list(keys.values()))

    def _columns(self, table: str) -> list[Any]:
        sql = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden != 1'
        return self._rows(sql, table)

    def _primary_key(self, table: str) -> list[str]:
        return [row[0] for row in sorted(self._columns(table), key=lambda row: row[3]) if row[3]]

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        assert self._connection
        return self._connection.execute(sql, values).fetchall()

    def quotes_no_data(self, error: Exception) -> bool:
        return bool(_ERRORS_WITHOUT_DATA.match(str(error)))

    def error_message(self, error: Exception) -> str:
        refused = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH
        return "it may only read" if refused else super().error_message(error)

    def cancel(self) -> None:
        if self._connection:
            self._connection.interrupt()

    def close(self) -> None:
        if self._connection:
            self._connection.close()


def snapshot(source: Path, target: Path) -> None:
    """Copy a consistent state of a database into one file that has no write-ahead log."""
    try:
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            # On a locked file this read times out, whereas `backup` would wait for ever.
            original.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            original.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise UserError(f"Cannot copy the database {source.name}: {error}.") from error


def _in_backticks(match: re.Match[str]) -> str:
    if match["name"] is None:
        return match[0]
    return "`" + match["name"].replace('""', '"').replace("`", "``") + "`"


def _only_reading(action: int, name: str | None, *_: str | None) -> int:
    allowed = (
        action in _READ_ACTIONS
        or (action == sqlite3.SQLITE_PRAGMA and name in _READ_PRAGMAS)
        # SQLite needs this internally for a table such as `json_each`.
        or (action, name) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _to_sqlite(value: Any) -> Any:
    """Convert a value to the form in which SQLite's own functions write it."""
    if isinstance(value, datetime.datetime):
        return as_text(value)
    if isinstance(value, datetime.date | datetime.time | uuid.UUID):
        return str(value)
    return float(value) if isinstance(value, decimal.Decimal) else value
