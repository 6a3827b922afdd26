"""Finding runs, and describing them. Reading finishes a run that has ended, and starts none."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

from jupyter_agent.errors import Quoting, UserError, suggest
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import COMMAND_FILE, PARAMS_FILE, nodes
from jupyter_agent.runs import records
from jupyter_agent.runs.diagnosis import EXITED
from jupyter_agent.runs.log_lines import stopped_at
from jupyter_agent.runs.logs import TAIL_BYTES, log_tail
from jupyter_agent.runs.queue import Queue
from jupyter_agent.runs.records import LOG_FILE, Run
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.values import values_of
from jupyter_agent.wording import utc_time

NOT_ISOLATED = "The run was not isolated: it could reach all your files and the network."


def list_runs(
    project: ProjectFolder, node_id: str = "", limit: int | None = 50, active: bool = False
) -> list[Run]:
    """Runs, newest first. `active` leaves only those that are queued or running, and is quick."""
    if node_id:
        nodes(project).require(node_id)
    if active:
        rows = Queue(project).everyones()
        known = [
            (row["run_id"], row["node_id"]) for row in rows if row["node_id"] in nodes(project)
        ]
        found = [pair for pair in known if records.RUN_ID.fullmatch(pair[0])]
        found = [pair for pair in found if node_id in ("", pair[1])]
    else:
        among = [node_id] if node_id else nodes(project).ids()
        found = [(each, node) for node in among for each in records.run_ids(project, node)]
    runs = (_listed(project, node, each) for each, node in sorted(found, reverse=True))
    return list(
        itertools.islice((run for run in runs if run and not (active and run.ended)), limit)
    )


def get_run(project: ProjectFolder, run_id: str) -> Run:
    if records.RUN_ID.fullmatch(run_id):
        for node_id in _nodes_with(project, run_id):
            if node_id in nodes(project) and (run := _fresh(project, node_id, run_id)):
                return run
    known = (each for node in nodes(project).ids() for each in records.run_ids(project, node))
    raise UserError(
        f"There is no run `{run_id}`.",
        hint=suggest(run_id, itertools.islice(known, 2000)) or "`jupyter-agent runs` lists them.",
    )


def latest_run(project: ProjectFolder, node_id: str) -> Run | None:
    """The run that a node shows: the last that was started, or served from the cache."""
    run_id = records.latest_id(project, node_id)
    return _fresh(project, node_id, run_id) if run_id else None


def summary(run: Run) -> dict[str, Any]:
    """A run in a list."""
    fields = {
        "run_id": run.id,
        "analysis_node_id": run.node_id,
        "status": run.status,
        "cause": run.cause,
        "exit_code": run.exit_code,
        "submitted": _moment(run.submitted),
        "started": _moment(run.started),
        "finished": _moment(run.finished),
        "duration_seconds": _duration(run),
        "container_template_id": run.template_id,
        "user": run.user,
        "supervised_by": run.supervised_by,
        "message": run.held,
    }
    return {key: value for key, value in fields.items() if value not in (None, "")}


def run_result(project: ProjectFolder, run: Run) -> dict[str, Any]:
    """What every tool that runs a node returns. All its paths are within this very run."""
    folder = run.folder(project)
    warnings = [Quoting(*wordings) for wordings in run.warnings]
    # This reads more than a result keeps, so that a credential at the cut is still redacted.
    log = log_tail(project, run, TAIL_BYTES + 4096)
    optional = {
        "container_instance_id": run.container_id,
        "duration_seconds": _duration(run),
        "supervised_by": run.supervised_by,
        "cause": run.cause,
        "error": _error(run, log),
        "hint": run.hint,
        "exception_type": run.exception_type,
        "output_validation_errors": run.output_validation_errors or None,
        "message": run.held or ("" if run.isolated else NOT_ISOLATED),
        "warnings": warnings or None,
    }
    return {
        "analysis_node_id": run.node_id,
        "run_id": run.id,
        "ran": True,
        "status": run.status,
        "success": run.status == "success",
        "exit_code": run.exit_code,
        **{key: value for key, value in optional.items() if value not in (None, "")},
        "cached": False,
        "cache_reason": run.cache_reason,
        "isolated": run.isolated,
        "log": log,
        "log_path": str(folder / LOG_FILE),
        "workspace_dir": str(records.node_folder(project, run.node_id)),
        "run_dir": str(folder),
        "command_path": str(folder / COMMAND_FILE),
        "params_path": str(folder / PARAMS_FILE),
        "outputs": run_outputs(project, run),
        "values": values_of(project, run),
    }


def run_outputs(project: ProjectFolder, run: Run) -> list[dict[str, Any]]:
    return [
        {
            "file_id": run.output_id(output.path),
            "path": f"{project.root}/{run.output_id(output.path)}",
            "name": output.name,
            "role": output.role,
            "size": output.size,
        }
        for output in run.outputs
    ]


def _error(run: Run, log: str) -> str | Quoting:
    """Return a run's error, starting with the script's line and message from the log.

    The record does not store those, since they may quote data.
    """
    if not (run.cause == "exit code" and (place := stopped_at(log))):
        return run.error
    return place if run.error.startswith(EXITED) else Quoting.join(place, run.error)


def _fresh(project: ProjectFolder, node_id: str, run_id: str) -> Run | None:
    run = records.load_run(project, node_id, run_id)
    return run and supervisor_of(project).fresh(run)


def _listed(project: ProjectFolder, node_id: str, run_id: str) -> Run | None:
    try:
        run = records.load_run(project, node_id, run_id)
    except UserError:  # One damaged record must not hide the others. `get_run` reports it.
        return None
    return run and supervisor_of(project).fresh(run)


def _nodes_with(project: ProjectFolder, run_id: str) -> Iterator[str]:
    if row := Queue(project).row(run_id):
        yield row["node_id"]
    for node_id in nodes(project).ids():
        if os.path.isdir(f"{project.analysis}/nodes/{node_id}/runs/{run_id}"):  # noqa: PTH112
            yield node_id


def _duration(run: Run) -> float | None:
    return round(max(run.finished - run.started, 0), 3) if run.started and run.finished else None


def _moment(seconds: float | None) -> str | None:
    return utc_time(seconds) if seconds else None
