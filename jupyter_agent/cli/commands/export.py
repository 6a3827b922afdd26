from pathlib import Path

import click

from jupyter_agent.cli.common import open_context
from jupyter_agent.tools.actions.export import export_to
from jupyter_agent.wording import counted, size, visible


@click.command()
@click.argument("reference", metavar="REF")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: NAME.html for a page, or NAME.zip for an archive.",
)
@click.option("--no-inputs", is_flag=True, help="Leave the raw inputs out, but for their hashes.")
@click.option("--check", is_flag=True, help="Exit with 3 if what was written has a warning.")
def export(reference: str, output: Path, no_inputs: bool, check: bool) -> None:
    """Write results as one page to read, or as an archive that can be run again.

    REF is an id, or @report:ID, @workflow:ID or @analysis_node:ID. The archive is an RO-Crate with
    the code, parameters, inputs, outputs and logs of every run that led to the results.
    """
    result = export_to(open_context(confirmed=True), reference, output, with_inputs=not no_inputs)
    for warning in result["warnings"]:
        click.echo(visible(f"Warning: {warning}"), err=True)
    click.echo(f"Wrote {output} ({size(output.stat().st_size)}).")
    if "fingerprint" in result:
        click.echo(
            f"It holds {counted(result['steps'], 'step')} and {counted(result['files'], 'file')}."
        )
        click.echo(f"Fingerprint: {result['fingerprint']}")
    if check and result["warnings"]:
        raise click.exceptions.Exit(3)
