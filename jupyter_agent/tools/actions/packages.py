"""Installing a script's packages as part of the call that saves or runs it."""

import dataclasses
from collections.abc import Iterable
from contextlib import suppress

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.packages import LOCK_FILE, Lock, lock_in, lock_of
from jupyter_agent.project.scripts import Snapshot, scripts
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.runs import templates
from jupyter_agent.runs.packages.layers import Layers
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.tools.calls import Progress
from jupyter_agent.tools.context import Context

_DOWNLOADS = "The network is needed to download the packages from your package index."


class Packages:
    """The packages that a script asks for.

    Creating this installs nothing, so it is safe while planning.
    """

    def __init__(self, ctx: Context, script: Snapshot | None, target: Target) -> None:
        self._ctx, self._script, self._target = ctx, script, target
        self._requested = lock_of(script)
        self._lock: Lock | None = None
        if script and self._requested:
            if script.script.type == "r":
                raise UserError(
                    "Only Python packages can be added to a script, and this one is in R.",
                    hint="Install R packages in the template.",
                )
            with suppress(UserError):  # The template's image may still have to be pulled.
                self._lock = Layers(ctx.project, target).ready(self._requested)
        self.downloads = self._requested is not None and self._lock is None
        self.isolated = not self.downloads or templates.probe_of(ctx.project, target).isolated

    def install(self) -> dict[str, bytes]:
        """Install what is missing.

        Return the new lock file by name, or nothing if it is unchanged.
        """
        ctx, target = self._ctx, self._target

        def progress(line: str) -> None:
            ctx.report(Progress("preparing", line))

        if self._requested and self._lock is None:
            templates.runtime_for(ctx.project, target).prepare(target, progress)
            self._lock = Layers(ctx.project, target).install(
                self._requested, self.isolated, progress
            )
        if self._lock is None or self._lock == self._requested:
            return {}
        return {LOCK_FILE: self._lock.to_json().encode()}

    def installed(self) -> Snapshot:
        """Install what is missing, and return the script with its resolved lock."""
        assert self._script
        return dataclasses.replace(self._script, files={**self._script.files, **self.install()})

    def save_lock(self) -> dict[str, bytes]:
        """Write the resolved lock beside the saved script, and return it by its file id."""
        if not (self._script and (changed := self.install())):
            return {}
        project = self._ctx.project
        path = scripts(project).folder / self._script.id / LOCK_FILE
        # Do not overwrite an edit that was made during the install.
        with suppress(FileNotFoundError):
            if lock_in({LOCK_FILE: path.read_bytes()}) == self._requested:
                write_atomic(project.files.writable(str(path)), changed[LOCK_FILE])
        return dataclasses.replace(self._script, files=changed).by_file_id()


def with_installs(plan: Plan, packages: Iterable[Packages]) -> Plan:
    """Add to a plan the permissions that installing needs.

    Installing starts the template's Python, so it needs `unisolated` where the template is not
    isolated.
    """
    if not (missing := [each for each in packages if each.downloads]):
        return plan
    further = templates.further_operations(isolated=all(e.isolated for e in missing), network=False)
    return dataclasses.replace(
        plan,
        operations=plan.operations | further,
        isolation=f"{_DOWNLOADS} {plan.isolation}".strip(),
        downloads=True,
    )
