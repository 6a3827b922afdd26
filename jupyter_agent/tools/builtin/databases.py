"""Describing a database, and trying a query."""

import dataclasses
import re
from typing import Annotated, Any

from pydantic import Field

from jupyter_agent.databases.catalog import full_name, read_catalog
from jupyter_agent.databases.connections import find_database
from jupyter_agent.databases.listing import known_databases
from jupyter_agent.databases.queries import first_rows, make_query
from jupyter_agent.databases.session import Column, Structure, Table
from jupyter_agent.errors import Quoting
from jupyter_agent.guard.plan import Plan
from jupyter_agent.tools.actions.queries import with_queries
from jupyter_agent.tools.arguments import Page, paged
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin
from jupyter_agent.tools.effects import Effects
from jupyter_agent.wording import counted, listed, shortened

MOST_ROWS = 1000
# These pages are small enough to fit in a result together with their comments.
TABLES_IN_A_PAGE, COLUMNS_IN_A_PAGE = 40, 100
_NAMED_COLUMNS, _LONGEST_COMMENT = 12, 160


def _has_database(ctx: Context) -> bool:
    return bool(known_databases(ctx.project, ctx.notebook.variables if ctx.notebook else {}))


@builtin(
    "read",
    replay="list",
    label="Look at {database}",
    offered=_has_database,
    evidence=("total", "tables", "estimated_rows"),
    subagents=("explore", "review"),
    structural=(
        *("database", "dialect", "version", "tables", "table", "comment", "estimated_rows"),
        *("columns", "primary_key", "unique", "foreign_keys"),
    ),
    core=("database", "table", "page"),
)
def describe_database(ctx: Context, database: str, table: str = "", page: Page = 1) -> Done:
    """List a database's tables and views, search among them, or get one table's columns, types,
    keys and comments. It also gives the SQL dialect. Row counts are estimates.

    Args:
        database: `@db:NAME`, a SQLite or DuckDB `@file:PATH`, or an engine's `@var:NAME`.
        table: A table's name, or words to find in names, comments and columns.
    """
    found = find_database(ctx.project, database, ctx.variable)
    catalog = read_catalog(found, ctx.project.settings.query_timeout, table)
    result: Result = {"database": found.name, "dialect": found.dialect, "version": catalog.version}
    result |= {"description": found.description} if found.description else {}
    if catalog.structure:
        result |= _in_full(catalog.tables[0], catalog.structure, page)
        return Done(result, Effects(notes=[result["table"], counted(result["total"], "column")]))
    result |= paged("tables", catalog.tables, page, _in_brief, TABLES_IN_A_PAGE)
    return Done(result, Effects(notes=[counted(result["total"], "table")]))


@builtin(
    "read",
    may_need=("query",),
    replay="call",
    view="rows",
    drafting="Writing a query…",
    offered=_has_database,
    evidence=("rows", "row_count"),
    structural=("database", "more_rows"),
    core=("database", "sql", "params"),
)
def query_database(
    ctx: Context,
    database: str,
    sql: str,
    params: dict[str, Any] | None = None,
    rows: Annotated[int, Field(ge=1, le=MOST_ROWS)] = 20,
) -> Action:
    """Run one read-only SELECT and see its first rows, to check labels, keys and counts. To
    analyse rows, give a script's `table` input the same `{"database", "sql", "params"}` instead.
    On a file of the project it only needs `read`.

    Args:
        database: As for describe_database.
        sql: With `:name` for each value, never the value itself. `IN :name` takes a list.
        params: The value of each `:name`, or its `"@var:NAME"`.
    """
    query = make_query(
        ctx.project, {"database": database, "sql": sql, "params": params}, ctx.variable
    )

    def perform() -> Done:
        from jupyter_agent.tables.export import json_rows, type_name

        table, warnings = first_rows(query, ctx.project.settings, rows + 1)
        more = len(table) > rows
        result = {
            "database": query.database.name,
            "columns": table.column_names,
            "types": [type_name(kind) for kind in table.schema.types],
            "row_count": None if more else len(table),
            "more_rows": more,
            "warnings": warnings,
            "rows": json_rows(table.slice(0, rows)),
        }
        note = f"more than {counted(rows, 'row')}" if more else counted(len(table), "row")
        return Done(result, Effects(notes=[note], warnings=[each.text for each in warnings]))

    plan = Plan(frozenset({"read"}), f"Query {query.database.name}")
    return Action(with_queries(plan, {"": query}), perform)


def _in_brief(table: Table) -> Result:
    brief = {
        "name": full_name(table),
        "kind": table.kind,
        "estimated_rows": table.rows,
        "comment": shortened(table.comment, _LONGEST_COMMENT),
        "columns": listed(table.columns, _NAMED_COLUMNS),
    }
    return {key: value for key, value in brief.items() if value not in (None, "")}


def _in_full(table: Table, structure: Structure, page: int) -> Result:
    return {
        "table": full_name(table),
        "kind": table.kind,
        "estimated_rows": table.rows,
        "comment": table.comment,
        "primary_key": structure.primary_key,
        "unique": structure.unique,
        "foreign_keys": [dataclasses.asdict(each) for each in structure.foreign_keys],
    } | paged("columns", structure.columns, page, _column, COLUMNS_IN_A_PAGE)


def _column(column: Column) -> Result:
    # An ENUM's type lists its labels, which are data.
    kind = Quoting(column.type, re.sub(r"(?s)\('.*", "", column.type) or "unknown")
    comment = {"comment": column.comment} if column.comment else {}
    return {"name": column.name, "type": kind, "nullable": column.nullable} | comment
