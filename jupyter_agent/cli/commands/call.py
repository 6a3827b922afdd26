import json
import sys

import click

from jupyter_agent.cli.common import echo_json, open_context
from jupyter_agent.errors import UserError
from jupyter_agent.tools.dispatcher import call_tool


@click.command()
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
def call(tool: str, arguments: str) -> None:
    """Call one tool, and print its result as JSON.

    JSON is an object of arguments, or - to read it from standard input. The call is gated like a
    model's. The exit code is 1 on an error or an unsuccessful run.
    """
    try:
        outcome = call_tool(open_context(), tool, _parse(arguments))
    except UserError as error:
        echo_json({"error": str(error)})
        sys.exit(1)
    echo_json(outcome.result)
    unfinished_run = outcome.effects.left_going and outcome.effects.subject
    sys.exit(0 if outcome.ok and not unfinished_run else 1)


def _parse(text: str) -> dict[str, object]:
    try:
        arguments = json.loads(sys.stdin.read() if text == "-" else text)
    except ValueError as error:
        raise UserError(f"The arguments are not valid JSON: {error}.") from error
    if not isinstance(arguments, dict):
        raise UserError('The arguments must be a JSON object, as in {"page": 2}.')
    return arguments
