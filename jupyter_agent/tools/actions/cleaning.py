"""`clean`: freeing earlier runs, and removing what quick questions left behind."""

import itertools
from collections.abc import Sequence

from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.nodes import nodes
from jupyter_agent.runs import retention
from jupyter_agent.runs.unused import find_unused
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.wording import listed


@internal("write")
def clean(ctx: Context, node_ids: Sequence[str], cached: bool) -> Action:
    """Free the earlier runs of these nodes, or of all. The result has `runs` and `size`."""
    project = ctx.project

    def perform() -> Result:
        runs = size = 0
        # Repeat until nothing is left, since removing a run can free the runs that it used.
        for round_number in itertools.count():
            found = retention.removable(project, node_ids or nodes(project).ids(), cached=cached)
            found = [each for each in found if each.run_id or not round_number]
            if not found:
                break
            for each in found:
                each.remove()
                runs, size = runs + bool(each.run_id), size + each.size
        for each in retention.leftovers(project):
            each.remove()
            size += each.size
        return {"runs": runs, "size": size}

    return Action(Plan(frozenset(), "Remove earlier runs"), perform)


@internal("write")
def clean_unused(ctx: Context, node_ids: Sequence[str]) -> Action:
    """Remove those of these nodes that are still unused, with their scripts."""

    def perform() -> Result:
        # Check again, since the person may have taken a long time to confirm the list.
        found = find_unused(ctx.project, node_ids)
        for each in found:
            each.remove(ctx.project)
        return {"nodes": len(found), "size": sum(each.size for each in found)}

    return Action(Plan(frozenset(), f"Remove the unused {listed(node_ids)}"), perform)
