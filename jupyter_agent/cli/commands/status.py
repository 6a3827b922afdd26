import sys

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_context
from jupyter_agent.reports.overview import findings, tally
from jupyter_agent.tools.builtin.status import whole_status


@click.command()
@click.option("--check", is_flag=True, help="Exit with 1 if anything is stale or outdated.")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def status(check: bool, as_json: bool) -> None:
    """Show which results are stale and why, the runs, and the runtimes' health."""
    ctx = open_context()
    found = whole_status(ctx)
    rows = findings(ctx.project, found)
    if as_json:
        echo_json(found)
    else:
        templates = [
            [
                each["container_template_id"] + (" (default)" if each["is_default"] else ""),
                each["runtime"],
                "yes" if each["usable"] else "no",
                each["message"],
            ]
            for each in found["runtimes"]
        ]
        echo_table(["TEMPLATE", "RUNTIME", "USABLE", ""], templates)
        click.echo(f"\nNodes: {tally(found['nodes'])}\nRuns: {tally(found['runs'])}\n")
        if rows:
            echo_table(["WHAT", "ID", "WHY"], rows)
        else:
            click.echo("Nothing is stale.")
    sys.exit(1 if check and rows else 0)
