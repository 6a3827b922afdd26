"""Digests that tell, on any machine, whether what an answer rested on has changed."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jupyter_agent.agent.replay.portable import PathPlaceholders, fingerprint, map_strings
from jupyter_agent.errors import UserError
from jupyter_agent.project.datasets import datasets
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.recordings import Recording
from jupyter_agent.project.references import Reference, parse_reference
from jupyter_agent.project.reports import TEXT_FILE, Item, Report, reports
from jupyter_agent.project.scripts import read_script
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports import contents
from jupyter_agent.reports.evidence import Evidence, OpenReport
from jupyter_agent.reports.lineage import given_to
from jupyter_agent.reports.status import Status
from jupyter_agent.runs import hashes
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.reading import get_run
from jupyter_agent.runs.records import RUN_ID, Run, load_run, producer
from jupyter_agent.runs.staleness import Staleness
from jupyter_agent.runs.workflows.record import last_run
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context

# The bytes of a figure, a workbook or a rendered page differ with the library that wrote them.
_COMPARABLE = (".csv", ".tsv", ".txt", ".json")
UNFINISHED = "unfinished"
SAMPLE = 32 * 2**20
LARGEST_ROUNDED = 2 * 2**20
_LONG_DECIMAL = re.compile(rb"\d+\.\d{9,}")
_VOLATILE = re.compile(rf"(runs/)?{RUN_ID.pattern}/?| at 0x[0-9a-f]+")
_INCIDENTAL = re.compile(
    r"(.*_)?(path|dir|seconds|id)|message|isolated|supervised_by|images|variables|history"
)
# A cell that only sets up the agent, and the one that papermill adds to every notebook.
_NOT_THE_SUBJECT = re.compile(r"(%(agent\w*|(re)?load_ext)\b.*+\s*+)+|(?s:# Parameters(\n.*)?)")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def sampled_digest(path: Path) -> str:
    """Digest a file's size and both its ends, so that a huge file costs little."""
    size = path.stat().st_size
    with path.open("rb") as file:
        found = hashlib.sha256(file.read(SAMPLE))
        file.seek(max(SAMPLE, size - SAMPLE))
        found.update(file.read(SAMPLE))
    return digest([size, found.hexdigest()])


def results_of(ctx: Context, outcome: Outcome) -> str:
    """Digest all in an outcome that an answer could rest on, or return "" if there is nothing.

    Users' recordings hold these digests, so any change to one outdates their answers.
    """
    tool, effects = outcome.tool, outcome.effects
    assert tool and outcome.plan
    if not tool.builtin:
        return digest(outcome.whole)
    if effects.status == "timeout":
        return UNFINISHED
    if outcome.plan.needs == ["write"]:
        return ""
    if file_id := effects.id_of("file"):
        # Digest the file and not its preview, whose form may change from one release to the next.
        path = ctx.readable(file_id)
        if producer(file_id):
            return _file_digest(path) if path.suffix.lower() in _COMPARABLE else ""
        if path.is_file():
            return sampled_digest(path)
    if effects.outputs is not None:
        if effects.run_id:
            return _run_digest(ctx, get_run(ctx.project, effects.run_id), effects.log)
        paths = [Path(each.path) for each in effects.outputs]
        return digest(_comparable_digests(paths) or sorted(map(_file_digest, paths)))
    if tool.compare:
        return digest(tool.compare(outcome.whole))
    kept = {key: each for key, each in outcome.whole.items() if not _INCIDENTAL.fullmatch(key)}
    return digest(map_strings(kept, lambda text: _normalized(ctx, text)))


def state_of(ctx: Context, reference: Reference) -> str:
    """Digest the state of something, the same in every clone, or return "" if it is missing."""
    project, name = ctx.project, reference.id
    state: Any = None
    try:
        match reference.kind:
            case "script":
                state = fingerprint(read_script(project, name).files)
            case "analysis_node":
                node = nodes(project).get(name)
                state = [node.script_id, node.request_param, _run_state(ctx, name)]
            case "workflow":
                record = last_run(project, name)
                members = [n.id for each in record.steps.values() for n in each] if record else []
                ran = [_run_state(ctx, each) for each in members]
                state = [workflows(project).get(name).to_json(), record and record.status, ran]
            case "dataset":
                state = datasets(project).get(name).to_json()
            case "report":
                state = sampled_digest(reports(project).path(name) / TEXT_FILE)
            case "file":
                state = sampled_digest(ctx.readable(name))
    except (UserError, OSError):
        return ""
    return digest(state)


