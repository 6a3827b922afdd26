"""Fresh agents that only read, and hand back their final text."""

from __future__ import annotations

import dataclasses

from jupyter_agent.agent.active import ActiveTurn, Stopped
from jupyter_agent.agent.loop import Agent
from jupyter_agent.agent.prompt import read_task
from jupyter_agent.agent.repeats import Errors
from jupyter_agent.agent.turn import Turn
from jupyter_agent.tools.context import Context

# Named one by one, so that a new tool is never a sub-agent's by accident.
_READING = frozenset(
    {
        "get_analysis_node",
        "get_dataset",
        "get_script",
        "get_workflow",
        "inspect_variable",
        "list_files",
        "list_project_scripts",
        "list_resources",
        "project_status",
        "read_file_by_id",
        "recall_memory",
        "view_file",
    }
)
ALLOWLISTS = {
    "explore": _READING | {"get_container_template", "list_container_templates"},
    "review": _READING | {"get_report_context"},
}


def run_subagent(active: ActiveTurn, ctx: Context, agent_type: str, task: str) -> str:
    """Its tokens count toward the turn that asked for it, and so toward that turn's limit."""
    ctx = dataclasses.replace(ctx, allowlist=ALLOWLISTS[agent_type], delegate=None, call=None)
    turn = Turn(prompt=task)
    Agent(ctx, active, agent_type, read_task(ctx, task), turn, Errors()).run()
    if not turn.text:
        raise Stopped(f"The {agent_type} agent ended without an answer.")
    return turn.text
