"""Showing a run in a terminal: its log as it comes, and how it ended."""

from collections.abc import Mapping
from typing import Any

import click

from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.logs import read_log
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.records import Run
from jupyter_agent.tools.calls import Call, Progress
from jupyter_agent.tools.context import Observer

CHUNK_BYTES = 2**20


class LogFollower:
    """Prints what a log has gained, in whole lines, so that no credential is split in two."""

    def __init__(self, project: ProjectFolder, offset: int = 0) -> None:
        self._project = project
        self._redactor = Redactor(project.settings)
        self._offset = offset
        self._buffer = ""

    def show(self, run: Run) -> None:
        while True:
            text, self._offset = read_log(self._project, run, self._offset, CHUNK_BYTES)
            self._buffer += text
            cut = max(self._buffer.rfind("\n"), self._buffer.rfind("\r")) + 1
            if len(self._buffer) > 2 * CHUNK_BYTES or (run.ended and not text):
                cut = len(self._buffer)
            click.echo(self._redactor.text(self._buffer[:cut]), nl=False)
            self._buffer = self._buffer[cut:]
            # A run may write faster than this prints, and its end must still be noticed.
            if not text or not run.ended:
                return


class LogPrinter(Observer):
    """Prints a call's run: its log to standard output, and its progress to standard error."""

    def __init__(self, project: ProjectFolder, *, quiet: bool) -> None:
        self._project = project
        self._quiet = quiet
        self._follower: LogFollower | None = None
        self._message = ""

    def progressed(self, call: Call, progress: Progress) -> None:
        if progress.message not in ("", self._message) and not self._quiet:
            click.echo(progress.message, err=True)
        self._message = progress.message
        if not progress.details:  # a workflow's many logs would only interleave
            self.catch_up(progress.run_id)

    def catch_up(self, run_id: str | None) -> None:
        if run_id and not self._quiet:
            self._follower = self._follower or LogFollower(self._project)
            self._follower.show(get_run(self._project, run_id))


def echo_ending(result: Mapping[str, Any]) -> None:
    name = result.get("analysis_node_id") or result.get("workflow_id")
    status = "cached" if result.get("cached") else result["status"]
    counts = ", ".join(f"{count} {kind}" for kind, count in result.get("counts", {}).items())
    why = counts or result.get("cache_reason")
    lines = [f"{name}: {status}{f' ({why})' if why else ''}"]
    lines += (f"Warning: {warning}" for warning in result.get("warnings", ()))
    lines += filter(None, (result.get(key) for key in ("message", "error", "hint")))
    if status in ("queued", "running") and result.get("run_id"):
        lines.append(f"Follow it with: jupyter-agent logs {result['run_id']}")
    click.echo("\n".join(lines), err=True)
    for output in result.get("outputs", ()):
        click.echo(output["path"])
