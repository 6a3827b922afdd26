"""Running a workflow for a call: its plan, the wait for it, and stopping it."""

import dataclasses
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project.references import Reference
from jupyter_agent.project.scripts import Snapshot
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.workflows import DEFINITION_FILE, Workflow, definition_id, workflows
from jupyter_agent.project.workflows_wiring import wire
from jupyter_agent.reports.warnings import warnings_of
from jupyter_agent.runs import templates
from jupyter_agent.runs.cache import Cache
from jupyter_agent.runs.parameters import Resolver
from jupyter_agent.runs.reading import NOT_ISOLATED
from jupyter_agent.runs.records import producer
from jupyter_agent.runs.supervision import hand_over, kernel_is_closing, pause
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.workflows import drivers, results
from jupyter_agent.runs.workflows.driver import Driver
from jupyter_agent.runs.workflows.planning import Planned, PlannedStep, plan
from jupyter_agent.tools.actions.packages import Packages, with_installs
from jupyter_agent.tools.actions.previews import code_previews, values_preview
from jupyter_agent.tools.actions.queries import fetch, with_inputs, without_sql
from jupyter_agent.tools.calls import Action, Done, Progress, Result, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import counted, duration

REPORT_SECONDS = 0.25
# The dispatcher sleeps between polls, which short steps cannot afford. So a poll goes on while
# nodes end at least this often, and lets other calls have their turn this often.
QUIET_SECONDS = 0.5
TURN_SECONDS = 5


def running_workflow(
    ctx: Context,
    workflow_id: str,
    request: Mapping[str, Any],
    timeout: float,
    force: bool,
    *,
    workflow: Workflow | None = None,
    scripts: Mapping[str, Snapshot] | None = None,
) -> Action:
    """Plan a workflow's run. A replay passes `workflow` and `scripts` to override those on disk."""
    resolver = Resolver(ctx.project, ctx.variable, ctx.own_runs)
    workflow = workflow or workflows(ctx.project).get(workflow_id)
    planned = plan(resolver, workflow_id, workflow, wire(ctx.project, workflow, scripts), request)
    steps = planned.steps.values()
    packages = [Packages(ctx, step.wired.script, step.target) for step in steps]

    def perform() -> Waiting:
        # Images are pulled before anything runs, so that a failed pull cannot stop the workflow
        # halfway.
        for target in {s.target.template_id: s.target for s in planned.steps.values()}.values():
            templates.prepare(ctx.project, target, lambda e: ctx.report(Progress("preparing", e)))
        locks: dict[str, bytes] = {}
        for step, each in zip(steps, packages, strict=True):
            step.wired = dataclasses.replace(step.wired, script=each.installed())
            locks |= each.save_lock()
        fetch(ctx, planned.queries)
        ctx.before_runs(ctx, planned.ahead(), Cache(ctx.project))
        wait = _Wait(ctx, Driver.begin(ctx.project, planned, force or ctx.force, ctx.user), timeout)
        named = json.dumps({"workflow_id": workflow_id}, ensure_ascii=False)[1:-1]
        subjects = (f"{workflow_id}.", f"@workflow:{workflow_id}", named)
        return Waiting(wait.poll, wait.stop, subjects, locks)

    return Action(
        with_installs(with_inputs(_plan(ctx, planned), planned.queries), packages), perform
    )


def stopping_workflow(ctx: Context, workflow_id: str) -> Action:
    workflows(ctx.project).require(workflow_id)

    def perform() -> Result:
        was_going, runs = drivers.stop(ctx.project, workflow_id)
        if not supervisor_of(ctx.project).queue.is_empty():
            hand_over(ctx.project)
        message = f"Stopped `{workflow_id}`." if was_going else f"`{workflow_id}` was not running."
        return {"workflow_id": workflow_id, "stopped": runs, "message": message}

    return Action(Plan(frozenset({"analysis_node"}), f"Stop the workflow {workflow_id}"), perform)


def _plan(ctx: Context, planned: Planned) -> Plan:
    steps, definition = planned.steps.values(), planned.workflow.to_json()
    previews = [Preview("Steps", "\n".join(map(_step_line, steps)))]
    code = {definition_id(planned.id): definition.encode()}
    for script in {step.wired.script.id: step.wired.script for step in steps}.values():
        code |= script.by_file_id()
        previews += (
            dataclasses.replace(each, title=f"{script.id}/{each.title}")
            for each in code_previews(script)
        )
    previews.append(Preview(DEFINITION_FILE, _compact(planned.workflow.as_written()), "json"))
    if planned.request_param:
        previews.append(values_preview(without_sql(planned.request_param, planned.queries)))
    operations: set[Operation] = {"analysis_node"}
    places: dict[str, list[str]] = {}
    for step in steps:
        operations |= templates.further_operations(isolated=step.isolated, network=step.network)
        probe = templates.require_usable(ctx.project, step.target)
        line = templates.describe_isolation(step.target, probe, network=step.network)
        places.setdefault(line, []).append(step.id)
    lines = [f"{', '.join(names)}: {line}" for line, names in places.items()]
    return Plan(
        frozenset(operations),
        f"Run the workflow {planned.id}",
        tuple(previews),
        code,
        ", ".join(dict.fromkeys(step.target.template_id for step in steps)),
        " ".join(lines if len(lines) > 1 else places),
    )


