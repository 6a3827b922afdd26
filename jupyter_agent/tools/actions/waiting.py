"""A call's wait for the run that it has submitted, and the result that it then gives."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import OWN_PARAMS
from jupyter_agent.project.nodes import PARAMS_FILE
from jupyter_agent.project.scripts import MAIN_FILES, scripts
from jupyter_agent.reports.warnings import warnings_behind
from jupyter_agent.runs import records
from jupyter_agent.runs.cache import files_in
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.reading import run_result
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.staleness import Staleness
from jupyter_agent.runs.submission import Submission
from jupyter_agent.runs.supervision import hand_over, kernel_is_closing
from jupyter_agent.runs.waiting import Watch
from jupyter_agent.runs.work import Work
from jupyter_agent.tools.calls import Done, Progress, Result, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.effects import RunId
from jupyter_agent.wording import duration

REPORT_SECONDS = 0.1
ENGINE_SECONDS = 120  # A call waits this long for a container engine that has stopped answering.
_RESUME = "Once that is mended, run it again: the call joins this run, or finds how it ended."
_FIRST_RUN = "it has not run before"  # This reason is too obvious to show.

Describe = Callable[[Work, Result], Result]
"""A function that returns a tool's own result fields, given the work and its params.json."""


class Wait:
    """One call's wait for its run."""

    def __init__(
        self, ctx: Context, work: Work, submission: Submission, describe: Describe, timeout: float
    ) -> None:
        assert submission.run
        self._ctx, self._work, self._describe = ctx, work, describe
        self._submission, self._run = submission, submission.run
        self._watch = Watch(ctx.project, [self._run])
        self._deadline = time.monotonic() + timeout if ctx.wait == "timeout" else None
        self._last_report = 0.0
        self._last_answer = time.monotonic()  # This is when the container engine last answered.

    def begin(self) -> Done | Waiting:
        node_id = self._run.node_id
        self._ctx.own_runs[node_id] = self._run.id
        if self._submission.how == "cached":
            return self._result(self._run)
        # The bare id is often the script's id too, and would make that script's other nodes wait.
        named = json.dumps({"analysis_node_id": node_id}, ensure_ascii=False)[1:-1]
        subjects = (f"nodes/{node_id}/", f"@analysis_node:{node_id}", named)
        return Waiting(self._poll, self._stop, subjects)

    def _poll(self) -> Done | None:
        try:
            return self._check()
        except (UserError, OSError) as error:
            raise UserError(
                f"The run is kept, but cannot be followed. {error}",
                hint=_RESUME,
                analysis_node_id=self._run.node_id,
                run_id=self._run.id,
            ) from error

    def _check(self) -> Done | None:
        if ended := self._watch.ended():
            return self._result(ended[0])
        now = time.monotonic()
        late = self._deadline is not None and now >= self._deadline
        if late or self._ctx.wait == "no":
            run = self._watch.current(self._run)
            return self._result(run) if run.ended else self._stop_waiting(run, late)
        if now - self._last_report >= REPORT_SECONDS:
            self._last_report, run = now, self._watch.current(self._run)
            log = log_tail(self._ctx.project, run)
            self._ctx.report(Progress(run.status, run.held, log, run.node_id, run.id))
            if not (run.held and run.runtime == "docker" and run.status == "running"):
                self._last_answer = now
            elif (
                now - self._last_answer > ENGINE_SECONDS
            ):  # Give up, or a batch would hang for ever.
                hand_over(self._ctx.project)
                raise UserError(run.held)
        return None

    def _stop(self) -> None:
        with suppress(UserError):  # An interrupt must go on to stop the other runs.
            if kernel_is_closing(self._ctx.project):
                hand_over(self._ctx.project)
            else:
                self._watch.stop()

    def _stop_waiting(self, run: Run, late: bool) -> Done:
        """Stop waiting and leave the run going. `late` says that the timeout has passed."""
        hand_over(self._ctx.project)
        if not late:
            return self._result(run)
        message = (
            f"The wait is over, but the run is still {run.status} and goes on. See how it is doing "
            "with get_analysis_node; while it lasts, run_analysis_node waits for it again."
        )
        fields = {"status": "timeout", "message": f"{run.held} {message}".strip()}
        return self._result(run).adding(fields, status="timeout")

    def _result(self, run: Run) -> Done:
        project, how = self._ctx.project, self._submission.how
        params: Result = {}
        with suppress(OSError, ValueError):
            params = _params(project, run)
        done = run_done(project, run, cached=how == "cached", reason=self._submission.reason)
        result = done.result
        # Look up warnings from the current inputs, since a cached run's record may name older
        # upstream runs that made the same files.
        files = (file for each in self._work.parameters.values.values() for file in files_in(each))
        own: list[str | Quoting] = [
            *warnings_behind(project, (file.id for file in files)),
            *self._work.parameters.warnings,
            *_stale_inputs(self._ctx, self._work),
        ]
        if warnings := [*map(Quoting.of, own), *result.get("warnings", ())]:
            result["warnings"] = warnings
        done = Done(self._describe(self._work, params) | result, done.effects)
        return done.adding(
            {},
            warnings=[each.text for each in warnings],
            request_param=self._work.node.request_param,
        )


