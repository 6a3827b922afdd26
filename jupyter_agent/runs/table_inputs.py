"""Clean copies of table inputs, made once for each content, and the columns chosen from them."""

import errno
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from jupyter_agent.databases.queries import write_rows
from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.settings import Settings
from jupyter_agent.runs.hashes import Hashes, digest, stamp
from jupyter_agent.runs.parameters import TableInput
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.records import producer
from jupyter_agent.runs.retention import table_store

if TYPE_CHECKING:
    from jupyter_agent.tables.results import Copied

CSV, PARQUET = "table.csv", "table.parquet"
# Raise it when the reader would make other copies of the same file, so that results are made anew.
# It is a fact of a run, and no part of an input's hash: a recorded answer rests on those hashes,
# and must stay current for as long as its results are the same.
READER_VERSION = 2
# Up to this size a table always gets both copies. A larger one gets the CSV when a script needs it.
SMALL_CELLS = 1_000_000
_WHERE = " To choose, and save the choice, use %agent_show on the file."


class Copies(storage.Stored):
    types: dict[str, str]  # by column
    # Each with a wording that quotes no cell.
    warnings: list[tuple[str, str]] = Field(default_factory=list)
    header_is_certain: bool = True
    # The sheet and the options that it was read with, if saved corrections gave any of them.
    corrected: dict[str, Any] = Field(default_factory=dict)
    # Each copy's size and time, which an edit changes.
    written: dict[str, tuple[int, int]] = Field(default_factory=dict)


@dataclass(frozen=True)
class CleanTable:
    folder: Path
    copies: Copies


class TableStore:
    """Stores clean copies of tables. It writes each DataFrame once, so use a new one per call."""

    def __init__(self, project: ProjectFolder, hashes: Hashes) -> None:
        self._root, self._store = project.root, table_store(project)
        self._hashes = hashes
        self._frames: dict[int, str] = {}

    def key(self, table: TableInput) -> str:
        """Return a key for a table's content. This hashes a file, or writes a DataFrame."""
        if table.file:
            # Recordings hold digests of this list, so its 1 never changes.
            how = [table.file.path.name, table.sheet, table.options, 1]
            return digest([self._hashes.of(table.file.path)[0], *how])
        if table.query:
            assert table.query.key, "The query has not run."
            return table.query.key
        if id(table.frame) not in self._frames:
            with self._draft() as draft:
                copies = Copies(types=_write(table.frame, draft))
                key = self._frames[id(table.frame)] = self._hashes.of(draft / PARQUET)[0]
                self._keep(draft, key, copies)
        return self._frames[id(table.frame)]

    def reading(self, paths: Iterable[Path]) -> str:
        """Return a key for all that decides how these files are read, other than the request."""
        from jupyter_agent.tables import TableError
        from jupyter_agent.tables.corrections import Saved
        from jupyter_agent.tables.formats import Source
        from jupyter_agent.tables.stated import stated_columns

        try:
            others = [
                [Saved.of(path, self._root).content(), catalog and self._hashes.of(catalog)[0]]
                + [each.model_dump() for each in stated_columns(path)]
                for path in paths
                for catalog in [Source(path, None).catalog]
            ]
        except TableError as error:
            raise UserError(f"{error}.") from error
        return f"{READER_VERSION}:{digest(others) if any(map(any, others)) else ''}"

    def fetch(self, given: QueryInput, settings: Settings) -> None:
        """Run a query and store its rows, under a key that covers both the query and the rows."""
        assert given.pending
        with self._draft() as draft:
            fetched = write_rows(given.pending, settings, draft / PARQUET)
            warnings = [(each.text, each.discreet) for each in fetched.warnings]
            rows = self._hashes.of(draft / PARQUET)[0]
            given.key, given.pending = digest([rows, fetched.types, warnings, given.shown]), None
            if fetched.rows * len(fetched.types) <= SMALL_CELLS:
                _write_csv(draft, fetched.types, draft)
            self._keep(draft, given.key, Copies(types=fetched.types, warnings=warnings))

    def clean(self, table: TableInput) -> CleanTable:
        key = self.key(table)
        written = bool(table.file and producer(table.file.id)) and not table.guessed
        key = digest([key, self.reading([table.file.path]), written]) if table.file else key
        if found := self._stored(key):
            return found
        if not table.file:
            raise UserError("its rows were removed before the run began.", hint="Try again.")
        with self._draft() as draft:
            copied = self._copy(table, written, draft)
            if stamp(table.file.path) != self._hashes.stamps[table.file.path]:
                raise UserError(f"`{table.file.id}` changed while it was read.", hint="Try again.")
            copies = Copies(
                types=copied.types,
                warnings=[
                    (notice.text + (_WHERE if notice.remedies else ""), notice.discreet)
                    for notice in copied.warnings
                ],
                corrected=copied.corrected,
                header_is_certain=copied.header_is_certain,
            )
            self._keep(draft, key, copies)
        return CleanTable(self._store / key, copies)

    def csv(self, table: CleanTable) -> Path:
        """The CSV copy. A large table gets it only now, in a folder of its own."""
        if CSV in table.copies.written:
            return table.folder / CSV
        key = digest([table.folder.name, CSV])
        if not self._stored(key):
            with self._draft() as draft:
                _write_csv(table.folder, table.copies.types, draft)
                self._keep(draft, key, Copies(types=table.copies.types))
        return self._store / key / CSV

    def _copy(self, table: TableInput, written: bool, draft: Path) -> "Copied":
        from jupyter_agent.tables import TableError, load_table
        from jupyter_agent.tables.results import Copied
        from jupyter_agent.tables.streaming import copy_large

        assert table.file
        path, options, root = table.file.path, table.options, self._root
        if table.sheet is None and (
            copied := copy_large(path, options, root, draft / PARQUET, written=written)
        ):
            return copied
        try:
            loaded = load_table(path, table.sheet, options, root=root, written=written)
        except TableError as error:
            raise UserError(str(error), discreet=error.discreet) from error
        types = _write(loaded.table, draft)
        return Copied(types, loaded.warnings, loaded.header_is_certain, loaded.corrected)

    def _stored(self, key: str) -> CleanTable | None:
        folder = self._store / key
        try:
            copies = storage.load(folder / "copies.json", Copies)
            # It may have been edited through a run's link to it.
            if folder.is_symlink() or copies.written != _written(folder):
                return None
            os.utime(folder)  # A recent time keeps it from being cleaned away.
        except (UserError, OSError):
            return None
        return CleanTable(folder, copies)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = self._store / f"draft-{secrets.token_hex(6)}"
        draft.mkdir(parents=True)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _keep(self, draft: Path, key: str, copies: Copies) -> None:
        copies.written = _written(draft)
        storage.write_atomic(draft / "copies.json", copies.to_json(), durable=False)
        if (self._store / key).is_symlink():
            (self._store / key).unlink()
        if (self._store / key).exists() and not self._stored(key):
            shutil.rmtree(self._store / key, ignore_errors=True)
        try:
            draft.rename(self._store / key)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # another process made the same
                raise


