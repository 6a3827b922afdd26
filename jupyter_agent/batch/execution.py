"""Running a notebook under papermill."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, find_kernel_specs
from jupyter_client.manager import AsyncKernelManager
from nbformat import NotebookNode

from jupyter_agent.errors import UserError

_COLOR = re.compile(r"\x1b\[[\d;]*m")
_OWN_KERNEL = "python3"
_KERNEL_LOG = "kernel.log"


class Failed(UserError):
    """A run that stopped. Its notebook has papermill's mark at the cell that failed."""

    def __init__(self, message: str, notebook: NotebookNode | None = None) -> None:
        super().__init__(message)
        self.notebook = notebook


def read_notebook(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.reads(path.read_text("utf-8-sig"), 4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise UserError(f"{path} is not a notebook that can be read.") from error
    return notebook


def execute(notebook: NotebookNode, folder: Path, variables: Mapping[str, str]) -> NotebookNode:
    """Run a notebook in `folder`, as JupyterLab would, and return it with its outputs."""
    named = notebook.metadata.get("kernelspec", {}).get("name")
    logging.getLogger("papermill").addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory(prefix="batch") as scratch:
        saved = Path(scratch, "notebook.ipynb")
        try:
            papermill.execute_notebook(
                notebook,
                saved,
                request_save_on_cell_execute=False,
                kernel_name=named if named in find_kernel_specs() else _OWN_KERNEL,
                language="python",
                progress_bar=False,
                cwd=folder,
                kernel_manager_class=_manager(scratch, variables),
                raise_on_iopub_timeout=True,  # Otherwise a summary and its warnings could be lost.
            )
        except papermill.PapermillExecutionError as error:
            # This package's errors are one line, and need no exception name before them.
            said = error.evalue if len(error.traceback) == 1 else f"{error.ename}: {error.evalue}"
            message = f"Cell {error.cell_index + 1} failed. {_COLOR.sub('', said)}"
            raise Failed(message, read_notebook(saved)) from error
        except RuntimeError as error:
            log = Path(scratch, _KERNEL_LOG)
            last = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
            raise Failed(" ".join([f"The notebook's kernel stopped: {error}.", *last])) from error
        done = read_notebook(saved)
    # To papermill, `sys.exit()` half way is a success.
    for number, cell in enumerate(done.cells, 1):
        if any(each.output_type == "error" for each in cell.get("outputs", ())):
            raise Failed(f"Cell {number} ended the notebook early.")
    return done


def _manager(scratch: str, variables: Mapping[str, str]) -> type[AsyncKernelManager]:
    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # Use Unix sockets, since batches that start at once would race for ports.
            super().__init__(transport="ipc", ip=f"{scratch}/kernel", **options)

        @property
        def kernel_spec(self) -> KernelSpec | None:
            if self.kernel_name != _OWN_KERNEL:
                return super().kernel_spec
            # The `python3` that Jupyter finds may be another environment's.
            argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            return KernelSpec(argv=argv, language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            # What a kernel prints as it is shut down would pass for the batch's own warnings.
            with Path(scratch, _KERNEL_LOG).open("ab") as log:
                options |= {"env": {**os.environ, **variables}, "stderr": log}
                await super().start_kernel(**options)

    return Manager
