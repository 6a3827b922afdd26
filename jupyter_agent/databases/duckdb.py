"""A DuckDB file. `read_only` alone lets COPY TO write, so all access to other files is off."""

import re
from collections import defaultdict
from typing import Any

import pyarrow as pa

from jupyter_agent.databases.columns import DECIMAL
from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.session import (
    Column,
    Cursor,
    ForeignKey,
    Session,
    Structure,
    Table,
    missing_driver,
)
from jupyter_agent.databases.statements import Statement

_LOCKED_CONFIG = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "lock_configuration": True,
}
# These types are fetched as text, which is exact. DuckDB's Arrow form of them either loses
# something or cannot be stored in Parquet.
_AS_TEXT = {
    "HUGEINT": DECIMAL,
    "UHUGEINT": DECIMAL,
    "BIGNUM": DECIMAL,
    "VARINT": DECIMAL,
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP_S": pa.timestamp("us"),
    "TIMESTAMP_MS": pa.timestamp("us"),
    "TIMESTAMP_NS": pa.timestamp("ns"),
    "TIME": pa.time64("us"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    "INTERVAL": pa.duration("us"),
    "TIME WITH TIME ZONE": pa.large_string(),
    "BIT": pa.large_string(),
    "ENUM": pa.large_string(),
    "UNION": pa.large_string(),
    "VARCHAR": pa.large_string(),
}
# Sums of 32-bit floats drift. Widening one by way of its text keeps 0.1 as 0.1.
_CASTS = {**dict.fromkeys(_AS_TEXT, "::VARCHAR"), "FLOAT": "::VARCHAR::DOUBLE"}
_BATCH_ROWS = 8192
_IN_THIS_DATABASE = "database_name = current_database()"


class DuckdbSession(Session):
    def __init__(self, database: Database, seconds: float) -> None:
        super().__init__(database, seconds)
        try:
            import duckdb
        except ImportError:
            raise missing_driver(database, "duckdb") from None
        self._driver, self.version = duckdb, duckdb.__version__
        self._connection: Any = None
        self._planned = False
        # An error among the rows reaches us through Arrow.
        self.errors = (duckdb.Error, pa.ArrowException)

    def open(self) -> None:
        path = str(self.database.path)
        self._connection = self._driver.connect(path, read_only=True, config=dict(_LOCKED_CONFIG))

    def execute(self, statement: Statement) -> Cursor:
        # Only a query can be parsed as a subquery. The line break ends a trailing comment.
        query, values = f"({statement.with_markers('${}')}\n)", statement.values
        described = self._rows(f"DESCRIBE SELECT * FROM {query}", *values)
        self._planned = True
        kinds = [_base_type(row[1]) for row in described]
        chosen = ", ".join(f"#{n}{_CASTS.get(kind, '')}" for n, kind in enumerate(kinds, 1))
        reader = self._reader(f"SELECT {chosen} FROM {query}", values or None)

        def fetch(_: int) -> list[pa.Array]:
            try:
                return list(reader.read_next_batch().columns)
            except StopIteration:
                return []
            except OSError as error:
                raise self._driver.Error(str(error)) from None

        types = [_AS_TEXT.get(k, own) for k, own in zip(kinds, reader.schema.types, strict=True)]
        return Cursor([row[0] for row in described], types, fetch)

    def _reader(self, sql: str, values: Any) -> pa.RecordBatchReader:
        # In DuckDB 1, a relation with parameters loads all its rows.
        if self.version.startswith("1."):
            return self._connection.execute(sql, values).fetch_record_batch(_BATCH_ROWS)
        return self._connection.sql(sql, params=values).to_arrow_reader(_BATCH_ROWS)

    def tables(self) -> list[Table]:
        columns = defaultdict(list)
        every = f"SELECT table_oid, column_name FROM duckdb_columns() WHERE {_IN_THIS_DATABASE}"
        for table, name in self._rows(f"{every} ORDER BY column_index"):
            columns[table].append(name)
        listing = f"""
            SELECT table_oid, schema_name, table_name, 'table', estimated_size, comment
            FROM duckdb_tables() WHERE {_IN_THIS_DATABASE}
            UNION ALL SELECT view_oid, schema_name, view_name, 'view', NULL, comment
            FROM duckdb_views() WHERE {_IN_THIS_DATABASE} AND NOT internal"""
        return [
            Table("" if schema == "main" else schema, name, kind, rows, note or "", columns[table])
            for table, schema, name, kind, rows, note in self._rows(listing)
        ]

    def structure(self, table: Table) -> Structure:
        where = f"WHERE {_IN_THIS_DATABASE} AND schema_name = ? AND table_name = ?"
        named = (table.schema or "main", table.name)
        columns = self._rows(
            "SELECT column_name, data_type, is_nullable, coalesce(comment, '') "
            f"FROM duckdb_columns() {where} ORDER BY column_index",
            *named,
        )
        keys = self._rows(
            "SELECT constraint_type, constraint_column_names, referenced_table, "
            f"referenced_column_names FROM duckdb_constraints() {where}",
            *named,
        )
        return Structure(
            [Column(*row) for row in columns],
            next((row[1] for row in keys if row[0] == "PRIMARY KEY"), []),
            [row[1] for row in keys if row[0] == "UNIQUE"],
            [ForeignKey(*row[1:]) for row in keys if row[0] == "FOREIGN KEY"],
        )

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        return list(self._connection.execute(sql, values or None).fetchall())

    def quotes_no_data(self, error: Exception) -> bool:
        about_names = ("ParserException", "CatalogException", "BinderException")
        return not self._planned and type(error).__name__ in about_names

    def error_message(self, error: Exception) -> str:
        if "different configuration" in str(error):
            return "the notebook has this file open, so close that connection first"
        return super().error_message(error)

    def cancel(self) -> None:
        if self._connection:
            self._connection.interrupt()

    def close(self) -> None:
        if self._connection:
            self._connection.close()


def _base_type(declared: str) -> str:
    """Return a type's name without its parameters.

    A list, struct or map counts as text if it contains a type that Parquet lacks.
    """
    if declared.endswith("]") or declared.startswith(("STRUCT", "MAP")):
        lacking = r"\b(INTERVAL|UNION|BIT|BIGNUM|VARINT|TIME WITH TIME ZONE)\b"
        return "VARCHAR" if re.search(lacking, declared) else ""
    return declared.partition("(")[0]
