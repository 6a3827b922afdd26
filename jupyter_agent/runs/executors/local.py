"""Runs on this machine, where the runtime itself can start and watch them."""

from collections.abc import Sequence

from jupyter_agent.runs.executors.base import Executor
from jupyter_agent.runs.runtimes.base import Launch, Runtime, State, Target


class Local(Executor):
    where = "on this machine"
    is_local = True

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.poll_seconds = runtime.poll_seconds

    def check(self, target: Target) -> None:
        """This machine takes any target whose runtime is usable."""

    def start(self, launch: Launch) -> str:
        return self._runtime.start(launch)

    def poll(self, launches: Sequence[Launch]) -> list[State]:
        return self._runtime.poll(launches)

    def stop(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            self._runtime.stop(launch)

    def clean_up(self, launch: Launch) -> None:
        self._runtime.clean_up(launch)
