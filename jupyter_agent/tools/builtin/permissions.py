"""Changing a conversation's mode, and checking the audit chain."""

from jupyter_agent.errors import UserError
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.settings import Mode
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin


@builtin(
    replay="never", always_asks="a change of mode always needs a person's yes", changes_mode=True
)
def set_permission_mode(ctx: Context, mode: Mode) -> Action:
    """Change this conversation's mode, only when the person asks for that. `default` asks before
    acting, `readonly` refuses all but reading, and `audit` also logs reads, arguments and results.
    """
    permissions = ctx.permissions
    if permissions is None:
        raise UserError(
            "The mode cannot be changed here, because there is no conversation.",
            hint="Set `mode` in the settings, or JUPYTER_AGENT_MODE.",
        )

    def perform() -> Result:
        permissions.mode = mode
        return {"mode": mode, "message": f"This conversation is now in {mode} mode."}

    summary = f"Change this conversation's mode from {ctx.mode} to {mode}"
    return Action(Plan(frozenset(), summary), perform)


@builtin("read", replay="list", evidence=("checked", "broken_at"))
def verify_audit_chain(ctx: Context) -> Result:
    """Check that no entry in this user's audit log was edited, removed or reordered."""
    found = AuditChain(ctx.project).verify()
    return {
        "ok": found.broken_at is None,
        "checked": found.checked,
        "broken_at": found.broken_at,
        "message": found.problem or f"All {found.checked} entries are as they were written.",
    }
