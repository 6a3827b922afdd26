"""Starts queued runs, and finishes those that have ended.

There is no leader. Any number of supervisors may work on a project at once, in any processes, and
any may be killed at any moment: an executor starts a run at most once, a run records its own exit,
and whoever removes its row writes its final record.
"""

import dataclasses
import fcntl
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from jupyter_agent.errors import UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import finishing, retention
from jupyter_agent.runs.executors.base import Executor
from jupyter_agent.runs.hashes import Hashes
from jupyter_agent.runs.queue import Capacity, Job, Queue
from jupyter_agent.runs.records import Run, load_run, save_run
from jupyter_agent.runs.runtimes.base import Exit, Running, Unreachable
from jupyter_agent.runs.runtimes.control import CANCELLED, Control
from jupyter_agent.runs.space import is_full_now, make_room
from jupyter_agent.runs.templates import executor_for
from jupyter_agent.wording import counted

RETRY_SECONDS = 2  # The pause after an engine or a cluster did not answer.
USUAL_WAIT_SECONDS = 1  # a run that is queued for longer says why
MOST_AT_ONCE = 32  # Each run that is being finished holds a file open.

Ending = tuple[Job, Exit | Exception]


class Supervisor:
    """Supervises the queue, from one thread only. `name` is recorded in each run that it starts."""

    def __init__(self, project: ProjectFolder, name: str) -> None:
        self.project = project
        self.name = name
        self.queue = Queue(project)
        self.capacity = Capacity.of_this_machine()
        self._jobs: dict[str, Job] = {}
        self._next_poll: dict[Executor, float] = {}

    def tick(self) -> bool:
        """Do what can be done now, without waiting. True if a run started or ended."""
        rows = self.queue.running()
        self._jobs = {row["run_id"]: job for row in rows if (job := self._jobs.get(row["run_id"]))}
        exits = self._poll(rows, may_start=True)
        if exits and make_room(self.project):  # Claiming a run needs room too.
            exits = [(job, dataclasses.replace(exit, disk_full=True)) for job, exit in exits]
        # The next runs start first, so that no CPU is idle while the records are written.
        claimed = self.queue.claim(self.capacity, self.name, {job.run_id for job, _ in exits})
        for run_id in claimed:
            if job := self._job(run_id):
                self._start(job)
        batches = (exits[at : at + MOST_AT_ONCE] for at in range(0, len(exits), MOST_AT_ONCE))
        finished = [self._finish(batch) for batch in batches]
        return any(finished) or bool(claimed)

    def fresh(self, run: Run) -> Run:
        """Return a run's current state, finishing it if it has exited. This starts nothing."""
        if run.ended:
            return run
        row = self.queue.row(run.id) or self._recover(run)
        if row and row["owner"] == self.queue.owner and row["status"] == "running":
            self._finish(self._poll([row], may_start=False), patient=True)
        return self.seen(run)

    def seen(self, run: Run) -> Run:
        """A run as the queue and its record have it, without asking its executor."""
        if row := self.queue.row(run.id):
            run = _with_row(run, row)
            if run.status == "queued" and row["owner"] == self.queue.owner:
                run.held = self._why_queued(run)
            return run
        stored = load_run(self.project, run.node_id, run.id)
        if stored is None:
            hint = "If the project was moved, the run is found there."
            return finishing.failed(run, "lost", "The run's folder was deleted or moved.", hint)
        if stored.ended:
            return stored
        self._recover(stored)
        return self.seen(stored)

    def stop(self, run_ids: Sequence[str]) -> None:
        """End these runs and all their processes. One that has ended stays as it is."""
        rows = [row for run_id in run_ids if (row := self.queue.row(run_id))]
        if any(row["owner"] != self.queue.owner for row in rows):
            raise UserError("The run is another user's, and only they can stop it.")
        begun: dict[Executor, list[Job]] = defaultdict(list)
        # Queued runs are stopped first, so that they do not start in the freed slots.
        for row in sorted(rows, key=lambda row: row["status"] != "queued"):
            job = self._job(row["run_id"])
            if job is None:
                continue
            with self.project.db.transaction():
                now = self.queue.row(job.run_id)
                if now and now["status"] == "running":
                    begun[self._executor(job)].append(job)
                else:
                    self._finish([(job, CANCELLED)], started=False)
        away = ""
        for executor, jobs in begun.items():
            launches = [job.launch for job in jobs]
            try:
                executor.stop(launches)
                states = executor.poll(launches)
            except Unreachable as error:
                away = error.message
                for launch in launches:
                    Control(launch).record(CANCELLED)
                continue
            for job, state in zip(jobs, states, strict=True):
                if isinstance(state, Exit):
                    self._finish([(job, state)], patient=True)
        if away:
            raise Unreachable(away, hint="The stop is noted, and takes effect once it answers.")

    def _why_queued(self, run: Run) -> str:
        if time.time() - run.submitted < USUAL_WAIT_SECONDS:
            return ""
        if count := len(self.queue.running()):
            return f"Waiting for CPUs or memory, behind {counted(count, 'run')} in progress."
        return f"Waiting for a process to start it, as `jupyter-agent logs {run.id}` would."

    def _poll(self, rows: Sequence[sqlite3.Row], *, may_start: bool) -> list[tuple[Job, Exit]]:
        """Ask the executors about these runs, and return those that have exited."""
        groups: dict[Executor, list[tuple[Job, str]]] = defaultdict(list)
        for row in rows:
            if job := self._job(row["run_id"]):
                groups[self._executor(job)].append((job, row["held"]))
        exits = []
        for executor, group in groups.items():
            if may_start and time.monotonic() < self._next_poll.get(executor, 0):
                continue
            try:
                states = executor.poll([job.launch for job, _ in group])
                pause = executor.poll_seconds
            except UserError as error:  # an engine that is going down answers with errors
                states, pause = [Running(str(error))] * len(group), RETRY_SECONDS
            self._next_poll[executor] = time.monotonic() + pause
            full = is_full_now(self.project)
            for (job, held), state in zip(group, states, strict=True):
                if isinstance(state, Exit):
                    exits.append((job, state))
                elif isinstance(state, Running):
                    if full and not state.pending:  # a script may hide its errors
                        with suppress(OSError):
                            Control(job.launch).was_full.touch()
                    if state.pending != held:
                        self.queue.note(job.run_id, held=state.pending)
                elif may_start:  # whoever claimed it has died, or is just about to start it
                    self._start(job)
        return exits

    def _start(self, job: Job) -> None:
        executor = self._executor(job)
        try:
            if container := executor.start(job.launch):
                self.queue.note(job.run_id, container=container)
        except Unreachable as error:
            self._next_poll[executor] = time.monotonic() + RETRY_SECONDS
            self.queue.note(job.run_id, held=str(error))
        except (UserError, OSError) as error:
            with suppress(UserError, OSError):
                executor.stop([job.launch])  # so that no other supervisor starts it after all
            self._finish([(job, error)], patient=True)

    def _finish(
        self, endings: Sequence[Ending], *, patient: bool = False, started: bool = True
    ) -> bool:
        """Write final records in one commit, and return whether there were any.

        A run that another supervisor is finishing is left to it, unless we are `patient`.
        """
        if not endings:
            return False
        project, hashes = self.project, Hashes(self.project)
        with ExitStack() as locks:
            full = make_room(project)
            ours: list[tuple[Job, Run | None]] = []
            for job, ending in endings:
                alone = locks.enter_context(self._finishing_lock(job, patient))
                if alone and (row := self.queue.row(job.run_id)):
                    ours.append((job, self._concluded(job, row, ending, full, hashes)))
                    if started:  # This comes first, so that a kill leaves no container behind.
                        with suppress(UserError, OSError):
                            self._executor(job).clean_up(job.launch)
            if ours:
                with project.db.transaction():
                    ours = [(job, run) for job, run in ours if self.queue.row(job.run_id)]
                    for job, run in ours:
                        if run:
                            save_run(project, run)
                        self.queue.remove(job.run_id)
                    hashes.save()
            for job, _ in ours:
                self.queue.job_path(job.run_id).unlink(missing_ok=True)
        for job, _ in ours if started else ():
            with suppress(UserError, OSError):  # Tidying must never cost a result.
                retention.prune(project, job.node_id, job.keep_runs, job.keep_size)
        return bool(ours)

    def _concluded(
        self, job: Job, row: sqlite3.Row, ending: Exit | Exception, full: bool, hashes: Hashes
    ) -> Run | None:
        run = self._record(job)
        if not run or run.ended:  # If it has ended, a supervisor died before it removed the row.
            return run
        run = _with_row(run, row)
        if not isinstance(ending, Exit):
            error = f"The run could not start. {ending}"
            return finishing.failed(run, finishing.NOT_STARTED, error)
        ending = dataclasses.replace(ending, disk_full=ending.disk_full or full)
        return finishing.concluded(self.project, run, job, ending, hashes)

    def _record(self, job: Job) -> Run | None:
        try:
            return load_run(self.project, job.node_id, job.run_id)
        except UserError:  # Readers report a damaged record. The rest of the queue must go on.
            return None

    @contextmanager
    def _finishing_lock(self, job: Job, patient: bool) -> Iterator[bool]:
        """Lock a run's job file, so that only one supervisor hashes its outputs.

        Yield False if another supervisor holds the lock. With `patient`, wait for it instead.
        """
        try:
            lock = self.queue.job_path(job.run_id).open("r+b")
        except FileNotFoundError:
            yield True
            return
        with lock:
            alone = True
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if patient else fcntl.LOCK_NB))
            except BlockingIOError:
                alone = False
            yield alone

    def _job(self, run_id: str) -> Job | None:
        job = self._jobs.get(run_id) or self.queue.load_job(run_id)
        if job is None:
            self.queue.remove(run_id)  # The run has just ended, or will be reported as lost.
            return None
        self._jobs[run_id] = job
        return job

    def _recover(self, run: Run) -> sqlite3.Row | None:
        """Requeue a run that has no row, because the database was lost or the project moved."""
        with self.project.db.transaction():  # a submission in progress holds this lock
            stored = load_run(self.project, run.node_id, run.id)
            if stored and not stored.ended and not self.queue.row(run.id):
                self.queue.remove(run.id)
                job = self.queue.load_job(run.id) or self.queue.adopt_moved_job(run.id)
                if job and job.node_id == run.node_id:
                    began = any(path.name != "job" for path in job.launch.control.iterdir())
                    self.queue.add(job, "running" if began else "queued")
                else:
                    error = "The run was left unfinished in another folder, or by another user."
                    save_run(self.project, finishing.failed(stored, "lost", error, "Run it again."))
            return self.queue.row(run.id)

    def _executor(self, job: Job) -> Executor:
        return executor_for(self.project, job.launch.target)


def supervisor_of(project: ProjectFolder) -> Supervisor:
    """The supervisor of a caller: a kernel, a command, or one request."""
    return project.instance(Supervisor, project, "caller")


def _with_row(run: Run, row: sqlite3.Row) -> Run:
    live = {
        "status": row["status"],
        "supervised_by": row["supervised_by"],
        "started": row["claimed"],
        "container_id": row["container"],
        "held": row["held"],
    }
    return run.model_copy(update=live)
