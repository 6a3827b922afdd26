"""SQLite for what the program appends, shared by threads, processes and network folders."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.project.storage import check_version, write_atomic

BUSY_SECONDS = 120
_NOT_OUR_TABLES = re.compile(r"no such table|table \w+ already exists")


class Database:
    """A database that is made on the first write, from the numbered files in `migrations`.

    Migrations are append-only: a released one is never edited. The journal is a rollback journal,
    because WAL is unsafe on the network home folders of JupyterHub and clusters.
    """

    def __init__(self, path: Path, migrations: Path) -> None:
        self.path = path
        self._migrations = migrations
        self._local = threading.local()

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """Read rows. A database that doesn't exist yet has none, and is not made."""
        if (inode := self._inode()) is None:
            return []
        with self._explained():
            return self._connection(inode).execute(sql, values).fetchall()

    def execute(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Make one change, and return the number of rows that it touched."""
        with self.transaction() as connection:
            return connection.execute(sql, values).rowcount

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock, and commit at the end. An inner transaction joins the outer one."""
        with self._explained():
            connection = self._connection(self._inode())
            if connection.in_transaction:
                yield connection
                return
            with connection:
                # A plain BEGIN can fail at once when it later upgrades to a write.
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def close(self) -> None:
        """Close this thread's connection. The next use opens another."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    def _connection(self, inode: int | None) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._local, "connection", None)
        # A person may delete the file while a kernel or the server still has it open.
        if connection and (connection.in_transaction or self._local.inode == inode):
            return connection
        self.close()
        ignore = self.path.with_name(".gitignore")
        if not ignore.exists():
            write_atomic(ignore, "*\n", durable=False)
        connection = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)
        try:
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA trusted_schema = OFF")
            self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        self._local.connection, self._local.inode = connection, self._inode()
        return connection

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _migrate(self, connection: sqlite3.Connection) -> None:
        def version() -> int:
            with closing(connection.execute("PRAGMA user_version")) as cursor:
                return int(cursor.fetchone()[0])

        files = {int(file.name.split("_")[0]): file for file in self._migrations.glob("*.sql")}
        check_version(version(), max(files), str(self.path))
        if version() == max(files):
            return
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for number in sorted(files):
                if number > version():  # another process may have got here first
                    for statement in _statements(files[number].read_text()):
                        connection.execute(statement)
                    connection.execute(f"PRAGMA user_version = {number}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or _NOT_OUR_TABLES.match(
                str(error)
            ):
                raise UserError(
                    f"The database {self.path} is damaged ({error}).",
                    hint="Move it aside, and a new one is made. Scripts and results are not in it.",
                ) from error
            if code == sqlite3.SQLITE_BUSY:
                raise UserError(
                    f"Another process has kept {self.path} locked for {BUSY_SECONDS} seconds.",
                    hint="Close any program that has it open, and try again.",
                ) from error
            if code in (
                sqlite3.SQLITE_CANTOPEN,
                sqlite3.SQLITE_FULL,
                sqlite3.SQLITE_IOERR,
                sqlite3.SQLITE_READONLY,
            ):
                raise UserError(
                    f"Cannot write to the database {self.path}: {error}.",
                    hint="Check that its folder is writable and its disk has room.",
                ) from error
            raise


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit, and so let go of the lock in the middle of a migration.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
