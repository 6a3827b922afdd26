import os
import sys

import click

from jupyter_agent.cli.common import open_context
from jupyter_agent.errors import UserError
from jupyter_agent.runs.templates import choose
from jupyter_agent.runs.terminal.attach import attach
from jupyter_agent.runs.terminal.persistent import Terminal
from jupyter_agent.tools.builtin.terminal import terminal_exec
from jupyter_agent.tools.dispatcher import call_tool


@click.command()
@click.argument("template", default="")
@click.option("--close", is_flag=True, help="End the terminal and all that runs in it.")
@click.option(
    "--project",
    metavar="FOLDER",
    default=".",
    type=click.Path(exists=True, file_okay=False),
    help="The project's folder, if not the current one.",
)
def terminal(template: str, close: bool, project: str) -> None:
    """Share the agent's persistent terminal, opening it if need be.

    Ctrl-] leaves it running; `exit` closes it.
    """
    os.chdir(project)
    ctx = open_context(confirmed=True)
    template = choose(ctx.project, template.removeprefix("@container:")).template_id
    shared = Terminal(ctx.project, template)
    if close:
        was_open = shared.close()
        click.echo(f"The terminal of `{template}` {'is closed' if was_open else 'was not open'}.")
        return
    if not sys.stdin.isatty():
        raise UserError(
            "This command needs a terminal.", hint="From a program, use `call terminal_exec`."
        )
    # Open it through the tool, so that the role, the mode and the audit apply to a person too.
    opening = {"command": "", "container_template_id": template, "persistent": True, "wait": False}
    opened = call_tool(ctx, terminal_exec, opening).checked()
    warning = "" if opened["isolated"] else " It is not isolated."
    click.echo(f"You share this terminal with the agent.{warning} Ctrl-] leaves it running.")
    attach(shared)
    click.echo("\nThe terminal goes on." if shared.opened_as() else "The terminal has closed.")
