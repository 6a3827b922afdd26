import click

from jupyter_agent.cli.common import open_context
from jupyter_agent.project.nodes import nodes
from jupyter_agent.runs.retention import removable
from jupyter_agent.runs.space import make_room
from jupyter_agent.tools.actions import typed
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.wording import counted, size


@click.command()
@click.argument("references", metavar="[NODE]...", nargs=-1)
@click.option("--cached", is_flag=True, help="Also empty the nodes' cached/ folders.")
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
def clean(references: tuple[str, ...], cached: bool, dry_run: bool) -> None:
    """Free the space of earlier runs.

    Each node keeps its latest run, its last good one, those in progress, and any that another
    result uses.
    """
    ctx = open_context(confirmed=True)
    node_ids = [each.removeprefix("@analysis_node:") for each in references]
    if dry_run:
        found = removable(ctx.project, node_ids or nodes(ctx.project).ids(), cached=cached)
        for each in found:
            click.echo(each.folders[0])
        runs, freed = sum(bool(each.run_id) for each in found), sum(each.size for each in found)
    else:
        make_room(ctx.project)  # for the audit entry, which comes first
        result = call_tool(ctx, typed.clean, {"node_ids": node_ids, "cached": cached}).checked()
        runs, freed = result["runs"], result["size"]
    click.echo(f"{'Would remove' if dry_run else 'Removed'} {counted(runs, 'run')}, {size(freed)}.")
