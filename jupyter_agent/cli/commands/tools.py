import textwrap

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_context
from jupyter_agent.tools.registry import offered_tools


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each tool's schema too, as JSON.")
def tools(as_json: bool) -> None:
    """List the tools that your role can call."""
    described = [each.describe() for each in offered_tools(open_context())]
    if as_json:
        echo_json(described)
        return
    rows = [
        (
            each["name"],
            ",".join(each["operations"]) or "always asks",
            textwrap.shorten(each["description"].split(". ")[0], 70, placeholder="…"),
        )
        for each in described
    ]
    echo_table(("TOOL", "NEEDS", "DOES"), rows)
