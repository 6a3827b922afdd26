"""Driving a workflow: submitting nodes as they become ready, and noting how they end.

A driver starts nothing itself, and owns nothing that a kill could lose. Runs are in the queue and
results in the cache, so a second driver joins or finds all that the first one did.
"""

import os
import pickle
import secrets
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.runs.cache import Cache
from jupyter_agent.runs.detaching import module_command, start_detached, variables_for
from jupyter_agent.runs.executors import executor_type
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.outputs import why_not_intact
from jupyter_agent.runs.reading import latest_run
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.submission import Submission, submit
from jupyter_agent.runs.supervision import hand_over, pause
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.waiting import Watch
from jupyter_agent.runs.work import Work
from jupyter_agent.runs.workflows import drivers, record, values
from jupyter_agent.runs.workflows.graph import Graph, Place
from jupyter_agent.runs.workflows.planning import Planned
from jupyter_agent.runs.workflows.record import WorkflowRun

BATCH = 32  # The most nodes to submit in one commit.
SMALL_BATCH = 4  # The batch size while runs are going, since submitting delays their supervision.
LOOK_SECONDS = 0.1  # how often to read orders
NODES_SAVED_A_SECOND = 500  # A large record is saved less than once a second.
RETRY_SECONDS = 12 * 3600  # Later, a run is new work, so that a daily job never gets old downloads.
IDENTITY_SECONDS = 10  # for how long an environment's fingerprint is believed


@dataclass
class Driving:
    """All that a driver knows, which it can hand to another process."""

    graph: Graph
    record: WorkflowRun
    force: bool
    user: str
    submitted: dict[str, tuple[Place, Run]] = field(default_factory=dict)  # by run


