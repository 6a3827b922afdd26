"""The interface of an executor: the place where a run is queued, such as this machine or Slurm.

An executor keeps no state about a run. Everything is in the run's `Launch` and its control folder,
so any process that has the launch can start, poll, stop or clean up the run.
"""

from collections.abc import Sequence
from typing import ClassVar, Protocol

from jupyter_agent.runs.runtimes.base import Launch, Runtime, State, Target


class Executor(Protocol):
    """Carries out runs inside one runtime. Threads may share it."""

    where: ClassVar[str]
    """Completes "Runs ...", as in "on this machine"."""

    is_local: ClassVar[bool]
    """Whether its runs use this machine's CPUs and memory, and so must wait for them."""

    poll_seconds: float
    """The shortest pause between polls that is worth their cost."""

    def __init__(self, runtime: Runtime) -> None: ...

    def check(self, target: Target) -> None:
        """Raise a `UserError` if runs of this target cannot be sent here."""

    def start(self, launch: Launch) -> str:
        """Start the run, detached, and return the id of its container or job ("" if it has none).

        However often this is called, by however many processes, and wherever they are killed,
        the command runs at most once, and not at all after `stop`. So store the launch first.
        The time limit holds even when none of the caller's processes is alive.
        """

    def poll(self, launches: Sequence[Launch]) -> list[State]:
        """Return the state of each run, in order. An `Exit` is final. May raise `Unreachable`."""

    def stop(self, launches: Sequence[Launch]) -> None:
        """End the runs and all their processes. Those that had not ended then poll as cancelled."""

    def clean_up(self, launch: Launch) -> None:
        """Free an ended run's container and temporary folder. It still polls as the same `Exit`.

        What stays in the control folder is small, and makes a late `start` harmless.
        """
