"""Handing a task to a fresh agent."""

from jupyter_agent.errors import UserError
from jupyter_agent.tools.arguments import Name
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.declaration import SubAgent
from jupyter_agent.tools.definition import builtin


# The text is structural because its author saw only what had passed the checkpoint.
@builtin(
    "read",
    replay="never",
    label="Delegate: {task}",
    view="nested",
    structural=("agent_type", "text"),
)
def run_subagent(ctx: Context, agent_type: SubAgent, task: Name) -> Result:
    """Give a task to a fresh agent that can only read, and get its report. Use `explore` to
    search many files without filling this conversation, and `review` for a second opinion on an
    analysis that matters. For one or two look-ups, make the calls yourself.

    Args:
        task: All that it needs, with ids and claims to check: it sees none of this conversation.
    """
    if ctx.delegate is None:
        raise UserError("A sub-agent can be run only by the model, in a conversation.")
    return {"agent_type": agent_type, "text": ctx.delegate(ctx, agent_type, task)}
