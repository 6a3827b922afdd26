"""Runs, their logs, and stopping them."""

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import reading
from jupyter_agent.runs.logs import TAIL_BYTES, read_log
from jupyter_agent.runs.records import Run
from jupyter_agent.server.handler import Handler, Json, NotFound, route
from jupyter_agent.tools.actions.typed import stop_run
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context

MOST_RUNS = 1000


class _RunHandler(Handler):
    def find(self, run_id: str) -> tuple[Context, Run]:
        self.folder()  # a wrong `path` is an error, not a reason to look elsewhere
        for project in self.projects():
            if run := _run_in(project, run_id):
                return self.context(project), run
        raise NotFound(f"There is no run `{run_id}`.")


def _run_in(project: ProjectFolder, run_id: str) -> Run | None:
    try:
        return reading.get_run(project, run_id)
    except UserError:
        return None


class ListRuns(Handler):
    @route
    def get(self) -> Json:
        ctx = self.context()
        node_id = self.get_query_argument("analysis_node_id", "")
        limit = min(self.number("limit", 50, minimum=1), MOST_RUNS)
        runs = reading.list_runs(ctx.project, node_id, limit)
        return {"runs": [reading.summary(run) for run in runs]}


class GetRun(_RunHandler):
    @route
    def get(self, run_id: str) -> Json:
        ctx, run = self.find(run_id)
        result = reading.run_result(ctx.project, run)
        # Here `error` would mean that the request failed, as it does on every other route.
        return {"run": result}


class ReadLog(_RunHandler):
    @route
    def get(self, run_id: str) -> Json:
        ctx, run = self.find(run_id)
        log, offset = read_log(ctx.project, run, self.number("offset", -TAIL_BYTES))
        return {
            "run_id": run.id,
            "status": run.status,
            "log": log,
            "next_offset": offset,
        }


class StopRun(_RunHandler):
    @route
    def post(self, run_id: str) -> Outcome:
        ctx, run = self.find(run_id)
        return stop_run(ctx, run.id)