def chosen_columns(table: TableInput, copies: Copies) -> dict[str, Any]:
    """The column or columns for each alias. One that is named as its alias needs no choosing."""
    have = list(copies.types)
    listing = f"The table has: {', '.join(have[:40])}{', …' if len(have) > 40 else ''}."
    chosen: dict[str, Any] = {}
    for column in table.declared.columns:
        value = table.chosen.get(column.name)
        if value is None and column.name in copies.types:
            value = [column.name] if column.multiple else column.name
        names = [value] if isinstance(value, str) else value or []
        unknown = next((name for name in names if name not in copies.types), None)
        if unknown is not None:
            problem = f"the table has no column `{unknown}` for `{column.name}`."
            more = suggest(unknown, have) or listing
        elif column.required and not names:
            problem, more = f"choose a column for `{column.name}`.", listing
        else:
            chosen[column.name] = names if column.multiple else value
            continue
        raise UserError(f"{problem} {more}", discreet="" if copies.header_is_certain else problem)
    return chosen


def _write(table: Any, folder: Path) -> dict[str, str]:
    from jupyter_agent.tables import TableError, write_clean_copies

    csv = folder / CSV if math.prod(table.shape) <= SMALL_CELLS else None
    try:
        return write_clean_copies(table, csv, folder / PARQUET)
    except TableError as error:
        raise UserError(str(error), discreet=error.discreet) from error


def _write_csv(source: Path, types: dict[str, str], folder: Path) -> None:
    from jupyter_agent.tables.parts import csv_from_parquet

    csv_from_parquet(source / PARQUET, types, folder / CSV)


def _written(folder: Path) -> dict[str, tuple[int, int]]:
    statuses = {name: (folder / name).stat() for name in (CSV, PARQUET) if (folder / name).exists()}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}
