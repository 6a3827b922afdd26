"""Fresh agents that only read, and hand back their final text."""

from __future__ import annotations

import dataclasses

from jupyter_agent.agent.active import ActiveTurn, Stopped
from jupyter_agent.agent.loop import Agent, OnOutcome
from jupyter_agent.agent.prompt import read_task
from jupyter_agent.agent.repeats import Errors
from jupyter_agent.agent.turn import Turn
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.registry import builtin_tools


def run_subagent(
    active: ActiveTurn, on_outcome: OnOutcome, ctx: Context, agent_type: str, task: str
) -> str:
    """Run a sub-agent and return its answer. Its cost counts toward the calling turn's limit."""
    allowed = frozenset(
        name for name, each in builtin_tools().items() if agent_type in each.subagents
    )
    ctx = dataclasses.replace(ctx, allowlist=allowed, delegate=None, call=None)
    turn = Turn(prompt=task)
    Agent(ctx, active, agent_type, read_task(ctx, task), turn, Errors(), on_outcome).run()
    if not turn.text:
        raise Stopped(f"The {agent_type} agent ended without an answer.")
    return turn.text
