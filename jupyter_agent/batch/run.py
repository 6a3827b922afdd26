"""A batch from start to end: set the values, run the notebook, and write the result or none."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from jupyter_agent.batch.execution import Failed, execute, read_notebook
from jupyter_agent.batch.page import page
from jupyter_agent.batch.parameters import set_parameters
from jupyter_agent.batch.summary import AS_SAVED, IN_BATCH, as_saved, warnings_in
from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import assignments
from jupyter_agent.project.recordings import FOLDER
from jupyter_agent.project.storage import write_atomic

WARNED = 3  # the exit code


def run_batch(
    path: Path,
    values: Iterable[str],
    output: Path,
    *,
    accept: bool = False,
    variables: Mapping[str, str] | None = None,
) -> list[str]:
    """Run a notebook, write the result, and return the warnings.

    `values` are NAME=VALUE, and `variables` are set in the kernel's environment.
    """
    as_notebook = output.suffix.lower() == ".ipynb"
    if not (as_notebook or output.suffix.lower() == ".html") or output.is_dir():
        raise UserError(f"Cannot write {output}.", hint="Give -o NAME.html or -o NAME.ipynb.")
    if output.resolve() == path.resolve():
        raise UserError(f"{output} is the notebook itself.", hint="Give -o another name.")
    own = {"JUPYTER_AGENT_REPLAY": "only", IN_BATCH: "accept" if accept else "check"}
    baselines: dict[Path, bytes] = {}
    try:
        notebook, folder = read_notebook(path), path.absolute().parent
        project = ProjectFolder(folder)
        if accept:
            baselines = {e: e.read_bytes() for e in (project.root / FOLDER).glob("*.json")}
        saved = [(cell, cell.source) for cell in notebook.cells]
        given = set_parameters(notebook, assignments(values))
        own[AS_SAVED] = json.dumps({c.source.strip(): was for c, was in saved if c.source != was})
        done = execute(notebook, folder, {**(variables or {}), **own})
        warnings, _ = warnings_in(project, done)
        result = as_saved(done) if as_notebook else page(project, path, done, given)
        write_atomic(output, result)
    except BaseException as error:
        # Data on which the notebook fails must not become what later data is checked against.
        for recording, content in baselines.items():
            if recording.is_file() and recording.read_bytes() != content:
                write_atomic(recording, content)
        # Whatever sends the file on must not find last month's in its place.
        if output.is_file():
            output.replace(output.with_name(f"{output.name}.old"))
        if as_notebook and isinstance(error, Failed) and error.notebook:
            write_atomic(output, as_saved(error.notebook))
        raise
    return warnings
