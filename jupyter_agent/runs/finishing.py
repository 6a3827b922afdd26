"""Builds a run's final record from the way its process ended."""

import time
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import log_lines, outputs, values
from jupyter_agent.runs.diagnosis import diagnose
from jupyter_agent.runs.hashes import Hashes, stamp
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.queue import Job
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.runtimes.base import Exit
from jupyter_agent.runs.runtimes.control import Control
from jupyter_agent.runs.space import FULL_HINT

NOT_STARTED = "not started"
INPUT_CHANGED = "an input was changed while it ran"
DISK_FULL = "the disk was full while it ran"


def concluded(project: ProjectFolder, run: Run, job: Job, ending: Exit, hashes: Hashes) -> Run:
    folder = run.folder(project) / "output"
    log = log_lines.scan(project, run)
    files, problems = outputs.collect(folder, job.outputs, log.shown, hashes)
    run = run.model_copy()
    run.warnings = [*run.warnings, *log.warnings]
    run.outputs, run.exit_code, run.held = files, ending.code, ""
    run.started, run.finished = ending.started or run.started, ending.finished or time.time()
    if values.has_values(run):
        try:
            values.read_values(folder / values.VALUES_FILE)
        # The run does not fail, since the file may have another purpose.
        except UserError as error:
            start = f"No values were taken from output/{values.VALUES_FILE}"
            run.warnings.append((f"{start}: {error}.",) * 2)
    if _input_changed(run, job, hashes):
        # The result may rest on either content, so it must not be served for the old one.
        _mark_uncacheable(run, INPUT_CHANGED, "An input was changed after the run was submitted.")
    # Much code does not check its writes, and may have freed the room again before it ended.
    disk_full = ending.disk_full or log.no_room or Control(job.launch).was_full.exists()
    if disk_full and ending.success:
        _mark_uncacheable(
            run, DISK_FULL, "The disk was full during the run, so its files may be cut short."
        )
    if disk_full and ending.success and (empty := [e.path for e in files if not e.size]):
        run.status, run.cause, run.hint = "failed", "disk full", FULL_HINT
        run.error = f"The disk was full during the run, and output/{empty[0]} is empty."
    elif ending.success and not problems:
        run.status = "success"
    elif ending.success:
        run.status, run.cause, run.output_validation_errors = "failed", "missing output", problems
        run.error, run.hint = " ".join(problems), "Write it, or mark it as not required."
    else:
        found = diagnose(run, job.launch, ending, log_tail(project, run))
        run.status = "cancelled" if ending.cause == "cancelled" else "failed"
        run.cause, run.exception_type = ending.cause, found.exception_type
        run.error, run.hint = found.error, found.hint
    if disk_full and run.status == "failed" and run.cause != "disk full":
        when = (
            "The project's disk is full" if ending.disk_full else "A disk was full during the run"
        )
        run.error, run.hint = f"{run.error} {when}.", FULL_HINT
    return run


def failed(run: Run, cause: str, error: str, hint: str = "") -> Run:
    """Return the record of a run that failed without recording an exit."""
    changes = {"cause": cause, "error": error, "hint": hint, "finished": time.time(), "held": ""}
    return run.model_copy(update={"status": "failed", **changes})


def _input_changed(run: Run, job: Job, hashes: Hashes) -> bool:
    if any(stamp(path) != before for path, before in job.stamps.items()):
        return True
    # A write through a memory map may not change the stamp, so the hashes are compared too.
    given = {each.sha256 for each in run.input_files}
    try:
        return any(hashes.of(Path(path))[0] not in given for path in job.stamps)
    except OSError:
        return True


def _mark_uncacheable(run: Run, reason: str, warning: str) -> None:
    run.not_cacheable = run.not_cacheable or reason
    run.warnings = [*run.warnings, (warning, warning)]
