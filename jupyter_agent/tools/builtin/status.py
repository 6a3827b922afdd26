"""The project's status."""

from jupyter_agent.guard.plan import Plan
from jupyter_agent.reports.overview import LISTS, overview
from jupyter_agent.tools.arguments import Page, paged
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin, internal
from jupyter_agent.tools.dispatcher import call_tool


@builtin(
    "read",
    replay="list",
    label="Check what is stale",
    evidence=("total", "runs", "nodes", *LISTS),
    subagents=("explore", "review"),
    structural=("runtimes", "runs", "nodes", *LISTS),
)
def project_status(ctx: Context, page: Page = 1) -> Result:
    """Get the runtimes' health, runs counted by status, and the nodes and reports that are stale,
    with why. Check it before you rely on earlier results.
    """
    result = overview(ctx.project)
    # `stale` comes last, so that `total` is its own; `next_page` is there if any list goes on.
    for key in reversed(LISTS):
        result |= paged(key, result[key], page, dict)
    return result


@internal("read")
def every_page(ctx: Context) -> Action:
    return Action(Plan(frozenset(), "Get the status"), lambda: overview(ctx.project))


def whole_status(ctx: Context) -> Result:
    """Return the status without paging, for showing to a person."""
    return call_tool(ctx, every_page.standing_in_for(project_status)).checked()
