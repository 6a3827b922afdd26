"""Running a query: for a look at its first rows, or for all of them as a Parquet file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_agent.databases.connections import Database, find_database
from jupyter_agent.databases.opening import open_session
from jupyter_agent.databases.session import Session
from jupyter_agent.databases.statements import Statement, bindable, parse
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.settings import Settings
from jupyter_agent.wording import size

if TYPE_CHECKING:
    import pyarrow as pa

QUERY_KEYS = ("database", "sql", "params")
_FIRST_PART_ROWS, _MAX_PART_ROWS, _PART_BYTES = 100, 20_000, 8 * 2**20
_LIMIT_HINT = "Aggregate or filter in the SQL, select fewer columns, or raise `{}`."


@dataclass(frozen=True)
class Query:
    database: Database
    sql: str
    statement: Statement
    params: Mapping[str, Any]  # with the variables' values


@dataclass(frozen=True)
class Fetched:
    types: dict[str, str]  # by column
    rows: int
    warnings: list[Quoting]


def is_query(value: Any) -> bool:
    """Whether a table input is a query.

    One with a `file` never is, since `sql` may then be the alias of a column.
    """
    return (
        isinstance(value, Mapping) and "file" not in value and bool({"sql", "database"} & {*value})
    )


def make_query(
    project: ProjectFolder, given: Mapping[str, Any], variable: Callable[[str], Any]
) -> Query:
    """Check a query, and take its values from the notebook. It does not connect."""

    def expanded(value: Any) -> Any:
        if isinstance(value, list):
            return [expanded(item) for item in value]
        reference = parse_reference(value)
        return variable(reference.variable) if reference and reference.variable else value

    sql, params = expanded(given.get("sql")), expanded(given.get("params")) or {}
    if not (given.get("database") and isinstance(sql, str) and isinstance(params, Mapping)):
        raise UserError("A query needs `database` and `sql`, and its `params` are an object.")
    database = find_database(project, given["database"], variable)
    values = {name: bindable(name, expanded(value)) for name, value in params.items()}
    try:
        return Query(database, sql, parse(sql, values, database.dialect), values)
    except UserError as error:
        if sql != given["sql"]:  # The variable may hold data, which the model must not see.
            error.discreet = f"{given['sql']} does not hold one query that fits its `params`."
        raise


def first_rows(query: Query, settings: Settings, count: int) -> tuple[pa.Table, list[Quoting]]:
    """Return up to `count` rows, and any warnings. The database is not asked for the rest."""
    import pyarrow as pa

    result = _Result(query, settings)
    parts = result.session.run(lambda _: list(result.read(count)))
    return pa.concat_tables(list(result.converted(parts))).slice(0, count), result.warnings()


def write_rows(query: Query, settings: Settings, path: Path) -> Fetched:
    """Write every row as Parquet, with only a few of them in memory at a time."""
    from jupyter_agent.tables.parts import Spool, write_parquet_parts

    result = _Result(query, settings)
    with Spool(path.parent) as spool:
        result.session.run(lambda _: spool.extend(result.read()))
        gaps = [column.has_gaps for column in result.columns]
        types = write_parquet_parts(result.converted(spool), gaps, path)
    return Fetched(types, result.rows, result.warnings())


class _Result:
    """A query's result, read in parts and then converted to its final types."""

    def __init__(self, query: Query, settings: Settings) -> None:
        from jupyter_agent.databases.columns import ExactColumn

        self.session: Session = open_session(query.database, settings.query_timeout)
        self._query, self._settings = query, settings
        self._names: list[str] = []
        self._database_warnings: list[Quoting] = []
        self.columns: list[ExactColumn] = []
        self.rows = 0

    def read(self, limit: int | None = None) -> Iterator[pa.Table]:
        """Run the query and yield its rows in parts, whose types are not yet final."""
        import pyarrow as pa

        from jupyter_agent.databases.columns import ExactColumn
        from jupyter_agent.tables.header import unique_names

        cursor = self.session.execute(self._query.statement)
        if not cursor.names:
            raise UserError("The query selects no column.")
        self._names = unique_names(cursor.names)
        self.columns = [ExactColumn(kind) for kind in cursor.types]
        count, total_bytes = limit or _FIRST_PART_ROWS, 0
        while values := cursor.fetch(count):
            if self.session.stopping.is_set():
                raise InterruptedError
            arrays = [column.add(each) for column, each in zip(self.columns, values, strict=True)]
            part = pa.Table.from_arrays(arrays, self._names)
            self.rows, total_bytes = self.rows + len(part), total_bytes + part.nbytes
            self._check_limits(total_bytes, counts_rows=limit is None)
            yield part
            if limit and self.rows >= limit:
                return
            # A value takes about 50 bytes more as a Python object than it does in Arrow.
            row_bytes = part.nbytes // len(part) + 50 * len(arrays)
            count = max(min(_PART_BYTES // row_bytes, _MAX_PART_ROWS), 1)
        self._database_warnings = self.session.warnings()

    def _check_limits(self, total_bytes: int, counts_rows: bool) -> None:
        max_rows, max_bytes = self._settings.max_query_rows, self._settings.max_query_size
        if counts_rows and self.rows > max_rows:
            problem = f"The query gives more than {max_rows:,} rows, so none were kept."
            raise UserError(problem, hint=_LIMIT_HINT.format("max_query_rows"))
        if total_bytes > max_bytes:
            problem = f"The query gives more than {size(max_bytes)}, so none of it was kept."
            raise UserError(problem, hint=_LIMIT_HINT.format("max_query_size"))

    def converted(self, parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield the parts in their final types. An empty result yields one part with no rows."""
        import pyarrow as pa

        if not self.rows:
            yield pa.Table.from_arrays([pa.nulls(0, c.type) for c in self.columns], self._names)
        for part in parts:
            pairs = zip(self.columns, part.columns, strict=True)
            arrays = [column.convert(each.combine_chunks()) for column, each in pairs]
            yield pa.Table.from_arrays(arrays, self._names)

    def warnings(self) -> list[Quoting]:
        found = [
            f"The column `{name}` has values that fit no one type, so it is text. To convert it, "
            "cast or filter it in the SQL."
            for name, column in zip(self._names, self.columns, strict=True)
            if column.fell_back_to_text
        ]
        if not self.rows:
            found.append("The query gave no rows.")
        return [*map(Quoting.of, found + self.session.cautions), *self._database_warnings]
