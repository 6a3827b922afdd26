import dataclasses
import os
import sys

import click

from jupyter_agent.cli.common import echo_json, open_context
from jupyter_agent.cli.following import LogPrinter, echo_ending
from jupyter_agent.tools.actions.typed import run_reference


@click.command()
@click.argument("reference", metavar="REF")
@click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--background", is_flag=True, help="Return at once; the run goes on.")
@click.option("--force", is_flag=True, help="Run even if the cache has the result.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and no log.")
def run(
    reference: str, assignments: tuple[str, ...], background: bool, force: bool, as_json: bool
) -> None:
    """Run a script, node or workflow, with no model.

    REF is an id, or @script:ID, @analysis_node:ID or @workflow:ID. Files are named from the
    project's root. Ctrl-C stops the run. The exit code is 1 unless the run succeeds.
    """
    # Otherwise pydantic searches every installed package's entry points for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    wait = "no" if background else "end"
    ctx = open_context(confirmed=True, wait=wait, force=force)
    printer = LogPrinter(ctx.project, quiet=as_json or background)
    outcome = run_reference(dataclasses.replace(ctx, observer=printer), reference, assignments)
    if as_json:
        echo_json(outcome.result)
    else:
        result = outcome.checked()
        printer.catch_up(outcome.effects.run_id)
        echo_ending(result)
    sys.exit(0 if outcome.ok else 1)
