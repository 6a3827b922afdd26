"""One read-only connection, used for one piece of work within a time limit."""

from __future__ import annotations

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.statements import Statement
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.wording import duration, shortened

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

CONNECT_SECONDS = 15
_CANCEL_TRIES = 3


@dataclass(frozen=True)
class Cursor:
    """A query's result while it is being read."""

    names: list[str]
    # Each column has the type that the database states, or None.
    types: list[pa.DataType | None]
    # This fetches up to that many more rows, as a list or an Arrow array for each column.
    fetch: Callable[[int], Sequence[Any]]


@dataclass(frozen=True)
class Table:
    schema: str  # It is empty for the default schema.
    name: str
    kind: str  # table or view
    rows: int | None = None  # an estimate
    comment: str = ""
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool
    comment: str = ""


@dataclass(frozen=True)
class ForeignKey:
    columns: list[str]
    table: str
    references: list[str]


@dataclass(frozen=True)
class Structure:
    columns: list[Column]
    primary_key: list[str]
    unique: list[list[str]]
    foreign_keys: list[ForeignKey]


class Session(ABC):
    """A connection that works in a thread of its own, so that the caller can cancel it."""

    # These errors come from the database or its driver, and are reported as a user's errors.
    errors: tuple[type[Exception], ...] = ()
    version = ""

    def __init__(self, database: Database, seconds: float) -> None:
        self.database, self.seconds = database, seconds
        self.stopping = threading.Event()
        self._opened = False
        # These warnings are known before any row is read. They quote no data.
        self.cautions: list[str] = []

    @abstractmethod
    def open(self) -> None:
        """Connect, and have the database refuse all but reading."""

    @abstractmethod
    def execute(self, statement: Statement) -> Cursor: ...

    @abstractmethod
    def tables(self) -> list[Table]: ...

    @abstractmethod
    def structure(self, table: Table) -> Structure: ...

    @abstractmethod
    def cancel(self) -> None:
        """End the running statement. It is called from another thread."""

    @abstractmethod
    def close(self) -> None:
        """Disconnect without committing. This is also called when `open` has failed."""

    def warnings(self) -> list[Quoting]:
        """Return the database's warnings about the query, once all its rows have been read."""
        return []

    def quotes_no_data(self, error: Exception) -> bool:
        """Whether an error's message can only hold names and words of the SQL."""
        return False

    def is_lost(self, error: Exception) -> bool:
        """Whether the error means that the connection was lost."""
        return False

    def error_message(self, error: Exception) -> str:
        """Return the database's message, on one line and without the password."""
        text = re.split(r"\n\s*LINE \d+:", str(error))[0]
        url = self.database.url or getattr(self.database.live, "url", None)
        if url and url.password:
            text = re.sub(rf"(?<!\w){re.escape(str(url.password))}(?!\w)", "***", text)
        return shortened(" ".join(text.split()).rstrip("."), 500)

    def run(self, work: Callable[[Session], T]) -> T:
        """Do the work on an open session. An interrupt or the time limit cancels it."""
        done: Future[T] = Future()

        def in_thread() -> None:
            try:
                done.set_result(self._work(work))
            except BaseException as error:
                done.set_exception(error)

        threading.Thread(target=in_thread, name="jupyter-agent query", daemon=True).start()
        try:
            in_time = wait([done], self.seconds).done
        finally:
            if not done.done():
                self._stop(done)
        name, limit = self.database.name, duration(self.seconds)
        if not (in_time or self._opened):
            raise UserError(f"Cannot connect to {name}: it did not answer within {limit}.")
        if not in_time:
            raise UserError(
                f"The query in {name} did not finish within {limit}, so it was cancelled.",
                hint="Narrow the query, or raise `query_timeout`.",
            )
        return done.result()

    def _connect(self) -> None:
        try:
            self.open()
        except Exception as error:  # Drivers raise all kinds, as for a missing certificate.
            # The traceback is dropped, because a driver's frames hold the password.
            raise UserError(
                f"Cannot connect to {self.database.name}: {self.error_message(error)}."
            ) from None
        self._opened = True
        if self.stopping.is_set():
            raise InterruptedError

    def _work(self, work: Callable[[Session], T]) -> T:
        name = self.database.name
        try:
            self._connect()
            return work(self)
        except self.errors as error:
            if self.is_lost(error):
                lost = f"The connection to {name} was lost before the query ended."
                raise UserError(lost, hint="Try again.") from None
            start = f"The query failed in {name}"
            hidden = (
                f"{start} ({type(error).__name__}). The message is withheld: it may quote data."
            )
            discreet = "" if self.quotes_no_data(error) else hidden
            raise UserError(f"{start}: {self.error_message(error)}.", discreet=discreet) from None
        finally:
            with suppress(*self.errors):
                self.close()

    def _stop(self, done: Future[Any]) -> None:
        """Cancel the work, and try again if it goes on.

        A cancel that arrives between two statements has no effect. Each try has its own thread,
        since it may hang on the network.
        """

        def cancel() -> None:
            with suppress(*self.errors):
                self.cancel()

        self.stopping.set()
        for _ in range(_CANCEL_TRIES):
            threading.Thread(target=cancel, daemon=True).start()
            if wait([done], 1).done:
                return


def by_column(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    return [[row[index] for row in rows] for index in range(len(rows[0]))] if rows else []


def new_connection_caution(database: Database) -> str:
    return (
        f"The query used a new connection, so it did not see what only {database.name} sees: "
        "uncommitted changes, temporary tables, and settings such as a search path."
    )


def missing_driver(database: Database, package: str) -> UserError:
    return UserError(
        f"The driver for {database.name} is not installed.",
        hint=f"Install it with: pip install {package}",
    )
