"""MySQL and MariaDB: a read-only session, whose rows are read as they arrive."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from jupyter_agent.databases.columns import DECIMAL
from jupyter_agent.databases.engines import ServerSession
from jupyter_agent.databases.session import Cursor, Table, by_column
from jupyter_agent.databases.statements import Statement
from jupyter_agent.errors import Quoting, UserError

# The keys are the type codes of MySQL's protocol.
_FLOAT, _BIT = 4, 16
_TYPES = {
    **dict.fromkeys((1, 2, 3, 8, 9, 13), pa.int64()),
    **dict.fromkeys((_FLOAT, 5), pa.float64()),
    **dict.fromkeys((0, 246), DECIMAL),
    **dict.fromkeys((7, 12), pa.timestamp("us")),
    10: pa.date32(),
    11: pa.duration("us"),
}
# MariaDB sends a stored BIT as bytes and a computed one as digits. With more than one bit, the two
# cannot always be told apart.
_BITS = {b"\0": 0, b"\1": 1, b"0": 0, b"1": 1}
# These errors quote no data: an unknown or ambiguous name, bad grouping, a missing privilege, and a
# write. A syntax error is left out, because it quotes the SQL after the driver has put the values
# in.
_ERRORS_WITHOUT_DATA = (1054, 1146, 1305, 1052, 1055, 1111, 1142, 1143, 1792)
_SYNTAX_ERROR = 1064
_SCHEMA_AND_NAME = "IF(table_schema = DATABASE(), '', table_schema), table_name"
_NOT_SYSTEM_SCHEMA = (
    "table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')"
)


class MysqlSession(ServerSession):
    cancel_sql = "KILL QUERY {}"
    _has_values = False

    def open(self) -> None:
        super().open()
        # The server keeps the limit too, in case this process is killed.
        seconds = min(math.ceil(self.seconds) + 1, 10**6)
        is_mariadb = getattr(self.engine.dialect, "is_mariadb", False)
        limit = f"statement_time = {seconds}" if is_mariadb else f"execution_time = {seconds}000"
        for sql in (
            f"SET SESSION max_{limit}",
            # The whole session is read-only, since DDL would first end the transaction.
            "SET SESSION TRANSACTION READ ONLY",
            "START TRANSACTION READ ONLY",
        ):
            self.connection.exec_driver_sql(sql)
        [(self.session_id,)] = self.rows("SELECT CONNECTION_ID()")

    def execute(self, statement: Statement) -> Cursor:
        dialect, connection = self.engine.dialect, self.connection.connection
        self._has_values = bool(statement.values)
        if any(map(_has_zone, statement.values)):
            # Drivers drop the zone, and only the user knows which one a DATETIME column is in.
            raise UserError(
                f"A value in `params` has a time zone, which {self.database.name} would ignore.",
                hint="Convert it to the column's zone and remove the zone, as with "
                '`.tz_convert("UTC").tz_localize(None)`. A TIMESTAMP is in the session\'s zone.',
            )
        if dialect.driver in ("pymysql", "mysqldb"):
            cursor = self.cursor = connection.cursor(dialect.loaded_dbapi.cursors.SSCursor)
        else:
            cursor = self.cursor = connection.cursor(buffered=False)
        cursor.execute(*statement.for_driver(dialect.paramstyle))
        columns = cursor.description or ()
        self.cautions += filter(None, map(_caution, columns))
        is_bit = [each[1] == _BIT and each[3] == 1 for each in columns]

        def fetch(count: int) -> list[list[Any]]:
            return [
                [_BITS.get(each, each) for each in values] if is_bit[at] else values
                for at, values in enumerate(by_column(cursor.fetchmany(count)))
            ]

        types = [pa.int64() if is_bit[at] else _TYPES.get(c[1]) for at, c in enumerate(columns)]
        return Cursor([each[0] for each in columns], types, fetch)

    def warnings(self) -> list[Quoting]:
        """Return the server's warnings.

        They are the only sign that a GROUP_CONCAT was cut short, or that text was taken for zero.
        """
        first: dict[int, Any] = {}
        for level, code, message in self.rows("SHOW WARNINGS"):
            if level != "Note":
                first.setdefault(code, message)
        return [
            Quoting(f"The database warned: {message}.", f"The database gave its warning {code}.")
            for code, message in first.items()
        ]

    def tables(self) -> list[Table]:
        tables = f"""
            SELECT {_SCHEMA_AND_NAME}, IF(table_type = 'VIEW', 'view', 'table'), table_rows,
              IF(table_type = 'VIEW', '', table_comment)
            FROM information_schema.tables WHERE {_NOT_SYSTEM_SCHEMA}"""
        columns = f"""
            SELECT {_SCHEMA_AND_NAME}, column_name FROM information_schema.columns
            WHERE {_NOT_SYSTEM_SCHEMA} ORDER BY ordinal_position"""
        return self.tables_from_queries(tables, columns)

    def close(self) -> None:
        # PyMySQL would try to read the remaining rows when the cursor is freed, and print an error.
        if self.engine.dialect.driver == "pymysql" and self.cursor and self.cursor._result:
            self.cursor._result.unbuffered_active = False
        super().close()

    def quotes_no_data(self, error: Exception) -> bool:
        code = next(iter(error.args), None)
        return code in _ERRORS_WITHOUT_DATA or (code == _SYNTAX_ERROR and not self._has_values)

    def error_message(self, error: Exception) -> str:
        match getattr(error, "orig", error).args:
            case (int(), str(message)):
                error = Exception(message)
        return super().error_message(error)


def _has_zone(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_zone, value))
    return isinstance(value, datetime.datetime | datetime.time) and value.tzinfo is not None


def _caution(column: Sequence[Any]) -> str:
    name, code, _, length, *_ = column
    if code == _FLOAT:
        return (
            f"The column `{name}` is a FLOAT, which the database rounds to six digits. For all of "
            f"them, select `cast({name} as double)`."
        )
    if code == _BIT and (length or 0) > 1:
        return f"The column `{name}` is bytes. For a number, select `cast({name} as unsigned)`."
    return ""
