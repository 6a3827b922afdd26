"""Where a run is queued. `base` has the interface, and each other module is one executor."""

import threading

from jupyter_agent.runs.executors.base import Executor
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import RuntimeName, Target


def executor_type(target: Target) -> type[Executor]:
    """Return the executor that a target's spec asks for. Only that one is imported."""
    if target.executor == "slurm":
        from jupyter_agent.runs.executors.slurm import Slurm

        return Slurm
    from jupyter_agent.runs.executors.local import Local

    return Local


class Executors:
    """Makes each executor on first use. Keep one for long: it remembers a cluster's answers."""

    def __init__(self, runtimes: Runtimes) -> None:
        self._runtimes = runtimes
        self._made: dict[tuple[str, RuntimeName], Executor] = {}
        self._lock = threading.Lock()

    def __getitem__(self, target: Target) -> Executor:
        key = target.executor, target.runtime
        with self._lock:
            if key not in self._made:
                self._made[key] = executor_type(target)(self._runtimes[target.runtime])
            return self._made[key]
