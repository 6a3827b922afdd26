"""Listing the nodes, datasets, workflows and reports of a project."""

from typing import Any, Literal

from pydantic import ConfigDict

from jupyter_agent.errors import UserError
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.storage import Stored
from jupyter_agent.runs.reading import latest_run
from jupyter_agent.tools.arguments import Page, found, paged
from jupyter_agent.tools.calls import Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin


class _Heading(Stored):
    """What a list shows of any kind's manifest."""

    model_config = ConfigDict(extra="ignore")

    name: str = ""
    title: str = ""
    description: str = ""
    type: str = ""
    script_id: str = ""


@builtin("read", replay="list", evidence=("total", "items"), subagents=("explore", "review"))
def list_resources(
    ctx: Context, kind: Literal["analysis_node", "dataset", "workflow", "report"], page: Page = 1
) -> Done:
    """List the project's nodes, datasets, workflows or reports, to find one to get or reuse."""
    catalog = Catalog(ctx.project, kind.removeprefix("analysis_"), _Heading)

    def describe(item_id: str) -> Result:
        item: dict[str, Any] = {"id": item_id, f"{kind}_id": item_id}
        try:
            heading = catalog.get(item_id)
            item |= {
                "name": heading.name or heading.title,
                "description": heading.description,
                "script_id": heading.script_id,
            }
            if kind == "analysis_node":
                run = latest_run(ctx.project, item_id)
                item |= {"node_type": heading.type, "status": run.status if run else "not_run"}
        except UserError as error:  # one broken manifest must not hide the others
            item["error"] = str(error)
        return {key: value for key, value in item.items() if value}

    return found({"kind": kind} | paged("items", catalog.ids(), page, describe))
