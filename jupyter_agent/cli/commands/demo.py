import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from jupyter_agent.agent.store import recent_turns
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.wording import visible

FILES = ("*.ipynb", "jupyter-agent.toml", "data/*", "analysis/recordings/*.json")
NOTEBOOK = "quickstart.ipynb"
EXECUTED = "quickstart.out.ipynb"


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Copy the example notebooks into DIR, and run the quickstart.

    It needs no key, no Docker and no bubblewrap: the model's replies are scripted, and the
    analysis really runs. Files that DIR already has are left as they are.
    """
    folder = folder.expanduser().resolve()
    try:
        _copy_examples(folder)
    except OSError as error:
        raise UserError(f"Cannot copy the demo to {folder}: {error.strerror}.") from error
    click.echo(f"Running {folder / NOTEBOOK}", err=True)
    project = ProjectFolder(folder)
    earlier = {turn.id for turn in recent_turns(project)}
    _execute(folder)
    for turn in reversed(recent_turns(project)):
        if turn.id not in earlier:
            note = " (a scripted reply; the analysis really ran)" if turn.scripted else ""
            click.echo(visible(f"\nPrompt: {turn.prompt}\nAnswer{note}:\n{turn.text}"))
            for name, path in turn.files.items():
                click.echo(visible(f"  {name}: {path}"))
    click.echo(f"\nThe notebook with its results: {folder / EXECUTED}")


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


def _execute(folder: Path) -> None:
    (folder / EXECUTED).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as jupyter_path:
        # An installed `python3` kernel may be another environment's, or there may be none.
        kernel = Path(jupyter_path, "kernels", "python3")
        kernel.mkdir(parents=True)
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": argv, "display_name": "Python 3", "language": "python"}
        (kernel / "kernel.json").write_text(json.dumps(spec))
        variables = {
            "JUPYTER_PATH": jupyter_path,
            "JUPYTER_AGENT_REPLAY": "only",
            # `unisolated` is for a machine with neither Docker nor bubblewrap. It covers no run
            # by itself, so still only the recorded code runs.
            "JUPYTER_AGENT_ALLOW": "recorded,unisolated",
        }
        done = subprocess.run(
            [sys.executable, "-m", "papermill", "--kernel", "python3", NOTEBOOK, EXECUTED],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if done.returncode:
        why = visible((done.stderr.strip().splitlines() or [""])[-1])
        raise UserError(
            f"The quickstart failed: {why}",
            hint=f"Open {folder / NOTEBOOK} in JupyterLab, or run the demo in a new folder.",
        )
