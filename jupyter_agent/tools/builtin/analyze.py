"""Saving and running a script in one call, on one card."""

import dataclasses
import os
from typing import Any

from jupyter_agent.project.ids import numbered, slug
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.scripts import ScriptType, scripts
from jupyter_agent.runs.unused import QUICK
from jupyter_agent.tools.actions.cells import ScriptCell, draft
from jupyter_agent.tools.actions.previews import diff_preview
from jupyter_agent.tools.actions.running import RUN_EVIDENCE, running
from jupyter_agent.tools.arguments import Name, TemplateId
from jupyter_agent.tools.builtin.nodes import Timeout
from jupyter_agent.tools.calls import Action
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin


@builtin(
    "write",
    "analysis_node",
    replay="node",
    makes="script",
    label="Run {name}",
    drafting="Writing a script…",
    evidence=RUN_EVIDENCE,
    structural=("params_updated",),
    core=("name", "code", "inputs", "packages", "script_type"),
    # On a laptop's CPU, these would take longer to read than the question and its table.
    core_omits=(
        *("request_param", "resolved_inputs", "params_json", "params_updated", "outputs"),
        *("log_path", "workspace_dir", "run_dir", "command_path", "params_path"),
        *("analysis_node_id", "run_id", "supervised_by", "duration_seconds", "cache_reason"),
    ),
)
def analyze(
    ctx: Context,
    name: Name,
    code: Name,
    inputs: dict[str, Any] | None = None,
    packages: list[str] | None = None,
    description: str = "",
    script_type: ScriptType = "python",
    container_template_id: TemplateId = "",
    spec: str = "",
    network: bool = False,
    timeout_seconds: Timeout = 600,
) -> Action:
    """Save code as a script and run it, as a notebook cell: each input is a variable, and a table
    is a data frame. Returns what it printed and showed. To mend it, call again with the same name.

    Args:
        name: A few words, such as `top-stores`.
        inputs: Each variable's name and value, as in {"sales": "@file:sales.csv", "least":
            "@var:cutoff"}. A table may be {"file": ID, "sheet": NAME, "options": {...}}, or
            a query, {"database", "sql", "params"}; with "lazy": true it is a Parquet file's path.
        packages: Only those that the template lacks, such as `scipy`.
        network: Only for downloads.
    """
    name = name.strip()
    script_id = ctx.own_scripts.get(name) or _free_id(ctx, name)
    cell = ScriptCell(
        name,
        code,
        script_type,
        inputs or {},
        description=description,
        template=container_template_id,
        spec=spec,
        network=network,
        packages=packages or (),
    )
    made = draft(ctx, cell, script_id, source=QUICK)

    def save() -> str:
        ctx.own_scripts[name] = script_id
        return made.save()

    action = running(ctx, made.work, save=save, timeout=timeout_seconds)
    assert made.work.script
    main = made.work.script.main_file
    before, after = made.replaced.get(main), made.work.script.files[main]
    previews, summary = action.plan.previews, f"Run {script_id}"
    if before not in (None, after) and not main.endswith(".ipynb"):
        assert before is not None
        diff = diff_preview(main, before.decode(errors="replace"), after.decode(errors="replace"))
        previews = tuple(diff if each.title == main else each for each in previews)
        summary = f"Change and run {script_id}"
    plan = dataclasses.replace(action.plan, summary=summary, previews=previews)
    return dataclasses.replace(action, plan=plan)


def _free_id(ctx: Context, name: str) -> str:
    """One that the script and its node can share, so that the model has one id to keep."""
    folders = scripts(ctx.project).folder, nodes(ctx.project).folder
    ids = numbered(slug(name))
    return next(each for each in ids if not any(os.path.lexists(f / each) for f in folders))
