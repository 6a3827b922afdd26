"""Remembers the nodes that were found current, so that the next status only compares stamps.

A node is remembered with the stamps of all the files that its verdict rests on. Anything less
certain, such as a folder as an input or a file that has just changed, is examined in full.
"""

import os
import stat
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import COMMAND_FILE
from jupyter_agent.runs import records
from jupyter_agent.runs.hashes import digest, is_settled, stamp
from jupyter_agent.runs.input_files import DATABASE_LOGS
from jupyter_agent.runs.outputs import MANY_OUTPUTS
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.staleness import Setup, Staleness

# By then Linux has written a file's pages back, so a write through a memory map moves its times.
UNCHANGED_SECONDS = 60


class Current(NamedTuple):
    run_id: str
    status: records.Status
    follows: list[str]  # The nodes whose latest outputs it takes.
    runs: dict[str, int]  # How many of its runs have each status.
    setup: Setup
    outputs: list[str]
    inputs: list[str]
    stamps: str  # A digest of the setup's fingerprint and of the files' stamps.


class _File(storage.Stored):
    nodes: dict[str, Current] = {}  # noqa: RUF012 (pydantic copies it)


class CurrentNodes:
    def __init__(self, project: ProjectFolder, staleness: Staleness) -> None:
        self._project, self._staleness = project, staleness
        self._path = project.state / "current-nodes.json"
        self._folder = f"{project.analysis}/nodes"
        self._began = time.time()
        self._stored: dict[str, Current] = {}
        with suppress(UserError):  # Without the file, every node is examined.
            self._stored = storage.load(self._path, _File).nodes
        self._found: dict[str, Current] = {}

    def recall(self, node_id: str) -> Current | None:
        """Return what was remembered of a node, if nothing has changed since."""
        if known := self._stored.get(node_id):
            with suppress(UserError, OSError):
                is_latest = known.run_id in os.readlink(f"{self._folder}/{node_id}/output")  # noqa: PTH115
                paths = self._paths(node_id, known.run_id, known.outputs, known.inputs)
                stamps = self._stamps(paths, known.inputs)
                if is_latest and known.stamps == self._digest(known.setup, stamps):
                    self._found[node_id] = known
                    return known
        return None

    def examine(self, run: Run, follows: list[str]) -> str:
        """Return why a node's latest run is stale. Remember the node if it is not."""
        ids = {
            e for file in run.input_files for e in (file.file_id, records.in_run(file.file_id, ""))
        }
        if len(ids) + len(run.outputs) > MANY_OUTPUTS:
            return self._staleness.reason(run)
        inputs = [str(self._project.files.locate(each)) for each in sorted(ids)]
        outputs = [output.path for output in run.outputs]
        paths = self._paths(run.node_id, run.id, outputs, inputs)
        # The stamps come first, so that a change during the check is noticed the next time.
        stamps = self._stamps(paths, inputs) if all(map(self._is_unchanged, paths)) else []
        reason, setup = self._staleness.examine(run)
        if stamps and setup and not reason:
            runs = count_runs(self._project, run.node_id, run)
            if not (runs["queued"] or runs["running"]):
                stamped = self._digest(setup, stamps)
                self._found[run.node_id] = Current(
                    run.id, run.status, follows, dict(runs), setup, outputs, inputs, stamped
                )
        return reason

    def save(self) -> None:
        if self._found != self._stored and self._project.db.path.exists():
            with suppress(UserError):  # It only saves time, and the project may be read-only.
                content = _File(nodes=self._found).model_dump_json()
                storage.write_atomic(self._path, content, durable=False)

    def _paths(self, node_id: str, run_id: str, outputs: list[str], inputs: list[str]) -> list[str]:
        node = f"{self._folder}/{node_id}"
        run = f"{node}/runs/{run_id}"
        own = [f"{node}/node.json", f"{node}/{COMMAND_FILE}", f"{node}/runs"]
        return [
            *own,
            f"{run}/{records.RECORD_FILE}",
            *(f"{run}/output/{e}" for e in outputs),
            *inputs,
        ]

    def _stamps(self, paths: list[str], inputs: list[str]) -> list[str]:
        logs = (path + ending for path in inputs for ending in DATABASE_LOGS)
        return [*map(stamp, paths), *map(stamp, logs)]

    def _digest(self, setup: Setup, stamps: list[str]) -> str:
        return digest(f"{self._staleness.fingerprint(setup)}{stamps}".encode())

    def _is_unchanged(self, path: str) -> bool:
        with suppress(OSError):
            status = os.lstat(path)
            is_old = self._began - status.st_ctime > UNCHANGED_SECONDS and is_settled(status)
            # A link is never trusted, because a database's log lies beside the link's target.
            return is_old and not stat.S_ISLNK(status.st_mode)
        return False


def count_runs(project: ProjectFolder, node_id: str, latest: Run | None = None) -> Counter[str]:
    """Count a node's runs by status. The record of `latest` is not read again."""
    counts: Counter[str] = Counter()
    for run_id in records.run_ids(project, node_id):
        with suppress(UserError):
            is_latest = latest is not None and latest.id == run_id
            if run := latest if is_latest else records.load_run(project, node_id, run_id):
                counts[run.status] += 1
    return counts
