"""A script, and a node with its latest run."""

from pathlib import Path
from typing import Any

from jupyter_agent.agent.turn import CallStep
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.calls import call_block
from jupyter_agent.notebook.views.files import LONGEST_DOCUMENT, markdown_block
from jupyter_agent.notebook.views.results import result_blocks
from jupyter_agent.notebook.views.status import moment
from jupyter_agent.notebook.views.steps import Ongoing
from jupyter_agent.project.references import Reference
from jupyter_agent.project.scripts import language_of
from jupyter_agent.rendering.parts import (
    code_block,
    heading_block,
    quiet_block,
    step_block,
)
from jupyter_agent.rendering.tables import facts_block, listing_block
from jupyter_agent.reports.warnings import warnings_of
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.reading import latest_run, list_runs
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.waiting import follow
from jupyter_agent.tools.actions.waiting import run_done
from jupyter_agent.tools.builtin.nodes import get_analysis_node
from jupyter_agent.tools.builtin.scripts import get_script
from jupyter_agent.tools.calls import Progress
from jupyter_agent.wording import as_text


def show_script(cell: Cell, script_id: str) -> None:
    script = cell.call(get_script, script_id=script_id)
    schema, kind, main = script["io_schema"], script["script_type"], script["script_file_path"]
    link = cell.link(main, script["script_name"])
    blocks = [
        heading_block(link, f"{kind} script", script["container_template_id"] or ""),
        markdown_block(cell, script["description"]),
    ]
    if inputs := schema.get("inputs"):
        rows = [
            [
                each["name"],
                each.get("type", "string") + (", several" if each.get("multiple") else ""),
                _default(each),
                each.get("description") or each.get("label", ""),
            ]
            for each in inputs
        ]
        blocks.append(listing_block(["input", "type", "default", ""], rows))
    if outputs := schema.get("outputs"):
        rows = [[each["name"], each["path"]] for each in outputs]
        blocks.append(listing_block(["output", "file"], rows))
    if wanted := script.get("locked_packages") or script.get("packages"):
        blocks.append(quiet_block(f"Packages: {', '.join(wanted)}"))
    blocks.append(code_block(cell.link(main), _text(cell, main), language_of(main)))
    blocks.append(quiet_block(f"Run it with: %agent_run {Reference('script', script_id)} --form"))
    cell.output.add(*blocks)


def show_node(cell: Cell, node_id: str) -> None:
    node = cell.call(get_analysis_node, analysis_node_id=node_id)
    link = cell.link(node["workspace_dir"], node["node_name"])
    script = node.get("script_id") and f"of the script {node['script_id']}"
    blocks = [heading_block(link, f"node {script}" if script else "command node")]
    if node.get("request_param"):
        blocks.append(facts_block({k: as_text(v) for k, v in node["request_param"].items()}))
    if not script:
        blocks.append(code_block("", _text(cell, node["command_path"]), "bash"))
    cell.output.add(*blocks)
    active = list_runs(cell.project, node_id, limit=1, active=True)
    if run := active[0] if active else latest_run(cell.project, node_id):
        _show_run(cell, run)
    else:
        cell.output.add(quiet_block("It has not run yet."))


def _show_run(cell: Cell, run: Run) -> None:
    """Follow a run to its end, and show it. A failed run does not fail this cell."""
    project = cell.project
    summary = f"The run of {moment(run.submitted)}"
    ongoing = Ongoing(cell, summary, run.started or run.submitted)
    try:
        for run in follow(project, run):  # noqa: B020
            if not run.ended:
                log = log_tail(project, run)
                ongoing.update(Progress(run.status, run.held, log, run.node_id, run.id))
    except BaseException:
        ongoing.end(step_block("aside", summary, ["no longer followed here, and it goes on"]))
        raise
    effects = run_done(project, run, reason=run.cache_reason).effects
    warnings = [each.text for each in warnings_of(project, [run])]
    effects = effects.model_copy(update={"warnings": warnings})
    step = CallStep(tool="", arguments={}, result={}, label=summary, effects=effects)
    ongoing.end(call_block(cell, step, typed=True))
    cell.output.add(*result_blocks(cell, effects, typed=True))
    if not step.ok:
        cell.warn(f"{effects.error or 'It did not succeed.'} {effects.hint}".strip())


def _text(cell: Cell, path: str) -> str:
    real: Path = cell.project.files.readable(path)
    with real.open(encoding="utf-8", errors="replace") as file:
        return file.read(LONGEST_DOCUMENT) + ("\n[… cut here]" if file.read(1) else "")


def _default(declared: dict[str, Any]) -> str:
    if declared.get("default") is not None:
        return as_text(declared["default"])
    return "required" if declared.get("required", True) else ""
