"""The single entry point for tool calls: validate, plan, decide, approve, run, redact, audit."""

import dataclasses
import json
import re
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from jupyter_agent.errors import Denied, OutOfBounds, Quoting, UserError, explained
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.guard.plan import Plan
from jupyter_agent.guard.policy import Decision, decide
from jupyter_agent.project.home import user_name
from jupyter_agent.project.references import parse_reference
from jupyter_agent.tools import gate
from jupyter_agent.tools.calls import Action, Call, Done, Outcome, Result, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.effects import Effects
from jupyter_agent.tools.images import without_images
from jupyter_agent.tools.limits import LOG_BYTES, json_safe, within_limits
from jupyter_agent.tools.registry import find_tool
from jupyter_agent.wording import shortened

# The effects that may hold a credential.
_TEXTS = ("log", "error", "hint", "warnings", "notes", "values", "request_param")


def call_tool(
    ctx: Context, tool: str | Tool, arguments: Mapping[str, Any] | None = None, *objects: Any
) -> Outcome:
    """Make one call. An error that someone can act on is in the outcome; a bug is raised.

    `objects` are for an internal tool.
    """
    call = Call(tool if isinstance(tool, str) else tool.name, arguments or {})
    with closing(_dispatch([_Dispatch(ctx, call, tool, objects)])) as outcomes:
        [outcome] = outcomes
    return outcome


def call_many(ctx: Context, calls: Iterable[Call]) -> Generator[Outcome, None, None]:
    """Start calls in order, and yield each outcome when it is ready.

    A call that starts a run doesn't hold up the next one, unless that may depend on it. An
    interrupt, or closing the generator early, stops the runs that are being waited for.
    """
    return _dispatch(_Dispatch(ctx, call, call.tool) for call in calls)


def _dispatch(dispatches: Iterable["_Dispatch"]) -> Generator[Outcome, None, None]:
    going: list[_Dispatch] = []
    try:
        for dispatch in dispatches:
            dispatch.prepare()
            if any(dispatch.may_depend_on(earlier) for earlier in going):
                yield from _wait_for(going)
                dispatch.prepare()
            going.append(dispatch)
            if outcome := dispatch.start():
                going.pop()
                yield outcome
        yield from _wait_for(going)
    except BaseException as error:
        for dispatch in going:
            dispatch.abandon("crashed" if isinstance(error, Exception) else "interrupted")
        raise


def _wait_for(going: list["_Dispatch"]) -> Generator[Outcome, None, None]:
    began = time.monotonic()
    while going:
        for dispatch in list(going):
            if outcome := dispatch.poll():
                going.remove(dispatch)
                yield outcome
        if going:  # The pause grows, so short runs are noticed quickly and long ones cost little.
            time.sleep(min(0.2, max(0.003, (time.monotonic() - began) / 30)))


