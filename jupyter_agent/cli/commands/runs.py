import time

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_project
from jupyter_agent.runs.reading import list_runs, summary
from jupyter_agent.runs.records import Run


@click.command()
@click.argument("node", default="")
@click.option("--active", is_flag=True, help="Only runs that are queued or running.")
@click.option("-n", "--limit", default=20, show_default=True, help="The most to list; 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def runs(node: str, active: bool, limit: int, as_json: bool) -> None:
    """List the runs of the project or of one node, newest first."""
    node_id = node.removeprefix("@analysis_node:")
    found = list_runs(open_project(), node_id, limit if limit > 0 else None, active)
    if as_json:
        echo_json([summary(run) for run in found])
    elif found:
        echo_table(("RUN", "NODE", "STATUS", "SUBMITTED", "TOOK", "WHY"), list(map(_row, found)))
    else:
        click.echo("No run is queued or running." if active else "There are no runs yet.")


def _row(run: Run) -> tuple[str, ...]:
    submitted = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.submitted))
    took = f"{run.seconds():.1f} s" if run.started else ""
    cause = f"exit code {run.exit_code}" if run.cause == "exit code" else run.cause
    why = cause if run.status == "failed" else run.held or run.cache_reason
    return run.id, run.node_id, run.status, submitted, took, why