def changed_since(ctx: Context, recording: Recording) -> list[str]:
    """Return references to what a turn read that has changed, and to failed nodes now mended."""
    changed = [
        name
        for name, state in recording.read.items()
        if (reference := parse_reference(name)) and state_of(ctx, reference) != state
    ]
    for node_id in recording.failed:
        run = load_run(ctx.project, node_id, ctx.latest_run_id(node_id, or_newer=True))
        if run and run.status == "success":
            changed.append(str(Reference("analysis_node", node_id)))
    return changed


def shown_cells(ctx: Context) -> list[str] | None:
    """Digest each recent cell that a prompt may be about. Return None if the model sees none."""
    if ctx.notebook is None or not ctx.checkpoint.shares_data:
        return None
    cells = (ctx.redactor.text(cell).strip() for cell in ctx.notebook.recent_cells())
    return [digest(cell) for cell in cells if not _NOT_THE_SUBJECT.fullmatch(cell)]


def results_of_items(ctx: Context, items: list[Item]) -> list[str]:
    """Digest each of a report's items. An item that has no result here gives ""."""
    opened = OpenReport(Status(ctx.project), "", Report(title="", items=items), ctx.own_runs)

    def of(each: Evidence) -> str:
        paths = filter(None, (contents.find(ctx.project, file_id) for file_id in each.files))
        if not each.runs:
            return "".join(map(sampled_digest, paths))
        made = _comparable_digests(paths)
        return digest([[_inputs(ctx, run) for run in each.runs], made or each.runs[0].facts.code])

    return list(map(of, opened.items))


def _run_state(ctx: Context, node_id: str) -> Any:
    run_id = ctx.latest_run_id(node_id, or_newer=True)
    if not run_id:
        return None
    run = get_run(ctx.project, run_id)
    is_stale = bool(Staleness(ctx.project).reason(run))
    return [run.status, is_stale, run.facts.code, _run_digest(ctx, run, log_tail(ctx.project, run))]


def _run_digest(ctx: Context, run: Run, log: str) -> str:
    made = _comparable_digests(ctx.project.root / run.output_id(each.path) for each in run.outputs)
    if run.node_type == "agent" or run.network:  # Its inputs don't tell what went in.
        return digest([_inputs(ctx, run), made, _normalized(ctx, log)])
    # With no output to compare, include the saved corrections, which may have changed what the run
    # showed.
    corrected = [each.partition(":")[2] for each in run.facts.readings.values() if not made]
    return digest([_inputs(ctx, run), made or run.facts.code, *filter(None, corrected)])


def _comparable_digests(paths: Iterable[Path]) -> list[str]:
    return sorted(_file_digest(path) for path in paths if path.suffix.lower() in _COMPARABLE)


def _inputs(ctx: Context, run: Run) -> dict[str, str]:
    """Return the digests of a run's inputs, treating 2.0 as 2.

    A model may write a variable's value either way, and a replay passes the variable itself.
    """
    return run.facts.inputs | {
        name: hashes.digest(int(value))
        for name, value in given_to(ctx.project, run).items()
        if isinstance(value, float) and value.is_integer()
    }


def _normalized(ctx: Context, text: str) -> str:
    """Remove run ids, memory addresses and this machine's paths from a text."""
    return _VOLATILE.sub("", PathPlaceholders(ctx.project).hide(text))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        if path.stat().st_size > LARGEST_ROUNDED:
            return hashlib.file_digest(file, "sha256").hexdigest()
        # The last digits of a float differ between processors.
        rounded = _LONG_DECIMAL.sub(lambda match: b"%.9g" % float(match[0]), file.read())
    return hashlib.sha256(rounded).hexdigest()
