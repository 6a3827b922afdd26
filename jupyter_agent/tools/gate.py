"""From a call to an action that may go ahead: validate, plan, decide, approve."""

import dataclasses
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jupyter_agent.errors import Denied, NobodyToAsk, UserError
from jupyter_agent.guard.approval_notes import ApprovalNotes
from jupyter_agent.guard.plan import Plan, Preview, in_words
from jupyter_agent.guard.policy import Decision, decide
from jupyter_agent.guard.requests import Person, Request, Requests
from jupyter_agent.tools.actions.previews import values_preview
from jupyter_agent.tools.calls import Action, Call
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import Tool

# How often to ask again about code that keeps changing while it is shown.
MOST_ASKS = 5
_DENIED = "Denied"
_AND_RUN = "approved, and to be run"


def plan_call(ctx: Context, tool: Tool, call: Call, objects: Sequence[Any] = ()) -> Action:
    """Check the arguments and work out what the call would do. This changes nothing."""
    if tool.internal:
        action: Action = tool(ctx, *objects, **call.arguments)
    elif tool.plans:
        action = tool.bind(ctx, call.arguments)()
    else:
        return Action(_plain_plan(tool, call), tool.bind(ctx, call.arguments))
    plan = dataclasses.replace(
        action.plan,
        operations=action.plan.operations | tool.needs.operations,
        always_asks=action.plan.always_asks or tool.needs.always_asks,
        changes_mode=tool.needs.changes_mode,
    )
    return dataclasses.replace(action, plan=plan)


def settle(
    ctx: Context, tool: Tool, call: Call, action: Action, plan_again: Callable[[], Action]
) -> tuple[Action, Decision]:
    """Decide on a call, asking a person if need be.

    The verdict is `ask` only if nobody is there to ask.
    """
    caller = ctx.caller(tool.name)
    if ctx.way_in == "replay" and not action.plan.only_reads:
        remembered = ApprovalNotes(ctx.project).has(tool.name, action.plan, call.arguments)
        caller = dataclasses.replace(caller, remembered=remembered, recorded=ctx.recorded)
    action, decision = _ask_until_unchanged(
        ctx, call, action, plan_again, decide(action.plan, caller)
    )
    # "Allow for this conversation" is a person's yes too. A grant in the settings is not.
    allowed = decision.rule == "grant" and set(action.plan.needs) - set(ctx.project.settings.allow)
    by_person = decision.verdict == "allow" and (decision.rule == "approval" or allowed)
    if by_person and ctx.way_in in ("model", "replay"):
        with suppress(UserError):  # Without the note, a replay asks again.
            ApprovalNotes(ctx.project).add(tool.name, action.plan, call.arguments)
    return action, decision


def performed(ctx: Context, tool: Tool, call: Call, plan: Plan, locks: Mapping[str, bytes]) -> Plan:
    """Return the plan as a replay will make it: packages installed, and their locks as code."""
    after = dataclasses.replace(plan.without_install, code={**plan.code, **locks})
    with suppress(UserError):  # Whoever approved the packages approved their versions.
        if locks and (notes := ApprovalNotes(ctx.project)).has(tool.name, plan, call.arguments):
            notes.add(tool.name, after, call.arguments)
    return after


def _ask_until_unchanged(
    ctx: Context, call: Call, action: Action, plan_again: Callable[[], Action], decision: Decision
) -> tuple[Action, Decision]:
    for _ in range(MOST_ASKS):
        if decision.verdict != "ask" or ctx.person is None:
            return action, decision
        decision = _ask(ctx, ctx.person, call, action, decision)
        if decision.verdict == "deny":
            return action, decision
        approved, action = action.plan, plan_again()
        if action.plan == approved:
            if decision.reason == _AND_RUN and action.and_run:
                action = dataclasses.replace(action, perform=action.and_run)
            return action, decision
        # Ask about the new code even if the answer has just granted its operations.
        decision = Decision("ask", "changed", "it changed while you were being asked")
    return action, Decision("deny", "approval", "it kept changing while it was being approved")