class Driver:
    def __init__(self, project: ProjectFolder, driving: Driving, lock: int) -> None:
        self.project, self.graph, self.record = project, driving.graph, driving.record
        self._driving, self._submitted = driving, driving.submitted
        self._id = self.graph.planned.id
        self._lock: int | None = lock
        self._path = drivers.lock_path(project, self._id, self.record.driver)
        self._watch = Watch(project, (run for _, run in self._submitted.values()))
        self._supervisor = supervisor_of(project)
        self._identities: dict[str, str] = {}
        self._looked = self._identified = 0.0
        self._saved = time.monotonic()
        self._written = ""
        self._in_submission: frozenset[str] = frozenset()

    @classmethod
    def begin(
        cls,
        project: ProjectFolder,
        planned: Planned,
        force: bool,
        user: str,
        *,
        resume: bool = False,
    ) -> "Driver":
        """Begin driving a workflow. A forced run starts from scratch, unless `resume` is set."""
        graph, now = Graph(planned), time.time()
        name = f"{_work_key(planned, force)}-{time.time_ns():020}{secrets.token_hex(2)}"
        last = record.last_run(project, planned.id)
        carries_on = (
            last
            and last.status != "success"
            and (resume or not force)
            and (now - last.first_started < RETRY_SECONDS or drivers.living(project, planned.id))
        )
        run = WorkflowRun(
            driver=name,
            definition=digest(planned.workflow.as_written()),
            last_steps=planned.workflow.last_steps,
            request_param=planned.request_param,
            started=now,
            first_started=last.first_started if last and carries_on else now,
            steps={},
        )
        run.steps = graph.nodes  # The record shares this dict with the graph.
        project.prepare()
        with project.db.transaction():  # This also creates the state folder and its .gitignore.
            lock = drivers.hold(drivers.lock_path(project, planned.id, name))
            with suppress(UserError):
                record.save(project, planned.id, run, first=True)
        return cls(project, Driving(graph, run, force, user), lock)

    @property
    def is_over(self) -> bool:
        return self._lock is None

    @property
    def has_runs(self) -> bool:
        return bool(self._submitted)

    @property
    def is_forced(self) -> bool:
        return self._driving.force

    def advance(self) -> bool:
        """Do what can be done now, without waiting. True if anything happened."""
        now = time.monotonic()
        if now - self._looked > LOOK_SECONDS:
            self._looked = now
            if self.was_told("stop"):
                self.stop()
                return True
        moved = self._submit_ready()
        for run in self._watch.ended() if self._submitted else ():
            moved = True
            place, _ = self._submitted.pop(run.id)
            self._note(place, "")
            self.graph.end(self.project, place, "ran" if run.status == "success" else "failed", run)
        if not (self._submitted or any(self.graph.ready.values())):
            self._end(stopped=self.was_told("stop"))
        elif now - self._saved > max(1, self.graph.size / NODES_SAVED_A_SECOND):
            self._save()
        return moved

    def look(self) -> None:
        """Bring the states of the submitted nodes up to date, for a display."""
        running = {row["run_id"]: row["held"] for row in self._supervisor.queue.running()}
        for run_id, (place, _) in self._submitted.items():
            self.graph.node(place).state = "running" if running.get(run_id) == "" else "queued"
            self._note(place, running.get(run_id, ""))

    def was_told(self, order: drivers.Order) -> bool:
        return order in drivers.orders(self._path)

    def stop(self) -> None:
        """End the workflow and its runs, also for the other drivers that share those."""
        if self.is_over:
            return
        for path in self._other_drivers():
            drivers.tell(path, "stop")
        try:
            # The runs of a submission that an interrupt cut short are stopped too.
            rows = self._supervisor.queue.everyones()
            cut = [row["run_id"] for row in rows if row["node_id"] in self._in_submission]
            self._supervisor.stop(list(dict.fromkeys([*self._submitted, *cut])))
            for place, run in self._submitted.values():
                if self._supervisor.seen(run).status == "success":
                    self.graph.node(place).state = "ran"
        finally:
            self._end(stopped=True)

    def detach(self) -> None:
        """Go on in a process of its own, which outlives this one and the Jupyter server."""
        assert self._lock is not None
        self._save()
        # The plan goes through an unnamed file, so that no stored file can ever start a workflow.
        with tempfile.TemporaryFile() as handed:
            pickle.dump(self._driving, handed)
            handed.seek(0)
            start_detached(
                module_command(__package__, str(self.project.root), str(self._lock)),
                stdin=handed,
                pass_fds=[self._lock],
                env=variables_for(self.project),
            )
        self._retire_earlier()
        self.let_go()

    def detach_interrupted(self) -> None:
        """An interrupt may have left the graph half updated, so a new driver takes over."""
        if not self.is_over:
            planned, user = self.graph.planned, self._driving.user
            Driver.begin(self.project, planned, self.is_forced, user, resume=True).detach()
            self.let_go()

    def stop_detached(self) -> None:
        """Stop the process that this driver became, or one that has taken on its work since."""
        for path in (self._path, *self._other_drivers()):
            drivers.tell(path, "stop")

    def drive_detached(self) -> None:
        active = time.monotonic()
        while not (self.is_over or self.was_told("retire")):
            if self.advance():
                active = time.monotonic()
            else:
                time.sleep(pause(time.monotonic() - active))
        if not self._supervisor.queue.is_empty():
            hand_over(self.project)

    def let_go(self) -> None:
        """Stop driving, and leave the runs as they are."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _submit_ready(self) -> bool:
        """Submit a batch of ready nodes. The local queue stays short, so others get a turn."""
        steps = self.graph.planned.steps
        if not any(self.graph.ready.values()):
            return False
        is_local = {name: executor_type(step.target).is_local for name, step in steps.items()}
        local = sum(is_local[name] for (name, _), _ in self._submitted.values())
        has_room = local < max(BATCH, 8 * self._supervisor.capacity.cpus)
        batch: list[tuple[Place, Work]] = []
        taken, most = 0, SMALL_BATCH if local else BATCH
        for name in reversed(steps):  # later steps first, so that results come early
            ready = self.graph.ready[name]
            while ready and taken < most and (has_room or not is_local[name]):
                place, taken = (name, ready.popleft()), taken + 1
                try:
                    work = self.graph.work(self.project, place)
                    if earlier := self._resumed_run(work):
                        self._take(place, earlier)
                    else:
                        batch.append((place, work))
                except (UserError, OSError) as error:
                    self._refuse(place, [error])
        if batch:
            self._submit(batch)
        return bool(taken)

    def _resumed_run(self, work: Work) -> Submission | None:
        """Return the run that an earlier attempt at this workflow made for this work, if usable.

        The cache does not serve network runs or forced runs, but resuming must not repeat them.
        """
        if not (work.not_cacheable or self.is_forced):
            return None
        run, cache = latest_run(self.project, work.node_id), Cache(self.project, self._identities)
        if not run or run.submitted < self.record.first_started or run.facts != cache.facts(work):
            return None
        if not run.ended:
            return Submission("joined", run)
        is_good = run.status == "success" and run.not_cacheable == work.not_cacheable
        is_good = is_good and not why_not_intact(self.project, run, cache.hashes)
        return Submission("cached", run) if is_good else None

    def _submit(self, batch: list[tuple[Place, Work]]) -> None:
        driving, works = self._driving, [work for _, work in batch]
        if time.monotonic() - self._identified > IDENTITY_SECONDS:
            self._identities, self._identified = {}, time.monotonic()
        self._in_submission = frozenset(work.node_id for work in works)
        try:
            for work in works:
                _save_node(self.project, work)
            submissions = submit(
                self.project,
                works,
                force=driving.force,
                user=driving.user,
                prepare=False,
                cache=Cache(self.project, self._identities),
            )
        except (UserError, OSError) as error:
            if len(batch) == 1:
                self._refuse(batch[0][0], [error])
            else:  # one node's trouble must not fail the others
                for each in batch:
                    self._submit([each])
        else:
            for (place, _), submission in zip(batch, submissions, strict=True):
                self._take(place, submission)
        self._in_submission = frozenset()

    def _take(self, place: Place, submission: Submission) -> None:
        run = submission.run
        if run is None:
            self._refuse(place, submission.errors)
        elif submission.how == "cached":
            self.graph.end(self.project, place, "cached", run)
        else:
            self._submitted[run.id] = (place, run)
            self._watch.add([run])
            node = self.graph.node(place)
            node.state, node.run_id = "queued", run.id

    def _refuse(self, place: Place, errors: Sequence[str | Quoting | Exception]) -> None:
        node = self.graph.node(place)
        note = Quoting.join(*errors)
        node.note, node.discreet_note = note.text, note.discreet
        self.graph.end(self.project, place, "failed", None)

    def _note(self, place: Place, held: str) -> None:
        node = self.graph.node(place)
        if node.note != held:
            node.note = node.discreet_note = held

    def _end(self, *, stopped: bool) -> None:
        run = self.record
        failed = [node for each in run.steps.values() for node in each if node.state == "failed"]
        if stopped:
            for node in failed:
                if (ended := record.run_of(self.project, node)) and ended.status == "cancelled":
                    node.state = "skipped"
            self.graph.skip_the_rest()
        self._submitted.clear()
        cut_short = stopped and run.counts()["skipped"]
        run.status = "cancelled" if cut_short else "failed" if failed else "success"
        run.finished = time.time()
        try:
            self._retire_earlier()
            self._save()
            self._path.unlink(missing_ok=True)
        finally:
            self.let_go()

    def _save(self) -> None:
        self.look()
        text = self.record.to_json()
        if text != self._written:
            with suppress(UserError):  # it is for displays, so a full disk must not end the run
                record.save(self.project, self._id, self.record, first=False)
                self._written = text
        self._saved = time.monotonic()

    def _other_drivers(self) -> list[Path]:
        """Return the lock files of the other live drivers that are doing the same work."""
        living = drivers.living(self.project, self._id)
        return [
            path
            for path in living
            if drivers.is_alike(path, self._path.name) and path != self._path
        ]

    def _retire_earlier(self) -> None:
        """Retire older drivers of this work, since each timed-out wait leaves one behind."""
        for path in self._other_drivers():
            if path.name < self._path.name:
                drivers.tell(path, "retire")


def _work_key(planned: Planned, force: bool) -> str:
    """Return a key that is equal for drivers that would submit the same nodes."""
    code = {
        name: digest(content)
        for step in planned.steps.values()
        for name, content in step.wired.script.by_file_id().items()
    }
    given = list(planned.inputs.values.values())
    code |= {str(n): each.key for n, each in enumerate(planned.queries.values())}
    # A DataFrame is not hashed until it is submitted, so a plan that has one gets a unique key.
    frames = any(getattr(e, "frame", None) is not None for v in given for e in _listed(v))
    unlike = secrets.token_hex(8) if frames or force else ""
    return digest([planned.workflow.to_json(), code, values.as_saved(given), unlike])[:16]


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _save_node(project: ProjectFolder, work: Work) -> None:
    path = f"{project.analysis}/nodes/{work.node_id}/node.json"
    content = work.node.to_json().encode(errors="backslashreplace")
    with suppress(FileNotFoundError), open(path, "rb") as file:  # noqa: PTH123
        if file.read() == content:
            return
    catalog = nodes(project)
    if os.path.realpath(path) != path or catalog.private_values(work.node_id, work.node):
        catalog.save(work.node_id, work.node)  # it checks links, and keeps credentials apart
    else:  # the workflow can make it again, so it need not wait for the disk
        write_atomic(Path(path), content, durable=False)
