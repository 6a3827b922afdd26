import signal
import sys
from pathlib import Path

import click

from jupyter_agent.wording import counted, visible


@click.command()
@click.argument("notebook", type=click.Path(path_type=Path))
@click.argument("values", metavar="[NAME=VALUE]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The file to write: NAME.html for a page, or NAME.ipynb for the notebook with its results."
    " By default it is a page beside the notebook.",
)
@click.option(
    "--accept", is_flag=True, help="Take this data as what later data is checked against."
)
def batch(notebook: Path, values: tuple[str, ...], output: Path | None, accept: bool) -> None:
    """Run a notebook on new data, with no model, and write its report as one page.

    Each VALUE takes the type that NAME has in the cell tagged `parameters`. The exit code is 0 if
    all is well, 3 if it finished with warnings, and 1 if it failed. After a failure, an earlier
    FILE is renamed to FILE.old, so that it cannot pass for the new one.
    """
    from jupyter_agent.batch.run import WARNED, run_batch

    output = output or notebook.with_suffix(".html")
    # A scheduler's time limit is a failure like any other, and must leave no old page.
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit("The batch was stopped."))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    warnings = run_batch(notebook, values, output, accept=accept)
    for warning in warnings:
        click.echo(visible(f"Warning: {warning}"), err=True)
    click.echo(f"Wrote {output}, with {counted(len(warnings), 'warning')}.")
    if warnings:
        raise SystemExit(WARNED)
