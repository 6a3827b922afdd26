"""Sends `host` and `apptainer` runs to a Slurm cluster that shares this machine's files.

A job is the same wrapper that a local run has. It writes its exit into the control folder, and
never opens the database. `squeue` tells only what the folder cannot: that the job still waits,
or that Slurm ended it.
"""

import os
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.runs.executors.base import Executor
from jupyter_agent.runs.executors.slurm_commands import (
    Job,
    job_name,
    no_slurm,
    sbatch,
    scancel,
    squeue,
)
from jupyter_agent.runs.runtimes.base import (
    Exit,
    Launch,
    Running,
    Runtime,
    State,
    Target,
    Unreachable,
    Unstarted,
)
from jupyter_agent.runs.runtimes.control import CANCELLED, Control, out_of_memory, out_of_time
from jupyter_agent.runs.runtimes.environment import LAUNCHER_VARIABLES
from jupyter_agent.runs.runtimes.process import ProcessRuntime

_JOB_VARIABLES = (
    *("SLURM_JOB_ID", "SLURM_CPUS_PER_TASK", "SLURMD_NODENAME"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
)
_LATE_FILE_SECONDS = 90  # NFS clients may believe an old listing for a minute
_INCOMPLETE = Exit(
    "lost", detail=f"Some of the job's files had not appeared {_LATE_FILE_SECONDS} s after its end."
)
_PAUSE_SECONDS = 10  # The pause between submissions while Slurm refuses them.
_MOST_STARTS = 16  # The most jobs that are submitted after one poll.


@dataclass(frozen=True)
class _Listing:
    """One answer of `squeue`, with the jobs by name."""

    asked: float
    jobs: dict[str, Job]
    covers: set[str]  # Jobs that were submitted by then. If one is not listed, it has ended.


class _Files:
    """What the control folder holds for a job."""

    def __init__(self, launch: Launch) -> None:
        self.job_id = launch.control / "job-id"
        self.script = launch.control / "job.sh"
        self.log = launch.control / "slurm.log"
        self.written = launch.control / "written"  # The job's last act is to list its files here.
        self.ended = launch.control / "ended"  # Its time is when the job was first seen to be over.
        # It marks a stop that Slurm has not received.
        self.uncancelled = launch.control / "uncancelled"
        self.job = Control(launch, "job-exit.json")

    def read_id(self) -> str:
        return _read(self.job_id).decode().strip().partition(";")[0]


class Slurm(Executor):
    where = "on the Slurm cluster"
    is_local = False
    poll_seconds = 0.25

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._listings: dict[str, _Listing] = {}  # by cluster
        self._paused_until, self._why_paused = 0.0, ""

    def check(self, target: Target) -> None:
        if not isinstance(self._runtime, ProcessRuntime):
            raise UserError(
                f"Spec `{target.spec_id}` sends runs to Slurm, "
                f"where template `{target.template_id}` has no Docker.",
                hint="Use a template whose runtime is `apptainer` or `host`.",
            )
        if not shutil.which("sbatch"):
            raise no_slurm(target)

    def start(self, launch: Launch) -> str:
        control, files = Control(launch), _Files(launch)
        with control.locked() as lock:
            if files.read_id() or control.exit.exists():
                return files.read_id()
            if time.monotonic() < self._paused_until:
                raise Unreachable(self._why_paused)
            try:
                self._submit(launch, files, lock)
            except Unreachable as error:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
                self._why_paused = str(error)
                raise
            self._why_paused = ""
        return files.read_id()

    def poll(self, launches: Sequence[Launch]) -> list[State]:
        # Polling a run makes several requests to a file server that the whole cluster shares.
        self.poll_seconds = max(Slurm.poll_seconds, len(launches) / 200)
        states = {launch.id: state for launch in launches if (state := _from_files(launch))}
        ended = (launch for launch in launches if isinstance(states.get(launch.id), Exit))
        _cancel([launch for launch in ended if _Files(launch).uncancelled.exists()])
        jobs = self._jobs([launch for launch in launches if launch.id not in states])
        unstarted = [run_id for run_id, state in states.items() if isinstance(state, Unstarted)]
        room = _MOST_STARTS if time.monotonic() >= self._paused_until else 0
        waiting = Running(pending=self._why_paused or "being submitted")
        states |= dict.fromkeys(unstarted[room:], waiting)
        return [
            states.get(each.id) or _from_job(each, jobs.get(job_name(each))) for each in launches
        ]

    def stop(self, launches: Sequence[Launch]) -> None:
        """Cancel the jobs in one call, so that pending jobs do not start in the freed slots."""
        stopping = []
        for launch in launches:
            control = Control(launch)
            with control.locked():  # The lock waits for a submission in progress.
                if not control.exit.exists():
                    ending = _Files(launch).job.record(CANCELLED)
                    if ending.cause == "cancelled":
                        stopping.append(launch)
        _cancel([launch for launch in stopping if _Files(launch).job_id.exists()])
        for launch in stopping:
            Control(launch).record(CANCELLED)

    def clean_up(self, launch: Launch) -> None:
        files = _Files(launch)
        files.script.unlink(missing_ok=True)
        files.written.unlink(missing_ok=True)
        Control(launch).tidy()

    def _submit(self, launch: Launch, files: _Files, lock: int) -> None:
        # An empty file means that a submission got no answer. Slurm may still have accepted it.
        if files.job_id.exists() and (job := squeue(launch.target).get(job_name(launch))):
            files.job_id.write_text(job.id)
            return
        if files.job.used():
            return
        files.script.write_bytes(os.fsencode(self._script(launch, files)))
        try:
            # sbatch holds the lock and writes the id itself, in case we are killed meanwhile.
            with files.job_id.open("w") as answer:
                sbatch(launch, files.script, files.log, lock=lock, answer=answer.fileno())
        except Unreachable:
            raise
        except UserError as refusal:
            files.job_id.unlink()
            # A limit such as QOSMaxSubmitJobPerUserLimit clears once one of the user's jobs ends.
            is_full = "SubmitJob" in refusal.message
            if is_full and not all(job.ended for job in squeue(launch.target).values()):
                raise Unreachable(f"Waiting for earlier jobs to end. {refusal.message}") from None
            raise

    def _script(self, launch: Launch, files: _Files) -> str:
        variables = [shlex.quote(f"{name}={value}") for name, value in LAUNCHER_VARIABLES.items()]
        for prefix in ("", "APPTAINERENV_") if launch.target.template.image else ("",):
            # Each is passed only if it is set, since an empty CUDA_VISIBLE_DEVICES hides every GPU.
            variables += [f'${{{name}+{prefix}{name}="${name}"}}' for name in _JOB_VARIABLES]
        assert isinstance(self._runtime, ProcessRuntime)
        wrapper = shlex.join(self._runtime.wrap(launch, files.job))
        # Other runs may remove files from a folder that is not this run's own.
        own = (each for each in launch.writable if each.is_relative_to(launch.workdir))
        folders = shlex.join(map(str, [launch.log, *own]))
        return (
            "#!/bin/sh\n"
            f"env -i {' '.join(variables)} {wrapper}\n"
            "code=$?\n"
            f"rm -rf {files.job.short_temporary}\n"
            f"find {folders} -type f -print0 >written.partial; mv written.partial written\n"
            "exit $code\n"
        )

    def _jobs(self, launches: Sequence[Launch]) -> dict[str, Job]:
        """Return Slurm's jobs. One call of `squeue` serves a whole poll, and the next few."""
        jobs: dict[str, Job] = {}
        for name, cluster in _by_cluster(launches).items():
            listing, now, names = self._listings.get(name), time.time(), set(map(job_name, cluster))
            oldest = min(_listing_age(_Files(launch), now) for launch in cluster)
            if not (listing and names <= listing.covers and now - listing.asked <= oldest):
                found = squeue(cluster[0].target)
                listing = self._listings[name] = _Listing(now, found, names | found.keys())
            jobs |= listing.jobs
        return jobs


def _from_files(launch: Launch) -> State | None:
    """Return a run's state from its control folder, or None if only Slurm can tell."""
    control, files = Control(launch), _Files(launch)
    if ending := control.recorded():
        return ending
    if not files.read_id() and not control.started.exists():
        return Running(pending="being submitted") if control.is_locked() else Unstarted()
    return None  # Even after exit code 0, since Slurm tells of a killed worker only at the end.


def _from_job(launch: Launch, job: Job | None) -> State:
    if job and not job.ended:
        return Running(pending=job.why_pending)
    control, files = Control(launch), _Files(launch)
    own = files.job.recorded()
    if own and own.cause != "exit code":
        return control.record(own)
    verdict = _verdict(launch, job, _read(files.log).decode(errors="replace"))
    is_complete = own and own.success and _all_arrived(files)
    if verdict and (verdict.cause == "out of memory" or not is_complete):
        return control.record(replace(verdict, code=own.code if own else None))
    if not files.ended.exists():
        files.ended.touch()
    waited = time.time() - files.ended.stat().st_mtime > _LATE_FILE_SECONDS
    if own and (is_complete or not own.success):
        return control.record(own)
    if not waited:
        return Running()
    return control.record(_INCOMPLETE if own else _vanished(job, files))


def _listing_age(files: _Files, now: float) -> float:
    """Return how old a listing may be. Slurm is shared, so a long job is asked about less often."""
    return 1 if files.job.exit.exists() else min(30, 1 + (now - files.job_id.stat().st_mtime) / 20)


def _by_cluster(launches: Sequence[Launch]) -> dict[str, list[Launch]]:
    clusters: dict[str, list[Launch]] = {}
    for launch in launches:
        clusters.setdefault(launch.target.kernel.slurm_conf, []).append(launch)
    return clusters


def _cancel(launches: Sequence[Launch]) -> None:
    """Cancel the runs' jobs and wait for them. If Slurm does not answer, a later poll retries."""
    try:
        for cluster in _by_cluster(launches).values():
            if ids := _unended(cluster):
                scancel(cluster[0].target, ids)
                deadline = time.monotonic() + 60  # Slurm waits before it uses SIGKILL
                while _unended(cluster) and time.monotonic() < deadline:
                    time.sleep(0.5)
    except Unreachable:
        for launch in launches:
            _Files(launch).uncancelled.touch()
            Control(launch).record(CANCELLED)
        raise
    for launch in launches:
        _Files(launch).uncancelled.unlink(missing_ok=True)


def _unended(launches: Sequence[Launch]) -> list[str]:
    """Return the ids of the runs' active jobs. They are found by name, as an id may be lost."""
    jobs = squeue(launches[0].target)
    found = (jobs.get(job_name(launch)) for launch in launches)
    return [job.id for job in found if job and not job.ended]


def _verdict(launch: Launch, job: Job | None, log: str) -> Exit | None:
    """Return why Slurm ended the job, if it did. The job's log tells after `squeue` forgets it."""
    state = job.state if job else ""
    if state in ("TIMEOUT", "DEADLINE") or "DUE TO TIME LIMIT" in log:
        return out_of_time(launch)
    if state == "OUT_OF_MEMORY" or any(sign in log for sign in ("oom-kill", "oom_kill")):
        return out_of_memory(launch)
    if state == "PREEMPTED" or "DUE TO PREEMPTION" in log:
        return Exit("lost", detail="Slurm ended the job to make room for another.")
    if state in ("NODE_FAIL", "BOOT_FAIL") or "DUE TO NODE FAILURE" in log:
        return Exit("lost", detail="The job's node failed.")
    if state == "CANCELLED" or " CANCELLED AT " in log:
        return Exit("cancelled", detail="The job was cancelled in Slurm.")
    return None


def _vanished(job: Job | None, files: _Files) -> Exit:
    ending = f"ended as {job.state}" if job else "left Slurm's queue"
    said = _read(files.log).decode(errors="replace").strip()[-500:]
    advice = said or "Do the nodes share the project's folder?"
    return Exit("lost", detail=f"The job {ending} with no record of its exit. {advice}")


def _all_arrived(files: _Files) -> bool:
    """Whether a network file system shows us all that the job wrote."""
    if not files.written.exists():
        return False
    return all(os.path.lexists(path) for path in _read(files.written).split(b"\0") if path)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