def _step_line(step: PlannedStep) -> str:
    wired, count = step.wired, len(step.labels)
    nodes = counted(count, "node")
    if wired.scatter and wired.scatter.kind == "output":
        nodes = f"a node for each file from {wired.scatter.name}"
    after = f", after {' and '.join(wired.step.needs)}" if wired.step.needs else ""
    return f"{step.id}: {wired.script.id}, {nodes}{after}"


def _compact(fields: Mapping[str, Any]) -> str:
    """JSON with a line for each field or step, so that 500 files don't bury the code."""

    def text(value: Any) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n  " + ",\n  ".join(map(text, value)) + "]"
        return json.dumps(value, ensure_ascii=False)

    return "{" + ",\n ".join(f"{text(key)}: {text(each)}" for key, each in fields.items()) + "}"


class _Wait:
    """One call's wait for its workflow."""

    def __init__(self, ctx: Context, driver: Driver, timeout: float) -> None:
        self._ctx, self._driver, self._planned = ctx, driver, driver.graph.planned
        self._active = self._reported = time.monotonic()
        self._deadline = self._active + timeout if ctx.wait == "timeout" else None
        self._is_detached = False

    def poll(self) -> Done | None:
        try:
            return self._drive()
        except Exception:
            self._driver.let_go()  # Otherwise the kernel would still seem to be driving it.
            raise

    def stop(self) -> None:
        with suppress(UserError):  # an interrupt must go on to stop the other runs
            if kernel_is_closing(self._ctx.project):
                self._driver.detach_interrupted()
            elif self._is_detached:
                self._driver.stop_detached()
            else:
                self._driver.stop()
                self._report()

    def _drive(self) -> Done | None:
        driver, began = self._driver, time.monotonic()
        while True:
            moved, now = driver.advance(), time.monotonic()
            self._active = now if moved else self._active
            if driver.is_over:
                return self._result()
            late = self._deadline is not None and now >= self._deadline
            # What the cache has is taken first, so that a workflow with nothing to do says so.
            if (late or self._ctx.wait == "no") and driver.has_runs:
                return self._leave(late)
            if now - self._reported >= REPORT_SECONDS:
                self._report()
            if now - self._active > QUIET_SECONDS or now - began > TURN_SECONDS:
                return None
            if not moved:
                time.sleep(pause(now - self._active))

    def _report(self) -> None:
        record = self._driver.record
        self._driver.look()
        details = results.progress(self._ctx.project, self._planned.workflow, record)
        details["workflow_id"] = self._planned.id
        self._ctx.report(Progress(record.status, results.progress_line(record), details=details))
        self._reported = time.monotonic()

    def _leave(self, late: bool) -> Done:
        self._driver.detach()
        self._is_detached = True
        reference = Reference("workflow", self._planned.id)
        # A second call never joins a forced run, so the message must not suggest one.
        joins = not self._driver.is_forced
        if not late:
            again = "Run it again to wait for it. " if joins else ""
            message = f"The workflow goes on. {again}End it with: jupyter-agent stop {reference}"
            return self._result().adding({"message": message})
        again = "the same call waits for it again; " if joins else ""
        message = (
            "The wait is over, but the workflow goes on. See how it is doing with get_workflow; "
            f"{again}stop_analysis_node with {reference} ends it."
        )
        return self._result().adding({"status": "timeout", "message": message}, status="timeout")

    def _result(self) -> Done:
        planned, runs = self._planned, self._driver.graph.runs
        self._ctx.own_runs.update({run.node_id: run.id for run in runs.values()})
        result: Result = {"workflow_id": planned.id} | results.run_result(
            self._ctx.project, planned.workflow, self._driver.record, lambda *at: runs.get(at)
        )
        if not all(step.isolated for step in planned.steps.values()):
            result |= {"isolated": False, "message": NOT_ISOLATED}
        theirs = warnings_of(self._ctx.project, runs.values(), just_made=True)
        if warnings := [*planned.warnings, *theirs]:
            result["warnings"] = list(map(Quoting.of, warnings))
        seconds = result.get("duration_seconds")
        return workflow_done(planned.id, result).adding(
            {},
            status=result["status"],
            error=Quoting.of(result["error"]).text if "error" in result else "",
            hint=result.get("hint", ""),
            warnings=[each.text for each in result.get("warnings", ())],
            notes=[
                "" if seconds is None else duration(seconds),
                "not isolated" if "isolated" in result else "",
            ],
        )


def workflow_done(workflow_id: str, result: Result) -> Done:
    """Wrap a workflow's result, with the runs and outputs of its last steps as its effects."""
    outputs = result.get("outputs", [])
    made_by = dict.fromkeys(producer(each["file_id"]) for each in outputs)
    return Done.on(
        "workflow",
        workflow_id,
        result,
        runs=list(filter(None, made_by)),
        outputs=outputs if result.get("success") else None,
    )
