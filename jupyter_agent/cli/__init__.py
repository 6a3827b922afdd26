"""The `jupyter-agent` command."""

import atexit
import gc
import pkgutil
from importlib import import_module
from typing import Any

import click

from jupyter_agent.cli import commands
from jupyter_agent.errors import UserError, explained


class Commands(click.Group):
    """Each module of `commands` is one command, imported only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        # Imports make no garbage, and looking for it so often takes a tenth of a short command.
        gc.set_threshold(100_000)
        command: click.Command = getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # This happens after `| head`, and click ends quietly on it.
            raise
        except (UserError, OSError) as error:
            raise click.ClickException(str(explained(error))) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="jupyter-agent")
def main() -> None:
    """Ask about your data; get an analysis that you can check and run again.

    Commands act on the project that the current folder belongs to.
    """
    # Otherwise Python spends a tenth of a short command freeing its modules.
    atexit.register(gc.freeze)