def refusal(ctx: Context, call: Call, plan: Plan, decision: Decision) -> UserError:
    """Return the error for a decision that is not `allow`."""
    if decision.verdict == "deny":
        message = f"{call.tool} was refused: {decision.reason}."
        hint = "Do not try to do the same another way."
        if decision.reason.startswith(_DENIED):  # The person reads this too, under the step.
            message = decision.reason
            hint = "That is the person's answer. Follow any reason in it, and do not get round it."
        return Denied(message, hint=hint if ctx.way_in == "model" else "")
    if decision.rule != "ask":
        return NobodyToAsk(
            f"{call.tool} needs a person's approval, and nobody is here to ask: {decision.reason}."
        )
    needs: list[str] = list(plan.needs)
    if ctx.recorded and ctx.recorded.code_hash == plan.code_hash:
        further = plan.without_install.needs
        needs = ["recorded", *(each for each in further if each not in ctx.recorded.operations)]
    grants = ",".join(dict.fromkeys([*ctx.project.settings.allow, *needs]))
    return NobodyToAsk(
        f"{call.tool} was not run: {decision.reason}, and nobody is here to ask.",
        hint=f"To grant that ahead, set JUPYTER_AGENT_ALLOW={grants}",
    )


def shown(ctx: Context, plan: Plan) -> Plan:
    """Return the plan with credentials removed from all that a person sees of it."""
    redact = ctx.redactor.code
    previews = tuple(Preview(redact(p.title), redact(p.text), p.language) for p in plan.previews)
    return dataclasses.replace(plan, summary=redact(plan.summary), previews=previews)


def _ask(ctx: Context, person: Person, call: Call, action: Action, why: Decision) -> Decision:
    plan = action.plan
    safe = shown(ctx, plan)
    # A card offers no grant if it needs `network` only to install packages, because that grant
    # would also give the network to every later run.
    lasting = plan.without_install.needs
    only_to_install = set(plan.needs) - set(lasting) - ctx.caller(call.tool).grants
    request = Request(
        kind="approval",
        conversation_id=ctx.conversation_id,
        expires=time.time() + ctx.project.settings.approval_timeout,
        summary=safe.summary,
        tool=call.tool,
        arguments=ctx.redactor.value(call.arguments),
        code_hash=plan.code_hash,
        operations=list(plan.needs),
        reason=f"it would {in_words(plan.needs)}" if why.rule == "ask" else why.reason,
        previews=list(safe.previews),
        template=plan.template,
        isolation=plan.isolation,
        grantable=why.rule == "ask" and ctx.permissions is not None and not only_to_install,
        runnable=action.and_run is not None,
    )
    answer = Requests(ctx.project).put_to(person, request)
    if answer is None:
        return Decision("deny", "expired", "the request for approval expired unanswered")
    if answer.choice == "deny":
        reason = f"{_DENIED}: {answer.text}" if answer.text else f"{_DENIED}, with no reason given."
        return Decision("deny", "approval", reason, answer.by)
    if answer.choice == "allow" and request.grantable and ctx.permissions:
        ctx.permissions.grants.update(lasting)
        return Decision("allow", "approval", "allowed for this conversation", answer.by)
    return Decision(
        "allow", "approval", _AND_RUN if answer.choice == "run" else "approved", answer.by
    )


def _plain_plan(tool: Tool, call: Call) -> Plan:
    """Make a plan for a tool that has none, from its declared needs and the call's arguments."""
    plan: dict[str, Any] = {
        "summary": f"Call {tool.name}",
        "previews": (values_preview(call.arguments),) if call.arguments else (),
    }
    if not tool.builtin:
        plan["isolation"] = "Runs in this Python process, not isolated."
        try:
            source = inspect.getsource(tool.function)
        except (OSError, TypeError):  # It was made by `exec`, or is not written in Python.
            pass
        else:
            plan["code"] = {tool.name: source.encode()}
            plan["previews"] += (Preview(f"The tool {tool.name}", source, "python"),)
    return dataclasses.replace(tool.needs, **plan)