def run_done(project: ProjectFolder, run: Run, *, cached: bool = False, reason: str = "") -> Done:
    """Describe a run as the result of the call that made it.

    `reason` says why it ran, or why it came from the cache.
    """
    result = run_result(project, run) | {"cache_reason": reason}
    if cached:
        result |= {"ran": False, "cached": True}
    seconds = run.seconds() if run.ended else None
    notes = [
        "cached" if cached else "" if seconds is None else duration(seconds),
        "" if reason == _FIRST_RUN else reason,
        "" if run.isolated else "not isolated",
    ]
    return Done.on(
        "analysis_node",
        run.node_id,
        result,
        status=run.status,
        runs=[RunId(run.node_id, run.id)],
        outputs=result["outputs"] if run.status == "success" else None,
        log=result["log"],
        values=result["values"] if run.status == "success" else {},
        error=Quoting.of(result.get("error", "")).text,
        hint=run.hint,
        warnings=[text for text, _ in run.warnings],
        notes=notes,
        links=script_link(project, run.script_id) | {"log": result["log_path"]},
    )


def script_link(project: ProjectFolder, script_id: str) -> dict[str, str]:
    with suppress(UserError):  # A command has no script, and a script may have been removed.
        catalog = scripts(project)
        return {"script": str(catalog.path(script_id) / MAIN_FILES[catalog.get(script_id).type])}
    return {}


def _params(project: ProjectFolder, run: Run) -> Result:
    """Return a run's params.json, with its paths corrected if the project has moved."""
    params: Result = json.loads((run.folder(project) / PARAMS_FILE).read_bytes())
    old_root = str(params.get("output_dir", "")).rpartition("/analysis/nodes/")[0]

    def relocated(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: relocated(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [relocated(each) for each in value]
        is_path = key in ("path", "parquet", "source", *OWN_PARAMS)
        if is_path and str(value).startswith(f"{old_root}/"):
            return f"{project.root}{value.removeprefix(old_root)}"
        return value

    return params if old_root in ("", str(project.root)) else relocated(params)


def _stale_inputs(ctx: Context, work: Work) -> Iterator[Quoting]:
    """Warn of each input that comes from a stale node.

    Only a workflow reruns upstream nodes, so a single node can only warn.
    """
    project = ctx.project
    staleness = Staleness(project)
    makers = {
        made_by: name
        for name, value in work.parameters.values.items()
        for file in files_in(value)
        if (made_by := records.producer(file.id))
    }
    for (node_id, run_id), name in makers.items():
        if node_id != work.node_id and run_id == ctx.latest_run_id(node_id):
            run = records.load_run(project, node_id, run_id)
            if reason := run and staleness.reason(run):
                stale = f"Input `{name}` comes from `{node_id}`, which is stale"
                yield Quoting(f"{stale}: {reason}. Run that first.", f"{stale}. Run that first.")
