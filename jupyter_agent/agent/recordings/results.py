"""Telling whether a call gave the same results as before, on whatever machine."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from jupyter_agent.agent.recordings.portable import Places, map_strings
from jupyter_agent.project.reports import Item, Report
from jupyter_agent.reports import contents
from jupyter_agent.reports.evidence import Evidence, OpenReport
from jupyter_agent.reports.lineage import given_to
from jupyter_agent.reports.status import Status
from jupyter_agent.runs import hashes
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.records import RUN_ID, Run, producer
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.registry import find_tool

# The bytes of a figure, a workbook or a rendered page differ with the library that wrote them.
_COMPARABLE = (".csv", ".tsv", ".txt", ".json")
SAMPLE = 32 * 2**20
LARGEST_ROUNDED = 2 * 2**20
_LONG_DECIMAL = re.compile(rb"\d+\.\d{9,}")
_PASSING = re.compile(rf"(runs/)?{RUN_ID.pattern}/?| at 0x[0-9a-f]+")
_INCIDENTAL = re.compile(
    r"(.*_)?(path|dir|seconds|id)|message|isolated|supervised_by|images|variables|history"
)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def sampled(path: Path) -> str:
    """A file's size and both its ends, so that naming a huge one costs little."""
    size = path.stat().st_size
    with path.open("rb") as file:
        found = hashlib.sha256(file.read(SAMPLE))
        file.seek(max(SAMPLE, size - SAMPLE))
        found.update(file.read(SAMPLE))
    return digest([size, found.hexdigest()])


def results_of(ctx: Context, outcome: Outcome) -> str:
    """A digest of all in an outcome that an answer could rest on; empty if there is nothing."""
    result = outcome.whole
    if not find_tool(ctx, outcome.call.tool).builtin:
        return digest(result)
    if result.get("status") == "timeout":
        return "unfinished"
    if outcome.plan and outcome.plan.needs == ["write"]:
        return ""
    if producer(str(result.get("file_id", ""))):
        path = ctx.readable(result["file_id"])
        return _file(path) if path.suffix.lower() in _COMPARABLE else ""
    if outcome.call.tool in ("read_file_by_id", "view_file"):
        # The file and not its preview, whose form may change from one release to the next.
        path = ctx.readable(result["file_id"])
        if path.is_file():
            return sampled(path)
    if "success" in result and "outputs" in result:
        paths = [Path(each["path"]) for each in result["outputs"]]
        made = sorted(_file(path) for path in paths if path.suffix.lower() in _COMPARABLE)
        if not result.get("run_id") or "analysis_node_id" not in result:
            return digest(made or sorted(map(_file, paths)))
        run = get_run(ctx.project, result["run_id"])
        inputs = _inputs(ctx, run)
        if run.node_type == "agent" or run.network:  # Its inputs don't tell what went in.
            return digest([inputs, made, _steady(ctx, result.get("log") or "")])
        return digest([inputs, made or run.facts.code])
    if outcome.call.tool == "list_files":  # Recording and replaying add files of their own.
        ids = (each["file_id"] for each in result["files"])
        return digest([i for i in ids if not re.match(r"analysis/|.*\.(ipynb|toml)$", i)])
    kept = {key: each for key, each in result.items() if not _INCIDENTAL.fullmatch(key)}
    return digest(map_strings(kept, lambda text: _steady(ctx, text)))


def results_of_items(ctx: Context, items: list[Item]) -> list[str]:
    """A digest for each of a report's items; empty for one that has no result here."""
    opened = OpenReport(Status(ctx.project), "", Report(title="", items=items), ctx.own_runs)

    def of(each: Evidence) -> str:
        paths = filter(None, (contents.find(ctx.project, file_id) for file_id in each.files))
        if not each.runs:
            return "".join(map(sampled, paths))
        made = sorted(_file(path) for path in paths if path.suffix.lower() in _COMPARABLE)
        return digest([[_inputs(ctx, run) for run in each.runs], made or each.runs[0].facts.code])

    return list(map(of, opened.items))


def _inputs(ctx: Context, run: Run) -> dict[str, str]:
    """With 2.0 as 2: a model writes a variable's value either way, and a replay passes its own."""
    return run.facts.inputs | {
        name: hashes.digest(int(value))
        for name, value in given_to(ctx.project, run).items()
        if isinstance(value, float) and value.is_integer()
    }


def _steady(ctx: Context, text: str) -> str:
    return _PASSING.sub("", Places(ctx.project).hide(text))


def _file(path: Path) -> str:
    with path.open("rb") as file:
        if path.stat().st_size > LARGEST_ROUNDED:
            return hashlib.file_digest(file, "sha256").hexdigest()
        # The last digits of a float differ between processors.
        rounded = _LONG_DECIMAL.sub(lambda match: b"%.9g" % float(match[0]), file.read())
    return hashlib.sha256(rounded).hexdigest()
