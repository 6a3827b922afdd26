"""Status, lists and completion with 10,000 nodes and 100,000 files, beside a tenth of each.

Every node has a finished run: one is really run, and its folder is copied. Half of the files are in
one folder, and the rest in folders of 100.
"""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from IPython import InteractiveShell
from IPython.core.completer import provisionalcompleter

from _common import medians, report, scratch
from jupyter_agent import Project
from jupyter_agent.reports.current_nodes import UNCHANGED_SECONDS

NODES, FILES = 10_000, 100_000
CALLS = {
    "project_status": {},
    "list_resources": {"kind": "analysis_node"},
    "list_files": {},
}
TYPED = ("%agent_show @analysis_node:node-1", "%agent look at @file:flat/1")


def make(root: Path, nodes: int, files: int) -> Path:
    for number in range(files):
        folder = root / ("flat" if number % 2 else f"nested/{number // 200}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.csv").write_text("a\n1\n")
    (root / "jupyter-agent.toml").touch()
    project = Project(root)
    project.call(
        "create_script",
        name="node",
        script_type="shell",
        container_template_id="host",
        content='cp "$PARAM_DATA" output/',
        inputs=[{"name": "data", "type": "file", "default": "flat/1.csv"}],
    )
    assert project.call("create_script_analysis", script_id="node")["success"]
    first = root / "analysis/nodes/node"
    for number in range(1, nodes):
        shutil.copytree(first, first.with_name(f"node-{number}"), symlinks=True)
    return root


def calling(root: Path, tool: str) -> Callable[[], None]:
    def call() -> None:
        result = Project(root).call(tool, **CALLS[tool])
        assert "error" not in result, result

    return call


def milliseconds(call: Callable[[], None]) -> float:
    began = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - began)


def completing(shell: InteractiveShell, root: Path, typed: str) -> Callable[[], None]:
    def complete() -> None:
        (root / "flat").touch()  # as if a file had been added, so that no listing is reused
        with chdir(root), provisionalcompleter():
            assert list(shell.Completer.completions(typed, len(typed)))

    return complete


if __name__ == "__main__":
    with scratch() as folder:
        os.environ["JUPYTER_AGENT_ALLOW"] = "write,analysis_node,unisolated"
        roots = (
            make(folder / "whole", NODES, FILES),
            make(folder / "tenth", NODES // 10, FILES // 10),
        )
        time.sleep(UNCHANGED_SECONDS + 1)  # A status trusts no file that has only just changed.
        first = (milliseconds(calling(each, "project_status")) for each in roots)
        report("The first project_status", *first, "ms", ratio=10)
        for tool in CALLS:
            report(
                tool, *medians(*(calling(each, tool) for each in roots), rounds=3), "ms", ratio=10
            )
        shell = InteractiveShell.instance()
        shell.run_line_magic("load_ext", "jupyter_agent")
        for typed in TYPED:
            times = medians(*(completing(shell, each, typed) for each in roots))
            report(f"Completing {typed.split()[-1]}", *times, "ms", under=100)
