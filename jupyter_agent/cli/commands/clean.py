import click

from jupyter_agent.cli.common import open_context
from jupyter_agent.errors import UserError
from jupyter_agent.project.nodes import nodes
from jupyter_agent.runs.retention import removable
from jupyter_agent.runs.space import make_room
from jupyter_agent.runs.unused import find_unused
from jupyter_agent.tools.actions import cleaning
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.wording import counted, size, visible


@click.command()
@click.argument("references", metavar="[NODE]...", nargs=-1)
@click.option("--cached", is_flag=True, help="Also empty the nodes' cached/ folders.")
@click.option("--unused", is_flag=True, help="Remove unused quick questions, in place of runs.")
@click.option("--yes", is_flag=True, help="With --unused, do not ask first.")
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
def clean(
    references: tuple[str, ...], cached: bool, unused: bool, yes: bool, dry_run: bool
) -> None:
    """Free the space of earlier runs.

    Each node keeps its latest run, its last good one, those in progress, and any that another
    result uses. --unused lists the scripts and nodes of quick questions that nothing uses, and
    removes them if you agree.
    """
    ctx = open_context(confirmed=True)
    node_ids = [each.removeprefix("@analysis_node:") for each in references]
    if unused:
        _clean_unused(ctx, node_ids, yes=yes, dry_run=dry_run)
        return
    if dry_run:
        found = removable(ctx.project, node_ids or nodes(ctx.project).ids(), cached=cached)
        for each in found:
            click.echo(each.folders[0])
        runs, freed = sum(bool(each.run_id) for each in found), sum(each.size for each in found)
    else:
        make_room(ctx.project)  # The audit entry is written first, and needs disk space.
        result = call_tool(ctx, cleaning.clean, {"node_ids": node_ids, "cached": cached}).checked()
        runs, freed = result["runs"], result["size"]
    click.echo(f"{'Would remove' if dry_run else 'Removed'} {counted(runs, 'run')}, {size(freed)}.")


def _clean_unused(ctx: Context, node_ids: list[str], *, yes: bool, dry_run: bool) -> None:
    if not (found := find_unused(ctx.project, node_ids)):
        click.echo("No quick question is unused.")
        return
    for each in found:
        click.echo(visible(f"{each} ({size(each.size)})"))
    what = f"{counted(len(found), 'quick question')}, {size(sum(each.size for each in found))}"
    if dry_run:
        click.echo(f"Would remove {what}.")
        return
    if not yes and ctx.person is None:
        raise UserError("Nothing was removed.", hint="To remove these, add --yes.")
    if not yes:
        click.confirm(f"Remove {what}?", abort=True)
    make_room(ctx.project)
    listed = {"node_ids": [each.node_id for each in found]}
    result = call_tool(ctx, cleaning.clean_unused, listed).checked()
    click.echo(f"Removed {counted(result['nodes'], 'quick question')}, {size(result['size'])}.")