class _Dispatch:
    """The state of one call as it passes through the dispatcher."""

    def __init__(
        self, ctx: Context, call: Call, wanted: str | Tool, objects: Sequence[Any] = ()
    ) -> None:
        self.call, self.wanted, self.objects = call, wanted, objects
        self.safe_call = Call(call.tool, ctx.redactor.value(call.arguments), call.id)
        self.ctx = dataclasses.replace(ctx, call=self.safe_call)
        self.tool: Tool | None = None
        self.action: Action | None = None
        self.error: UserError | None = None
        self.decision: Decision | None = None
        self.waiting: Waiting | None = None
        self.entry: int | None = None  # the audit entry of the decision
        self.began = time.monotonic()

    def prepare(self) -> None:
        self.action = self.error = self.decision = None
        try:
            self.tool = tool = find_tool(self.ctx, self.wanted)
            # What is refused outright is not even planned.
            decision = decide(tool.needs, self.ctx.caller(tool.name))
            if decision.verdict == "deny":
                self.decision = decision
                raise gate.refusal(self.ctx, self.call, tool.needs, decision)
            self.action = self._plan()
        except (UserError, OSError) as error:
            self.error = explained(error)
        self._name()

    def _plan(self) -> Action:
        assert self.tool
        return gate.plan_call(self.ctx, self.tool, self.call, self.objects)

    def _name(self) -> None:
        tool, call = self.tool, self.safe_call
        planned = tool and (tool.plans or tool.internal) and self.action
        summary = self.ctx.redactor.code(planned.plan.summary) if planned else ""
        label = summary or _label(self.ctx, tool, call)
        self.safe_call = dataclasses.replace(call, label=label, view=tool.view if tool else "")

    def may_depend_on(self, earlier: "_Dispatch") -> bool:
        if self.action is None or self.action.plan.only_reads or earlier.waiting is None:
            return True
        previews = [preview.text for preview in self.action.plan.previews]
        text = json.dumps([self.call.arguments, previews], ensure_ascii=False, default=str)
        return any(subject in text for subject in earlier.waiting.subjects)

    def start(self) -> Outcome | None:
        """Decide and perform. None means that the call has started something to wait for."""
        if self.error:
            return self._finish(self.error)
        assert self.tool and self.action
        try:
            self.action, self.decision = gate.settle(
                self.ctx, self.tool, self.call, self.action, self._plan
            )
            if self.decision.verdict != "allow":
                raise gate.refusal(self.ctx, self.call, self.action.plan, self.decision)
            # The audit entry comes first, so that a kill cannot leave work unrecorded.
            if not self.action.plan.only_reads:
                self.entry = self._audit("started")
            self.began = time.monotonic()
            self.ctx.observer.started(self.safe_call, gate.shown(self.ctx, self.action.plan))
            result = self.action.perform()
        except (UserError, OSError) as error:
            return self._finish(explained(error))
        if not isinstance(result, Done | Waiting):
            result = Done(result if isinstance(result, dict) else {"result": result})
        plan = gate.performed(self.ctx, self.tool, self.call, self.action.plan, result.locks)
        self.action = dataclasses.replace(self.action, plan=plan)
        if isinstance(result, Waiting):
            self.waiting = result
            return None
        return self._finish(result)

    def poll(self) -> Outcome | None:
        assert self.waiting
        try:
            result = self.waiting.poll()
        except (UserError, OSError) as error:
            return self._finish(explained(error))
        return None if result is None else self._finish(result)

    def abandon(self, why: str) -> None:
        if self.waiting and why == "interrupted":
            self.waiting.stop()
        self.decision = self.decision or Decision("deny", "approval", f"it was {why} first")
        self._finish(UserError(f"{self.call.tool} was {why}.", status="cancelled"), why)

    def _finish(self, ended: Done | UserError, how: str = "") -> Outcome:
        outcome = self._outcome(ended)
        refused = isinstance(ended, Denied | OutOfBounds)
        if isinstance(ended, OutOfBounds) and not self.entry:
            self.decision = Decision("deny", "path", ended.message)
        asked = self.decision and self.decision.rule == "approval"
        if refused or asked or self.entry or self.ctx.mode == "audit":
            try:
                self._audit(how or ("refused" if refused else outcome.effects.status), outcome)
            except (UserError, OSError) as error:
                outcome = self._outcome(self._unaudited(ended, explained(error)))
        self.ctx.observer.finished(outcome)
        return outcome

    def _unaudited(self, ended: Done | UserError, why: UserError) -> Done | UserError:
        """Return the result of a call whose end could not be written to the audit log.

        Work that was done is still reported, but a read that had to be logged is withheld.
        """
        if isinstance(ended, UserError):
            return ended
        if not self.entry:
            return why
        note = f"The call's end is missing from the audit log. {why}"
        return ended.adding({"message": Quoting.join(ended.result.get("message", ""), note)})

    def _outcome(self, ended: Done | UserError) -> Outcome:
        ctx, tool, redact = self.ctx, self.tool, self.ctx.redactor.value
        error = None
        if isinstance(ended, UserError):
            message, discreet = redact([ended.message, ended.wordings.discreet])
            error = type(ended)(message, hint=redact(ended.hint), discreet=discreet)
            hint = {"hint": ended.hint} if ended.hint else {}
            status = ended.fields.get("status") if tool and tool.builtin else None
            ended = Done(
                {**self._ids(), **ended.fields, "error": ended.wordings, **hint},
                Effects(status=status or "error", error=message, hint=error.hint),
            )
        marked = json_safe(ended.result)
        whole = redact(marked)
        shared = result = within_limits(whole)
        if ctx.project.settings.share == "schema":
            marks = (tool.structural, tool.builtin) if tool else ()
            shared = within_limits(ctx.checkpoint.result(marked, *marks))
        effects = ended.effects
        texts = redact(json_safe({name: getattr(effects, name) for name in _TEXTS}))
        texts["log"] = texts["log"][-LOG_BYTES:]
        return Outcome(
            self.safe_call,
            tool,
            gate.shown(ctx, self.action.plan) if self.action else None,
            effects.model_copy(update=texts),
            tool.evidence_in(result) if tool else "",
            result,
            whole,
            shared,
            error,
            time.monotonic() - self.began,
            self.waiting.stop if self.waiting and effects.status == "timeout" else None,
        )

    def _ids(self) -> Result:
        """The call's id arguments, as a result that succeeded would echo them."""
        return {
            key: found.id if (found := parse_reference(value)) and not found.variable else value
            for key, value in self.call.arguments.items()
            if key.endswith("_id")
        }

    def _audit(self, status: str, outcome: Outcome | None = None) -> int:
        ctx = self.ctx
        plan = self.action.plan if self.action else self.tool.needs if self.tool else None
        plan = plan or Plan(frozenset())
        decision = self.decision or Decision("deny", "registry", "it is not offered, or not valid")
        entry: dict[str, Any] = {
            "way_in": ctx.way_in,
            "conversation_id": ctx.conversation_id,
            "mode": ctx.mode,
            "tool": self.call.tool,
            "summary": plan.summary,
            "operations": sorted({*plan.operations, *plan.needs}),
            "code_hash": plan.code_hash,
            "template": plan.template,
            "decision": "allow" if decision.verdict == "allow" else "deny",
            "rule": decision.rule,
            "reason": decision.reason,
            "decided_by": (ctx.user or user_name())
            if decision.rule == "confirmed"
            else decision.by,
            "outcome": status,
            "user": ctx.user,
            "started_in": self.entry,
            "run_id": outcome and outcome.effects.run_id,
        }
        if ctx.mode == "audit":
            logged = outcome and without_images(outcome.result)
            entry |= {"arguments": json_safe(self.call.arguments), "result": logged}
        given = {key: value for key, value in entry.items() if value not in (None, "")}
        return AuditChain(ctx.project).append(**ctx.redactor.value(given))


def _label(ctx: Context, tool: Tool | None, call: Call) -> str:
    """The line for a call whose plan has no summary, or that has no plan."""

    def subject(match: re.Match[str]) -> str:
        text = " ".join(str(call.arguments.get(match[1]) or "").split())
        text = text.removeprefix("@file:").removeprefix(f"{ctx.project.root}/")
        # A run's output goes by its node and its name.
        return shortened(
            re.sub(r"^analysis/nodes/([^/]+)/(?:runs/[^/]+/)?output/", r"\1/", text), 100
        )

    label = tool and tool.label
    if not label:
        named = (key for key in call.arguments if key == "name" or key.endswith(("_id", "path")))
        label = f"{call.tool.replace('_', ' ').capitalize()} {{{next(named, '_')}}}"
    return re.sub(r"{(\w+)}", subject, label).strip()
