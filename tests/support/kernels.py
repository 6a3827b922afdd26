"""Real kernels: one that a test drives as a frontend would, and notebooks under papermill.

Both inherit the test's environment, so set variables (or pass `env=`) before starting one.
"""

import contextlib
import os
import queue
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from jupyter_client import KernelManager

LOAD = "%load_ext jupyter_agent"
PATIENCE = 90


@dataclass
class Cell:
    """What a cell left behind, as a saved notebook would hold it."""

    outputs: list = field(default_factory=list)
    prompts: list = field(default_factory=list)  # of `input()`
    frames: list = field(default_factory=list)  # every bundle that was shown on the way
    inserted: list = field(default_factory=list)  # the cells that it asked the frontend to add

    @property
    def error(self):
        """The error output, with `ename`, `evalue` and `traceback`; None if the cell succeeded."""
        return next((each for each in self.outputs if each["output_type"] == "error"), None)

    def data(self, media_type):
        bundles = (each.get("data", {}) for each in self.outputs)
        return [bundle[media_type] for bundle in bundles if media_type in bundle]

    @property
    def html(self):
        return "\n".join(self.data("text/html"))

    @property
    def text(self):
        """Streams and plain-text twins, in order."""
        return "\n".join(
            each.get("text") or each.get("data", {}).get("text/plain", "") for each in self.outputs
        ).strip()


class Kernel:
    """`with Kernel(root) as kernel: kernel.run("%agent hello", answers=["y"])`."""

    def __init__(self, cwd, env=None, *, load=True):
        self._folder = tempfile.TemporaryDirectory(prefix="kernel")
        self.manager = KernelManager(
            kernel_name="python3",
            # Sockets in a folder of its own, since tests that run at once would race for ports.
            transport="ipc",
            ip=f"{self._folder.name}/socket",
            connection_file=f"{self._folder.name}/kernel.json",
        )
        self.manager.kernel_spec.argv[0] = sys.executable
        own = {"IPYTHONDIR": self._folder.name}
        self.manager.start_kernel(cwd=str(cwd), env=os.environ | own | dict(env or {}))
        self.client = self.manager.client()
        self.client.start_channels()
        self._displays = {}
        try:
            self.client.wait_for_ready(PATIENCE)
            if load:
                self.run(LOAD)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        self._folder.cleanup()

    def run(self, code, *, answers=(), person=True, interrupt_when=None, fails=False, cell_id=""):
        """Run a cell to its end, and check that it fails or not, as expected (None: either).

        `answers` are typed at `input()`; one may be a function that returns the text.
        `person=False` runs it as papermill would. Once `interrupt_when(cell)` is true of what has
        come so far, the kernel is interrupted. JupyterLab sends a `cell_id`.
        """
        answers, cell = list(answers), Cell()
        content = {"code": code, "silent": False, "allow_stdin": person, "stop_on_error": False}
        metadata = {"cellId": cell_id} if cell_id else {}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        request = message["header"]["msg_id"]
        deadline = time.monotonic() + PATIENCE
        while not self._receive(request, cell):
            assert time.monotonic() < deadline, f"The cell did not end:\n{cell.text}"
            with contextlib.suppress(queue.Empty):
                cell.prompts.append(self.client.get_stdin_msg(timeout=0)["content"]["prompt"])
                assert answers or interrupt_when, f"Nobody expected {cell.prompts[-1]!r}"
                if answers:
                    answer = answers.pop(0)
                    self.client.input(answer() if callable(answer) else answer)
            if interrupt_when and interrupt_when(cell):
                interrupt_when = None
                self.manager.interrupt_kernel()
        cell.inserted = [
            each["text"] for each in self._reply(request).get("payload", []) if "text" in each
        ]
        if fails is not None:
            trace = "\n".join(cell.error["traceback"]) if cell.error else "The cell did not fail."
            assert bool(cell.error) == fails, f"{cell.text}\n{trace}"
        assert not answers, f"Nothing asked for {answers}"
        return cell

    def value(self, expression):
        """The `repr` of an expression."""
        return self.run(f"print(repr(({expression})))").text

    def complete(self, code):
        """What `code` becomes with each completion that is offered at its end."""
        reply = self._reply(self.client.complete(code))
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]

    def _reply(self, request):
        while True:
            message = self.client.get_shell_msg(timeout=PATIENCE)
            if message["parent_header"]["msg_id"] == request:
                return message["content"]

    def _receive(self, request, cell):
        """Take one message, and say whether the cell has ended."""
        try:
            message = self.client.get_iopub_msg(timeout=0.02)
        except queue.Empty:
            return False
        kind, content = message["msg_type"], message["content"]
        display_id = content.get("transient", {}).get("display_id")
        if kind == "update_display_data":
            # A frontend ignores the update of an output that an interrupt kept from being sent.
            shown = self._displays.get(display_id, {})
            shown.update(data=content["data"], metadata=content["metadata"])
        elif message["parent_header"].get("msg_id") != request:
            return False
        elif kind in ("stream", "display_data", "execute_result", "error"):
            cell.outputs.append(nbformat.v4.output_from_msg(message))
            self._displays[display_id] = cell.outputs[-1]
        if kind in ("display_data", "update_display_data"):
            cell.frames.append(content["data"])
        return kind == "status" and content["execution_state"] == "idle"


def write_notebook(path, *sources, parameters=None):
    """Save a notebook that loads the magics. `parameters` is the source of a cell tagged so."""
    cells = [nbformat.v4.new_code_cell(source) for source in (LOAD, *sources)]
    if parameters:
        cells.insert(0, nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}))
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), path)
    return Path(path)


def run_notebook(path, /, *, env=None, fails=False, **parameters):
    """Run a notebook under papermill, in its folder, into `NAME.out.ipynb`.

    Returns a `Cell` for each code cell, less those that set parameters or load the magics.
    """
    result = Path(path).with_suffix(".out.ipynb")
    command = [sys.executable, "-m", "papermill", str(path), str(result), "--no-progress-bar"]
    for name, value in parameters.items():
        command += ["-p", name, str(value)]
    for _ in range(3):
        done = subprocess.run(
            command,
            cwd=result.parent,
            env=os.environ | dict(env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        # Kernels that start at once may be given the same port, and then no cell has run.
        if "ZMQError: Address already in use" not in done.stderr:
            break
    assert bool(done.returncode) == fails, done.stderr
    return [
        Cell(cell.outputs)
        for cell in nbformat.read(result, 4).cells
        if cell.cell_type == "code"
        and cell.source != LOAD
        and not {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", []))
    ]
