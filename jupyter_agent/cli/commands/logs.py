import sys

import click

from jupyter_agent.cli.common import open_project
from jupyter_agent.cli.following import LogFollower
from jupyter_agent.errors import UserError
from jupyter_agent.project.nodes import nodes
from jupyter_agent.runs.reading import get_run, latest_run
from jupyter_agent.runs.records import RUN_ID
from jupyter_agent.runs.supervision import hand_over
from jupyter_agent.runs.waiting import follow


@click.command()
@click.argument("reference", metavar="NODE_OR_RUN")
@click.option("--follow/--no-follow", "-f", "following", default=True, help="Wait for a live run.")
@click.option(
    "--tail", type=click.IntRange(1), metavar="BYTES", help="Start this far from the end."
)
def logs(reference: str, following: bool, tail: int | None) -> None:
    """Print the log of a run, or of a node's latest run, and follow it to its end.

    Ctrl-C leaves the run going. The exit code is 1 if the run failed or was stopped.
    """
    project = open_project()
    if RUN_ID.fullmatch(reference):
        run = get_run(project, reference)
    else:
        node_id = reference.removeprefix("@analysis_node:")
        nodes(project).require(node_id)
        if not (latest := latest_run(project, node_id)):
            raise UserError(f"`{node_id}` has not run yet.")
        run = latest
    follower = LogFollower(project, -tail if tail else 0)
    try:
        for run in follow(project, run) if following else [run]:  # noqa: B020
            follower.show(run)
    finally:
        if following and not run.ended:
            hand_over(project)
    click.echo(f"{run.node_id}: {run.status}. {run.error} {run.hint}".strip(), err=True)
    sys.exit(1 if run.status in ("failed", "cancelled") else 0)
