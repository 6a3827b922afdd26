"""Describing a run of a workflow: its steps, the nodes that failed, and its outputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from jupyter_agent.errors import Quoting
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.workflows import Workflow
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.reading import run_outputs
from jupyter_agent.runs.records import LOG_FILE, Run
from jupyter_agent.runs.workflows.record import ENDINGS, NodeState, WorkflowRun, run_of

MOST_FAILED = 20
MOST_LOGS = 3  # the nodes of a step mostly fail alike
LOG_BYTES = 2000
MOST_NODE_IDS = 3
STATE_FIELDS = ("needs", "state", "counts", "nodes", "message")
_UNFINISHED = {
    "cancelled": "The workflow was stopped.",
    "lost": "The process that was driving the workflow was killed.",
}


def step_states(workflow: Workflow, record: WorkflowRun | None) -> list[dict[str, Any]]:
    """How each step stands, for a result or a drawing. Its size doesn't grow with the nodes."""
    described = []
    for step in workflow.steps:
        nodes = record.steps.get(step.id, []) if record else []
        counts: Counter[str] = Counter(node.state for node in nodes)
        held = next((node.note for node in nodes if node.note and node.state == "queued"), "")
        going = record is not None and record.status == "running"
        described.append(
            {
                "id": step.id,
                "script_id": step.script_id,
                "needs": step.needs,
                "state": _state(counts, going),
                "counts": dict(counts),
                "nodes": [node.id for node in nodes[:MOST_NODE_IDS] if node.run_id],
                **({"message": held} if held and going else {}),
            }
        )
    return described


def progress_line(record: WorkflowRun) -> str:
    nodes = [node for each in record.steps.values() for node in each]
    counts = Counter(node.state for node in nodes)
    done = f"{sum(counts[state] for state in ENDINGS):,} of {len(nodes):,} nodes done"
    more = (f", {counts[state]:,} {state}" for state in ("running", "failed") if counts[state])
    held = next((f". {node.note}" for node in nodes if node.note and node.state == "queued"), "")
    return f"{done}{''.join(more)}{held}"


def failures(project: ProjectFolder, record: WorkflowRun) -> list[dict[str, Any]]:
    """The first nodes that failed, each with its cause."""
    nodes = ((step, node) for step, nodes in record.steps.items() for node in nodes)
    failed = [(step, node) for step, node in nodes if node.state == "failed"]
    return [
        _failure(project, *each, with_log=place < MOST_LOGS)
        for place, each in enumerate(failed[:MOST_FAILED])
    ]


def progress(project: ProjectFolder, workflow: Workflow, record: WorkflowRun) -> dict[str, Any]:
    """Return the data for a progress drawing. It includes failures, as the rest may take hours."""
    return {"steps": step_states(workflow, record), "failed": failures(project, record)}


def run_result(
    project: ProjectFolder,
    workflow: Workflow,
    record: WorkflowRun,
    known: Callable[[str, int], Run | None] = lambda step, number: None,
) -> dict[str, Any]:
    """Return a workflow run's result. `known` supplies node runs that are already loaded."""
    outputs = [
        output | {"analysis_node_id": node.id}
        for name in record.last_steps
        for number, node in enumerate(record.steps.get(name, ()))
        if node.succeeded and (run := known(name, number) or run_of(project, node))
        for output in run_outputs(project, run)
    ]
    failed = failures(project, record)
    result: dict[str, Any] = {
        "status": "failed" if record.status == "lost" else record.status,
        "success": record.status == "success",
        "counts": record.counts(),
        "steps": step_states(workflow, record),
        "failed": failed,
        "outputs": outputs,
    }
    if record.finished:
        result["duration_seconds"] = round(record.finished - record.started, 3)
    if record.status == "lost":
        result["cause"] = "lost"
    if record.status not in ("running", "success"):
        result["error"] = _UNFINISHED.get(record.status) or _why(result["counts"]["failed"], failed)
        result["hint"] = "Running the workflow again does only what failed, changed or is left."
    return result


def _state(counts: Counter[str], going: bool) -> str:
    if not counts:
        return "not_run"
    if counts["waiting"] or counts["queued"] or counts["running"]:
        begun = ("running", "queued") if going else ()
        return next((state for state in begun if counts[state]), "waiting" if going else "stopped")
    return next(state for state in ("failed", "skipped", "ran", "cached") if counts[state])


def _failure(project: ProjectFolder, step: str, node: NodeState, with_log: bool) -> dict[str, Any]:
    named = {"analysis_node_id": node.id, "step_id": step}
    run = run_of(project, node)
    if run is None:
        note = Quoting(node.note, node.discreet_note) if node.note else "Its run is no longer kept."
        return named | {"status": "failed", "cause": "invalid input", "error": note}
    fields = {
        "run_id": run.id,
        "status": run.status,
        "cause": run.cause,
        "exit_code": run.exit_code,
        "error": run.error,
        "hint": run.hint,
        "log_path": str(run.folder(project) / LOG_FILE),
        "log": _last_lines(project, run) if with_log else "",
    }
    return named | {key: value for key, value in fields.items() if value not in (None, "")}


def _last_lines(project: ProjectFolder, run: Run) -> str:
    text = log_tail(project, run, LOG_BYTES)
    # A partial first line is dropped, since half of a credential would not be recognized.
    is_cut = len(text.encode(errors="replace")) > LOG_BYTES - 8
    return text.partition("\n")[2] if is_cut else text


def _why(count: int, failed: Sequence[dict[str, Any]]) -> str | Quoting:
    if not failed:
        return "The workflow failed."
    first = failed[0]
    name, error = first["analysis_node_id"], first.get("error", "")
    start = f"`{name}` failed." if count == 1 else f"{count:,} nodes failed, the first `{name}`."
    return Quoting.join(start, error)
