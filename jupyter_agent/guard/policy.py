"""Whether a plan is allowed, refused or asked about. The first rule that applies decides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.settings import Grant, Mode, Operation, Override, Role


@dataclass(frozen=True)
class RecordedCall:
    """What a recording says of the call that is being replayed."""

    operations: frozenset[Operation]
    code_hash: str


@dataclass(frozen=True)
class Caller:
    """All that the policy knows about a caller."""

    role: Role
    mode: Mode
    override: Override | None = None  # This is the tool's entry under `[tools]`.
    grants: frozenset[Grant] = frozenset()
    confirmed: bool = False  # a person typed or clicked this call, or their client confirmed it
    # Only in a replay:
    remembered: bool = False  # this person has approved this very work before
    recorded: RecordedCall | None = None


@dataclass(frozen=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    rule: str
    reason: str
    by: str = "policy"


@dataclass(frozen=True)
class Rule:
    name: str
    verdict: Literal["allow", "ask", "deny"]
    applies: Callable[[Plan, Caller], object]
    reason: str


# Denials come first, so a denial beats any allowance.
RULES = (
    Rule(
        "role",
        "deny",
        lambda plan, who: who.role == "readonly" and not plan.only_reads,
        "the role `readonly` may only read",
    ),
    Rule(
        "role",
        "deny",
        lambda plan, who: plan.changes_mode and who.role != "admin",
        "only the role `admin` may change the mode",
    ),
    Rule(
        "mode",
        "deny",
        lambda plan, who: who.mode == "readonly" and not (plan.only_reads or plan.changes_mode),
        "the mode `readonly` refuses all but reading",
    ),
    Rule(
        "override",
        "deny",
        lambda plan, who: who.override == "deny",
        "the settings deny it under `[tools]`",
    ),
    Rule(
        "confirmed",
        "allow",
        lambda plan, who: who.confirmed and not plan.changes_mode,
        "a person made or confirmed this call",
    ),
    Rule("always_asks", "ask", lambda plan, who: plan.always_asks, "{always_asks}"),
    Rule(
        "override",
        "ask",
        lambda plan, who: who.override == "ask",
        "the settings say under `[tools]` to ask",
    ),
    Rule(
        "override",
        "allow",
        lambda plan, who: who.override == "allow",
        "the settings allow it under `[tools]`",
    ),
    Rule("read", "allow", lambda plan, who: plan.only_reads, "it only reads"),
    Rule("grant", "allow", lambda plan, who: who.grants >= set(plan.needs), "it was granted"),
    Rule("remembered", "allow", lambda plan, who: who.remembered, "it was approved before"),
    Rule(
        "recorded",
        "allow",
        lambda plan, who: (
            "recorded" in who.grants
            and who.recorded
            and who.recorded.code_hash == plan.code_hash
            and who.grants | who.recorded.operations >= set(plan.without_install.needs)
        ),
        "it is what the recording holds",
    ),
    Rule("ask", "ask", lambda plan, who: True, "it needs {missing}"),
)


def decide(plan: Plan, who: Caller) -> Decision:
    rule = next(rule for rule in RULES if rule.applies(plan, who))
    missing = ", ".join(f"`{each}`" for each in plan.needs if each not in who.grants)
    reason = rule.reason.format(always_asks=plan.always_asks, missing=missing)
    return Decision(rule.verdict, rule.name, reason)
