"""The line that stands for one call."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from jupyter_agent.agent.turn import CallStep
from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.project.scripts import MAIN_FILES, scripts
from jupyter_agent.rendering.block import Block, Link
from jupyter_agent.rendering.code import log_text
from jupyter_agent.rendering.parts import State, step_block
from jupyter_agent.reports.lineage import short_name
from jupyter_agent.runs import records
from jupyter_agent.wording import duration, shortened

LINES_OF_FAILURE = 30
LONGEST_RESULT = 3000

# For calls with no plan, or one without words: what is done, and the argument that it is done to.
_WORDING = {
    "ask_user": ("Ask:", "question"),
    "create_script": ("Create the script", "name"),
    "create_script_analysis": ("Run the script", "script_id"),
    "get_analysis_node": ("Look at the node", "analysis_node_id"),
    "get_container_template": ("Look at the template", "container_template_id"),
    "get_dataset": ("Look at the dataset", "dataset_id"),
    "get_report_context": ("Gather the results for the report", "report_id"),
    "get_script": ("Read the script", "script_id"),
    "get_skill": ("Read the skill", "name"),
    "get_workflow": ("Look at the workflow", "workflow_id"),
    "inspect_variable": ("Look at the variable", "name"),
    "list_container_templates": ("List the templates", ""),
    "list_files": ("List files", "pattern"),
    "list_project_scripts": ("List the scripts", ""),
    "load_skill_resource": ("Read a skill's file", "path"),
    "project_status": ("Check what is stale", ""),
    "read_file_by_id": ("Preview", "file_id"),
    "recall_memory": ("Recall", "query"),
    "run_analysis_node": ("Run", "analysis_node_id"),
    "run_subagent": ("Delegate:", "task"),
    "run_workflow": ("Run the workflow", "workflow_id"),
    "view_file": ("View", "path"),
}
_FIRST_RUN = "it has not run before"  # the one reason to run that goes without saying
_GOING = ("queued", "running", "timeout")


def summary_of(cell: Cell, tool: str, arguments: Mapping[str, Any], plan: Plan | None) -> str:
    if plan and plan.summary not in ("", f"Call {tool}"):
        return plan.summary
    named = next((key for key in arguments if key == "name" or key.endswith(("_id", "path"))), "")
    words, key = _WORDING.get(tool, (tool.replace("_", " ").capitalize(), named))
    subject = " ".join(str(arguments.get(key) or "").split())
    subject = subject.removeprefix("@file:").removeprefix(f"{cell.project.root}/")
    if records.producer(subject):
        subject = short_name(subject)
    return f"{words} {shortened(subject, 100)}".strip()


def call_block(
    cell: Cell,
    step: CallStep,
    plan: Plan | None = None,
    *,
    typed: bool = False,
    inner: Sequence[str] = (),
) -> Block:
    """A finished call. One that a person `typed` has its log in view, and the cell has its error.

    `inner` is a line for each call that a sub-agent made on the way.
    """
    result = step.result
    state = _state(step)
    log = log_text(str(result.get("log") or result.get("output") or ""))
    folded, shown = [], []
    if not typed:
        folded = [*(plan.previews if plan else [_json("Arguments", step.arguments)])]
        folded += [Preview("Where it ran", plan.isolation if plan else "")]
        folded += [Preview("Steps", "\n".join(inner))]
    if typed and state == "failed" and log.count("\n") >= LINES_OF_FAILURE:
        shown.append(Preview("The end of the log", log_text(log, LINES_OF_FAILURE)))
    elif typed and not (step.ok and _has_document(result)):
        shown.append(Preview("", log))
    elif log or "ran" in result:
        folded.append(Preview("Log" if "log" in result else "Output", log))
    elif step.ok and "sheets" not in result:
        folded.append(_json("Result", result))
    return step_block(
        state,
        summary_of(cell, step.tool, step.arguments, plan),
        _notes(cell, step),
        remarks=_remarks(step, typed),
        folded=[each for each in folded if each.text],
        shown=[each for each in shown if each.text],
    )


def _has_document(result: Mapping[str, Any]) -> bool:
    """Whether the run left an `output.md`, which shows what its log would."""
    return any(output["path"].endswith("/output.md") for output in result.get("outputs", []))


def _state(step: CallStep) -> State:
    status = step.result.get("status")
    if step.tool.startswith("get_") and "error" not in step.result:
        return "done"  # its status is that of the thing that it looked at
    if step.denied or status == "cancelled" or (step.tool == "ask_user" and not step.ok):
        return "stopped"
    return "running" if status in _GOING else "done" if step.ok else "failed"


def _notes(cell: Cell, step: CallStep) -> list[str | Link]:
    result = step.result
    notes: list[str | Link] = []
    if result.get("cached"):
        notes.append("cached")
    elif isinstance(seconds := result.get("duration_seconds"), int | float):
        notes.append(duration(seconds))
    if "ran" in result and result.get("status") in _GOING:
        notes.append("still running" if result["status"] == "timeout" else result["status"])
    if result.get("status") == "not_run":
        notes.append("saved, not run")
    if result.get("cache_reason") != _FIRST_RUN:
        notes.append(str(result.get("cache_reason") or ""))
    if result.get("isolated") is False:
        notes.append("not isolated")
    if step.tool == "ask_user":
        notes.append(result.get("answer", ""))
    if step.ok and isinstance(result.get("total"), int):
        notes.append(f"{result['total'] or 'none'} found")
    if isinstance(script_id := result.get("script_id"), str):
        with suppress(UserError):  # it has since been removed
            catalog = scripts(cell.project)
            main = catalog.path(script_id) / MAIN_FILES[catalog.get(script_id).type]
            notes.append(cell.link(main, "script"))
    if step.ok and step.tool in ("write_file", "edit_file") and "file_id" in result:
        notes.append(cell.link(result["file_id"], "open"))
    if isinstance(result.get("log_path"), str) and result["log_path"]:
        notes.append(cell.link(result["log_path"], "log"))
    return notes


def _remarks(step: CallStep, typed: bool) -> list[str]:
    result = step.result
    remarks = [] if typed or step.ok else [str(result.get("error") or "")]
    if typed and isinstance(result.get("warnings"), list):
        remarks += map(str, result["warnings"])
    if "ran" in result and result.get("status") in _GOING:
        remarks.append(f"To follow it: `%agent_show @analysis_node:{result['analysis_node_id']}`")
    return remarks


def _json(title: str, value: Mapping[str, Any]) -> Preview:
    text = json.dumps(value, indent=2, ensure_ascii=False) if value else ""
    cut = len(text) > LONGEST_RESULT
    return Preview(title, f"{text[:LONGEST_RESULT]}\n…" if cut else text, "json")
