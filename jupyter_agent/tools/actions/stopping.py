"""The action that stops a node's runs."""

from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.nodes import nodes
from jupyter_agent.runs.reading import get_run, latest_run, list_runs
from jupyter_agent.runs.supervision import hand_over
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import counted


def stopping(ctx: Context, node_id: str, run_id: str = "") -> Action:
    """Stop one run of a node, or all that it has in progress."""
    project = ctx.project
    nodes(project).require(node_id)

    def perform() -> Result:
        # This also recovers the run if the database was lost.
        latest = latest_run(project, node_id)
        active = list_runs(project, node_id, limit=None, active=True)
        runs = [run for run in active if run_id in ("", run.id)]
        supervisor = supervisor_of(project)
        try:
            supervisor.stop([run.id for run in runs])
        finally:
            if not supervisor.queue.is_empty():
                hand_over(project)
        after = [supervisor.seen(run) for run in runs]
        stopped = [run.id for run in after if run.status == "cancelled"]
        last = after[0] if after else get_run(project, run_id) if run_id else latest
        return {
            "analysis_node_id": node_id,
            "run_id": last.id if last else None,
            "status": last.status if last else "not_run",
            "stopped": stopped,
            "message": f"Stopped {counted(len(stopped), 'run')} of `{node_id}`."
            if stopped
            else f"`{run_id or node_id}` was not running.",
        }

    return Action(Plan(frozenset({"analysis_node"}), f"Stop {node_id} {run_id}".strip()), perform)
