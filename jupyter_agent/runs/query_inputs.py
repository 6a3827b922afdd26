"""A table input that is a query. It runs outside the sandbox, and the script gets its rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from jupyter_agent.databases.queries import Query


@dataclass(eq=False)
class QueryInput:
    """All the runs of one call share it, so that they see the same rows."""

    request: Mapping[str, Any]  # as it was given, with its references
    shown: dict[str, Any]  # its `database`, `sql` and the values of its `params`, as JSON
    # This is cleared once the query has run, so that the object can be pickled without a
    # connection.
    pending: Query | None
    key: str = ""  # of its rows in the table store

    @classmethod
    def of(cls, query: Query, request: Mapping[str, Any]) -> Self:
        shown = {"database": query.database.name, "sql": query.sql, "params": query.params}
        return cls(_as_json(request), _as_json(shown), query)


def _as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(value, default=str)))
