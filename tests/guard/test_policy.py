import pytest

from jupyter_agent.guard.plan import Plan
from jupyter_agent.guard.policy import Caller, decide

READ = Plan(frozenset({"read"}))
RUN = Plan(frozenset({"write", "analysis_node"}))
ASKS = Plan(frozenset({"write"}), always_asks="it could steer")
MODE = Plan(frozenset(), always_asks="always", changes_mode=True)
ALL = frozenset({"write", "analysis_node"})


@pytest.mark.parametrize(
    ("plan", "caller", "verdict", "rule"),
    [
        (READ, {}, "allow", "read"),
        (READ, {"role": "readonly", "mode": "readonly"}, "allow", "read"),
        (READ, {"override": "ask"}, "ask", "override"),
        (READ, {"override": "deny", "confirmed": True}, "deny", "override"),
        (RUN, {}, "ask", "ask"),
        (RUN, {"mode": "audit"}, "ask", "ask"),
        (RUN, {"grants": frozenset({"write"})}, "ask", "ask"),
        (RUN, {"grants": ALL}, "allow", "grant"),
        (RUN, {"grants": ALL, "override": "ask"}, "ask", "override"),
        (RUN, {"grants": ALL, "override": "deny"}, "deny", "override"),
        (RUN, {"override": "allow"}, "allow", "override"),
        (RUN, {"role": "operator", "confirmed": True}, "allow", "confirmed"),
        (RUN, {"mode": "readonly", "grants": ALL, "override": "allow"}, "deny", "mode"),
        (RUN, {"mode": "readonly", "confirmed": True}, "deny", "mode"),
        (RUN, {"role": "readonly", "mode": "readonly", "confirmed": True}, "deny", "role"),
        (ASKS, {"grants": ALL, "override": "allow"}, "ask", "always_asks"),
        (MODE, {"mode": "readonly", "confirmed": True}, "ask", "always_asks"),
        (MODE, {"role": "operator"}, "deny", "role"),
    ],
)
def test_decisions(plan, caller, verdict, rule):
    decision = decide(plan, Caller(**{"role": "admin", "mode": "default"} | caller))
    assert (decision.verdict, decision.rule) == (verdict, rule)
    assert decision.reason
