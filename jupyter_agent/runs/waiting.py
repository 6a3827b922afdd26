"""Waiting for runs. Where no server supervises, whoever waits does."""

import time
from collections.abc import Iterable, Iterator

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.supervision import announce, pause
from jupyter_agent.runs.supervisor import supervisor_of

ASK_SECONDS = 0.5  # how often to check that the server is still there
# A server may be alive and yet unable to supervise, as when it cannot read the project's settings.
TRUST_SECONDS = 5


class Watch:
    """Some runs that a caller waits for. Looking is quick, however many they are."""

    def __init__(self, project: ProjectFolder, runs: Iterable[Run] = ()) -> None:
        self._project = project
        self._supervisor = supervisor_of(project)
        self._served = False
        self._asked = -ASK_SECONDS
        self._ticked = time.monotonic()
        self._shape: tuple[object, ...] | None = None
        self.runs: dict[str, Run] = {}  # The runs that `ended` has not yet returned.
        self.add(runs)

    def add(self, runs: Iterable[Run]) -> None:
        self.runs |= {run.id: run for run in runs}
        self._asked, self._shape = -ASK_SECONDS, None

    def ended(self) -> list[Run]:
        """Move the queue on, and return the runs that have ended since the last look."""
        self._attend()
        db = self._project.db
        # Rows are only added at the end, so these two change whenever any row comes or goes.
        shape = tuple(*db.query("SELECT (SELECT count(*) FROM queue), max(position) FROM queue"))
        if shape == self._shape:
            return []
        self._shape = shape
        listed = "SELECT run_id FROM queue WHERE root = ?"
        queued = {row[0] for row in db.query(listed, [self._supervisor.queue.root])}
        gone = [
            self._supervisor.seen(self.runs[each]) for each in sorted(self.runs.keys() - queued)
        ]
        ended = [run for run in gone if run.ended]
        for run in ended:
            del self.runs[run.id]
        return ended

    def current(self, run: Run) -> Run:
        """One run's state, for a display."""
        return self._supervisor.seen(run)

    def stop(self) -> None:
        self._supervisor.stop(list(self.runs))

    def _attend(self) -> None:
        now = time.monotonic()
        if now - self._asked >= ASK_SECONDS:
            self._served, self._asked = announce(self._project), now
        if not self._served or now - self._ticked > TRUST_SECONDS:
            self._supervisor.tick()
            self._ticked = now


def follow(project: ProjectFolder, run: Run) -> Iterator[Run]:
    """Yield the run's state repeatedly until it ends. Leaving the loop does not stop the run."""
    watch, began = Watch(project, [run]), time.monotonic()
    while not run.ended:
        run = next(iter(watch.ended()), None) or watch.current(run)
        if not run.ended:
            yield run
            time.sleep(pause(time.monotonic() - began))
    yield run
