import os
import shutil
from pathlib import Path

import click

from jupyter_agent.agent.store import recent_turns
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.wording import visible

FILES = ("*.ipynb", "jupyter-agent.toml", "data/*", "analysis/recordings/*.json")
MONTHS = {
    "january": "January, on which the report was recorded",
    "february": "February, a new month",
    "march": "March, whose file is broken on purpose",
}
# `unisolated` is for a machine with neither Docker nor bubblewrap. It covers no run by itself, so
# still only the recorded code runs.
VARIABLES = {"JUPYTER_AGENT_ALLOW": "recorded,unisolated", "JUPYTER_AGENT_CHECKS": "warn"}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Copy the example notebooks into DIR, and run a question and three months of a report.

    It needs no key, no Docker and no bubblewrap: the model's replies are scripted, and the
    analysis really runs. Examples that DIR already has are left as they are.
    """
    folder = folder.expanduser().resolve()
    try:
        _copy_examples(folder)
    except OSError as error:
        raise UserError(f"Cannot copy the demo to {folder}: {error.strerror}.") from error
    click.echo("The model's replies are scripted. The analysis really runs.")
    _show("One question", folder / "quickstart.ipynb", [], folder / "quickstart.out.ipynb")
    for month, title in MONTHS.items():
        values = [f"data_file=data/{month}.csv"]
        _show(title, folder / "monthly.ipynb", values, folder / f"{month}.html")


def _show(title: str, notebook: Path, values: list[str], output: Path) -> None:
    from jupyter_agent.batch.run import WARNED, run_batch

    click.secho(f"\n== {title}", bold=True)
    click.echo(" ".join(["$ jupyter-agent batch", notebook.name, *values, "-o", output.name]))
    project = ProjectFolder(notebook.parent)
    earlier = {turn.id for turn in recent_turns(project)}
    try:
        warnings = run_batch(notebook, values, output, variables=VARIABLES)
    except UserError as error:
        hint = f"Open {notebook} in JupyterLab, or run the demo in a new folder."
        raise UserError(f"The demo failed. {error}", hint=hint) from error
    for warning in warnings:
        click.secho(visible(f"Warning: {warning}"), fg="yellow")
    for turn in reversed(recent_turns(project)):
        if turn.id not in earlier and not warnings:
            click.echo(visible(f"> {turn.prompt}\n{turn.text}"))
    click.echo(f"Exit code {WARNED if warnings else 0}. Open {output}")


def _copy_examples(folder: Path) -> None:
    package = Path(__file__).parents[2]
    source = package / "cli" / "demo_files"
    if not source.is_dir():  # An editable install.
        source = package.parent / "notebooks"
    for file in (file for pattern in FILES for file in source.glob(pattern)):
        target = folder / file.relative_to(source)
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
