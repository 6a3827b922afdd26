"""What a call's queries add to its plan, and running those that are inputs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jupyter_agent.databases.connections import Database
from jupyter_agent.databases.queries import Query, is_query
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.runs.hashes import Hashes, digest
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.space import needing_room
from jupyter_agent.runs.table_inputs import TableStore
from jupyter_agent.tools.calls import Progress
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import as_text, listed

_QUERY_PREFIX = (
    "query:"  # This prefix tells a query from a file's path among the keys of `Plan.code`.
)


def with_queries(plan: Plan, queries: Mapping[str, Query]) -> Plan:
    """Add queries to a call's plan. `queries` is keyed by the name of each one's input.

    The SQL and the database's name count as code. The values do not, as they may change.
    """
    if not queries:
        return plan
    code, previews = dict(plan.code), []
    for name, query in queries.items():
        code[_QUERY_PREFIX + name] = digest([query.database.name, query.sql]).encode()
        title = f"Query on {query.database.name}{f' for {name}' if name else ''}"
        previews.append(Preview(title, query.sql, "sql"))
        if values := [f":{key} = {_shown(value)}" for key, value in query.params.items()]:
            previews.append(Preview("Its values", "\n".join(values)))
    databases = {each.database.name: each.database for each in queries.values()}.values()
    unsafe = [each.name for each in databases if not (each.held_to_reading or each.read_only_login)]
    asks = unsafe and (
        f"{unsafe[0]} cannot be held to reading, and its connection does not set `read_only_login`"
    )
    return dataclasses.replace(
        plan,
        operations=plan.operations
        | ({"query"} if any(not d.file_id for d in databases) else set()),
        previews=(*previews, *plan.previews),
        code=code,
        isolation=" ".join(filter(None, [plan.isolation, *map(_isolation_note, databases)])),
        always_asks=plan.always_asks or asks or "",
    )


def with_inputs(plan: Plan, inputs: Mapping[str, QueryInput]) -> Plan:
    return with_queries(plan, {name: e.pending for name, e in inputs.items() if e.pending})


def without_sql(request: Mapping[str, Any], inputs: Mapping[str, QueryInput]) -> dict[str, Any]:
    """Return a request without the SQL of these inputs, which the card shows separately."""

    def brief(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(brief, value))
        return {k: v for k, v in value.items() if k != "sql"} if is_query(value) else value

    return {name: brief(value) if name in inputs else value for name, value in request.items()}


def queries_of(plan: Plan) -> dict[str, str]:
    """Return the digests of a plan's queries, by their keys in its code."""
    return {
        name: each.decode() for name, each in plan.code.items() if name.startswith(_QUERY_PREFIX)
    }


def as_code(queries: Mapping[str, str]) -> dict[str, bytes]:
    return {name: each.encode() for name, each in queries.items()}


def fetch(ctx: Context, inputs: Mapping[str, QueryInput], node_id: str = "") -> None:
    """Run each query. The call's plan must include them, and must have been allowed."""
    project = ctx.project
    store = TableStore(project, Hashes(project))
    for name, given in inputs.items():
        ctx.report(Progress("preparing", f"Querying {given.shown['database']}", "", node_id))
        try:
            with needing_room(project):
                store.fetch(given, project.settings)
        except UserError as error:
            raise UserError(Quoting.join(f"Input `{name}`:", error)) from error


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"({listed(map(_shown, value), 20)})"
    return repr(value) if isinstance(value, str) else str(as_text(value)).strip('"')


def _isolation_note(database: Database) -> str:
    place = database.name if database.file_id else f"{database.name} ({database.place})"
    if database.held_to_reading:
        return f"The query goes to {place}, in a session that cannot write."
    if database.read_only_login:
        return f"The query goes to {place}, whose login your settings say cannot write."
    return f"The query goes to {place}, which is NOT held to reading: check that it only reads."
