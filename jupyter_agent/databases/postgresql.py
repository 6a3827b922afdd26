"""PostgreSQL: a cursor in a read-only transaction. A cursor can be declared only for a query."""

import math
import re
from typing import Any

import pyarrow as pa

from jupyter_agent.databases.columns import DECIMAL
from jupyter_agent.databases.engines import ServerSession
from jupyter_agent.databases.session import Cursor, Table, by_column
from jupyter_agent.databases.statements import Statement

# Drivers convert these built-in types exactly. The keys are their OIDs.
_CONVERTED = {
    16: pa.bool_(),
    17: pa.large_binary(),
    **dict.fromkeys((20, 21, 23), pa.int64()),
    **dict.fromkeys((700, 701), pa.float64()),
}
# These types are fetched as text, because drivers turn a month into 30 days, a number in JSON into
# a float, and `infinity` into the year 9999. Arrow also parses text much faster than Python does.
_AS_TEXT = {
    1700: DECIMAL,
    1082: pa.date32(),
    1083: pa.time64("us"),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    1186: pa.duration("us"),
    **dict.fromkeys((114, 3802, 2950, 1266), pa.large_string()),  # json, jsonb, uuid and timetz
}
# These errors quote no data: bad syntax, an unknown or ambiguous name, bad grouping, a missing
# privilege, and a write.
_ERRORS_WITHOUT_DATA = (
    "42601",
    "42703",
    "42P01",
    "42702",
    "42883",
    "42803",
    "42501",
    "25006",
    "0A000",
)
# The server cannot tell the type of a value, or finds two.
_UNTYPED_VALUE = ("42P18", "42P08")
_START_OF_CONDITION = re.compile(r"(?i)(?:[(,]|\b(?:select|where|and|or|not|when|on|having))\s*\Z")
_NULL_TEST = re.compile(r"(?i)\s*is\s+(?:not\s+)?null\b")
_RELATIONS = """
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace {}
    WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT c.relispartition
      AND n.nspname !~ '^pg_' AND n.nspname != 'information_schema'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')"""
_SCHEMA_AND_NAME = "CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE n.nspname END, c.relname"


class PostgresqlSession(ServerSession):
    cancel_sql = "SELECT pg_cancel_backend({})"
    _planned = False

    def open(self) -> None:
        super().open()
        connection = self.connection.connection.driver_connection
        if self.engine.dialect.driver == "psycopg":
            connection.prepare_threshold = (
                None  # Behind a pooler, a prepared FETCH would outlive us.
            )
        if connection.autocommit:
            self.connection.execution_options(isolation_level="READ COMMITTED")
        for setting in (
            "TRANSACTION READ ONLY",
            # The server keeps the limit too, in case this process is killed.
            f"LOCAL statement_timeout = {min(math.ceil(self.seconds) * 1000 + 1000, 2**31 - 1)}",
            "LOCAL cursor_tuple_fraction = 1",  # Plan for all the rows, not for the first.
            "LOCAL standard_conforming_strings = on",
            "LOCAL DateStyle = ISO",
            "LOCAL IntervalStyle = postgres",
            "LOCAL extra_float_digits = 3",
        ):
            self.connection.exec_driver_sql(f"SET {setting}")
        [(self.session_id,)] = self.rows("SELECT pg_backend_pid()")

    def execute(self, statement: Statement) -> Cursor:
        dialect = self.engine.dialect
        cursor = self.cursor = self.connection.connection.cursor()
        if dialect.driver == "psycopg":
            statement = _typed_as_literals(statement)
        sql, *values = statement.for_driver(dialect.paramstyle)
        # With a binary result, psycopg uses the extended protocol, which allows only one statement.
        options = {"binary": True} if dialect.driver == "psycopg" else {}
        cursor.execute(f"DECLARE query NO SCROLL CURSOR FOR {sql}", *values, **options)
        self._planned = True
        _leave_as_text(cursor, dialect.driver)
        cursor.execute("FETCH 0 FROM query")

        def fetch(count: int) -> list[list[Any]]:
            cursor.execute(f"FETCH {count} FROM query")
            return by_column(cursor.fetchall())

        columns = cursor.description or ()
        types = [(_CONVERTED | _AS_TEXT).get(each[1]) for each in columns]
        return Cursor([each[0] for each in columns], types, fetch)

    def tables(self) -> list[Table]:
        tables = f"""
            SELECT {_SCHEMA_AND_NAME},
              CASE WHEN c.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END,
              CASE WHEN c.reltuples > 0 THEN c.reltuples::bigint END,
              obj_description(c.oid, 'pg_class') {_RELATIONS.format("")}"""
        join = "JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
        columns = (
            f"SELECT {_SCHEMA_AND_NAME}, a.attname {_RELATIONS.format(join)} ORDER BY a.attnum"
        )
        return self.tables_from_queries(tables, columns)

    def quotes_no_data(self, error: Exception) -> bool:
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return not self._planned and code in (*_ERRORS_WITHOUT_DATA, *_UNTYPED_VALUE)

    def error_message(self, error: Exception) -> str:
        """The message and its hint, without the lines that repeat the SQL."""
        report = getattr(getattr(error, "orig", error), "diag", None)
        if report and report.message_primary:
            hint = report.message_hint
            if report.sqlstate in _UNTYPED_VALUE:
                hint = "Give the value a type in the SQL, as in `cast(:name as text)`"
            error = Exception(". ".join(filter(None, [report.message_primary, hint])))
        return super().error_message(error)


def _typed_as_literals(statement: Statement) -> Statement:
    """Make values that the server binds behave as they would if they were written in the SQL.

    The server finds no type for a null, or for text that is only tested for null. Those become
    the constants NULL and '', so still no value is pasted in.
    """
    pieces, numbers = [statement.pieces[0]], []
    for number, after in zip(statement.numbers, statement.pieces[1:], strict=True):
        if statement.values[number - 1] is None:
            pieces[-1] += f"NULL{after}"
        elif _NULL_TEST.match(after) and _START_OF_CONDITION.search(pieces[-1]):
            pieces[-1] += f"''{after}"
        else:
            pieces.append(after)
            numbers.append(number)
    return Statement(tuple(pieces), tuple(numbers), tuple(map(_as_integer, statement.values)))


def _as_integer(value: Any) -> Any:
    """Bind a small number as an integer. psycopg would choose smallint, which soon overflows."""
    from psycopg.types.numeric import Int4

    items = value if isinstance(value, list) else [value]
    if not all(each is None or (type(each) is int and abs(each) < 2**31) for each in items):
        return value
    items = [each if each is None else Int4(each) for each in items]
    return items if isinstance(value, list) else items[0]


def _leave_as_text(cursor: Any, driver: str) -> None:
    if driver == "psycopg":
        text = cursor.adapters.get_loader(25, 0)
        for oid in _AS_TEXT:
            cursor.adapters.register_loader(oid, text)
    elif driver == "psycopg2":
        from psycopg2 import extensions

        text = extensions.new_type(tuple(_AS_TEXT), "TEXT", lambda value, _: value)
        extensions.register_type(text, cursor)
