import os
from importlib import metadata
from pathlib import Path

import click

from jupyter_agent.cli.common import open_project
from jupyter_agent.errors import UserError


@click.command()
@click.option(
    "--project",
    "folder",
    type=click.Path(exists=True, file_okay=False),
    help="The project's folder, for a client that starts this command somewhere else.",
)
def mcp(folder: str | None) -> None:
    """Serve the tools to an MCP client, over standard input and output.

    The client confirms each call, so nothing is asked here. Role, mode, denials, `share` and the
    audit chain still apply.
    """
    try:
        usable = int(metadata.version("mcp").partition(".")[0]) >= 2
    except metadata.PackageNotFoundError:
        usable = False
    if not usable:
        raise UserError(
            "This command needs version 2 or later of the `mcp` package.",
            hint="Install it with: pip install 'jupyter-agent[mcp]'",
        )
    if folder:
        os.chdir(folder)
    project = open_project()
    # Desktop clients start a server in / or at home, which would open every file to the tools.
    if not folder and Path.home().resolve().is_relative_to(project.root):
        raise UserError(
            f"This was started in {project.root}, which is not a project's own folder.",
            hint="Name one with --project FOLDER.",
        )

    from jupyter_agent.cli.mcp_server import serve

    serve(project)
