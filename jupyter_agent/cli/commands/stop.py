import click

from jupyter_agent.cli.common import open_context
from jupyter_agent.runs.records import RUN_ID
from jupyter_agent.runs.space import make_room
from jupyter_agent.tools.actions.typed import stop_run
from jupyter_agent.tools.builtin.nodes import stop_analysis_node
from jupyter_agent.tools.dispatcher import call_tool


@click.command()
@click.argument("references", metavar="NODE_OR_RUN...", nargs=-1, required=True)
def stop(references: tuple[str, ...]) -> None:
    """Stop runs and all their processes. A node stands for all that it has in progress."""
    ctx = open_context(confirmed=True)
    make_room(ctx.project)  # The audit entry is written first, and needs disk space.
    for reference in references:
        if RUN_ID.fullmatch(reference):
            outcome = stop_run(ctx, reference)
        else:
            outcome = call_tool(ctx, stop_analysis_node, {"analysis_node_id": reference})
        click.echo(outcome.checked()["message"])
