"""The `host` runtime: this machine's own software, inside bubblewrap where that works."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes import bubblewrap
from jupyter_agent.runs.runtimes.base import Interpreter, Launch, OnProgress, Probe, Target
from jupyter_agent.runs.runtimes.control import Control
from jupyter_agent.runs.runtimes.entry import write_entry
from jupyter_agent.runs.runtimes.environment import Environment
from jupyter_agent.runs.runtimes.kernel import Kernel
from jupyter_agent.runs.runtimes.mounts import plan_mounts
from jupyter_agent.runs.runtimes.process import ProcessRuntime


@dataclass(frozen=True)
class _Survey:
    """What a run needs of its environment. Finding that out takes longer than a short run does."""

    made_for: tuple[Target, Path]
    until: float
    variables: dict[str, str]
    activation: list[str]
    readable: list[Path]


class Host(ProcessRuntime):
    def __init__(self) -> None:
        self._verdicts: dict[str | None, str] = {}
        self._survey: _Survey | None = None
        self._own: tuple[Kernel, Environment] | None = None

    def probe(self, target: Target) -> Probe:
        try:
            self._environment(target)
        except UserError as error:
            return Probe(usable=False, reason=str(error))
        if reason := self._why_not(bubblewrap.find()):
            return Probe(usable=True, isolated=False, reason=f"Runs are not isolated: {reason}.")
        return Probe(usable=True)

    def prepare(self, target: Target, progress: OnProgress) -> None:
        self._environment(target)

    def identity(self, target: Target) -> str:
        return self._environment(target).fingerprints(target.template.setup)[0]

    def interpreters(self, target: Target) -> frozenset[Interpreter] | None:
        if target.template.setup:
            return None  # `module load` may bring any of them
        return frozenset(filter(self._environment(target).which, get_args(Interpreter)))

    def enclose(self, launch: Launch, *, terminal: bool = False) -> list[str]:
        bwrap = bubblewrap.find()
        reason = self._why_not(bwrap)
        if bwrap and not reason:
            survey = self._surveyed(launch)
            shell = write_entry(launch, survey.variables, activation=survey.activation)
            return bubblewrap.enclose(bwrap, launch, survey.readable, shell, terminal=terminal)
        if not launch.unisolated:
            raise UserError(
                f"The run was approved as isolated, but {reason}.",
                hint="Run it again from a process that has bubblewrap, or as `unisolated`.",
            )
        return _unisolated(launch, self._environment(launch.target))

    def _environment(self, target: Target) -> Environment:
        """Return the environment. Only the kernel's is cached, as a named one may vanish."""
        if target.template.environment:
            return Environment.of(target)
        own = self._own
        if not own or own[0] != target.kernel:
            own = self._own = target.kernel, Environment.of(target)
        return own[1]

    def _surveyed(self, launch: Launch) -> _Survey:
        survey, wanted, now = self._survey, (launch.target, launch.project), time.monotonic()
        if not (survey and now < survey.until and survey.made_for == wanted):
            found = self._environment(launch.target)
            parts = found.variables(), found.activation(), found.readable(launch.project)
            survey = self._survey = _Survey(wanted, now + 1, *parts)
        return survey

    def _why_not(self, bwrap: str | None) -> str:
        if bwrap not in self._verdicts:
            self._verdicts[bwrap] = bubblewrap.why_not(bwrap)
        return self._verdicts[bwrap]


def _unisolated(launch: Launch, environment: Environment) -> list[str]:
    from jupyter_agent.runs.runtimes.watchdog import MARK

    plan_mounts(launch)  # a missing path is the same error as with isolation
    temporary = str(Control(launch).short_temporary)
    shell = write_entry(
        launch,
        {**environment.variables(), MARK: launch.id},
        activation=['mkdir -m 700 "$TMPDIR" || exit', *environment.activation()],
        temporary=temporary,
    )
    return [shell, str(Control(launch).entry)]
