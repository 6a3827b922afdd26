import sys

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_context
from jupyter_agent.errors import UserError
from jupyter_agent.tools.builtin.memory import forget_memory, recall_memory
from jupyter_agent.tools.dispatcher import call_tool


@click.group(invoke_without_command=True)
@click.option("--search", default="", metavar="WORDS", help="Only these, the most relevant first.")
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON.")
@click.pass_context
def memory(context: click.Context, search: str, as_json: bool) -> None:
    """List what the agent remembers here, the newest first."""
    if context.invoked_subcommand:
        return
    arguments = {"query": search, "limit": sys.maxsize}
    found = call_tool(open_context(confirmed=True), recall_memory, arguments).checked()
    if as_json:
        echo_json(found["memories"])
    elif not found["memories"]:
        click.echo("No memory has those words." if search else "Nothing is remembered here.")
    else:
        rows = [
            (
                each["id"],
                each["updated"],
                each["kind"],
                "everywhere" if each["everywhere"] else "project",
                each["content"],
            )
            for each in found["memories"]
        ]
        echo_table(("ID", "UPDATED", "KIND", "WHERE", "CONTENT"), rows)


@memory.command()
@click.argument("memory_ids", metavar="ID...", nargs=-1, required=True)
def forget(memory_ids: tuple[str, ...]) -> None:
    """Delete memories. Exits 1 if one does not exist."""
    ctx = open_context(confirmed=True)
    unknown = []
    for memory_id in dict.fromkeys(memory_ids):
        if call_tool(ctx, forget_memory, {"memory_id": memory_id}).checked()["existed"]:
            click.echo(f"Forgot {memory_id}.")
        else:
            unknown.append(f"`{memory_id}`")
    if unknown:
        raise UserError(
            f"There is no memory {' or '.join(unknown)} here.",
            hint="`jupyter-agent memory` lists them.",
        )
