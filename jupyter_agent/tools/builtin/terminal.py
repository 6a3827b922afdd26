"""The terminal."""

import time
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.runs import templates
from jupyter_agent.runs.runtimes.base import Launch, Probe, Target
from jupyter_agent.runs.terminal.common import Report
from jupyter_agent.runs.terminal.one_shot import OneShot
from jupyter_agent.runs.terminal.persistent import Terminal, Typed
from jupyter_agent.tools.arguments import TemplateId
from jupyter_agent.tools.calls import Action, Done, Progress, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin
from jupyter_agent.tools.effects import Effects, Status
from jupyter_agent.wording import duration


@builtin(
    "execute",
    replay="call",
    code={"command": "command"},
    view="terminal",
    evidence=("output",),
    structural=("persistent", "isolated"),
    destructive=True,
)
def terminal_exec(
    ctx: Context,
    command: Annotated[str, Field(pattern=r"^[^\x00]*$")],
    container_template_id: TemplateId = "",
    timeout_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 300,
    wait: bool = True,
    create_if_missing: bool = True,
    persistent: bool = False,
) -> Action:
    """Run a bash command in a template, to look around or to fetch data. The project is
    read-only; analysis/datasets is writable. For results, use a script.

    Args:
        wait: If false, it goes on in the persistent terminal; an empty command collects it.
        create_if_missing: If false, use the open persistent terminal or fail.
        persistent: Use the shell that keeps its folder and variables, and that the person shares.
    """
    project = ctx.project
    target = _without_slurm(templates.choose(project, container_template_id))
    terminal = Terminal(project, target.template_id)
    command = command if command.strip() else ""
    keep = persistent or not (wait and create_if_missing and command) or terminal.is_watched()
    opened = terminal.opened_as() if keep else None
    if opened:  # An open terminal keeps the settings that it was opened with.
        target = opened.target
        probe = Probe(True, False, "It is not isolated.") if opened.unisolated else Probe(True)
    elif not create_if_missing or not (command or persistent):
        raise UserError(
            f"No terminal is open in template `{target.template_id}`.",
            hint="Give a command, with `persistent: true` to open one.",
        )
    else:
        probe = templates.require_usable(project, target)
    network = target.spec.network
    plan = Plan(
        templates.further_operations(isolated=probe.isolated, network=network),
        f"Run a command in {'the persistent' if keep else 'a one-shot'} terminal",
        (Preview("Command", command, "bash"),),
        {"command": command.encode(errors="replace")},
        target.template_id,
        templates.describe_isolation(target, probe, network=network),
    )

    def perform() -> Waiting:
        to_run = ctx.with_own_runs(command)
        if not opened:
            runtime = templates.runtime_for(project, target)
            runtime.prepare(target, lambda line: ctx.report(Progress("preparing", line)))
        if not keep:
            shot = OneShot(project, target, to_run, timeout_seconds, probe.isolated)
            return Waiting(
                _CommandWatcher(ctx, shot.launch, shot).poll, shot.interrupt, ("dataset",)
            )
        launch = opened or terminal.open(target, isolated=probe.isolated)
        if (launch.unisolated and probe.isolated) or (launch.network and not network):
            raise UserError("The terminal was just opened with other settings.", hint="Try again.")
        typed = terminal.run(to_run, timeout_seconds)
        # The terminal's own process enforces a command's timeout. This deadline only limits the
        # wait for an earlier command.
        wait_seconds = 0 if not wait else float("inf") if command else timeout_seconds
        watcher = _CommandWatcher(ctx, launch, typed, time.monotonic() + wait_seconds)
        # The empty subject makes every later call wait for this one.
        return Waiting(watcher.poll, typed.interrupt, ("",))

    return Action(plan, perform)


def _without_slurm(target: Target) -> Target:
    return target.model_copy(update={"spec": target.spec.model_copy(update={"slurm": None})})


@dataclass
class _CommandWatcher:
    ctx: Context
    launch: Launch
    command: OneShot | Typed
    deadline: float = float("inf")
    shown: str = ""

    def poll(self) -> Done | None:
        report = self.command.report()
        if report.accepted and report.running and time.monotonic() < self.deadline:
            if report.output != self.shown:
                self.shown = report.output
                self.ctx.report(Progress("running", log=report.output))
            return None
        if isinstance(self.command, Typed):
            self.command.close()
        return self._result(report)

    def _result(self, report: Report) -> Done:
        persistent = isinstance(self.command, Typed)
        result = {
            "container_template_id": self.launch.target.template_id,
            "session_id": self.launch.id,
            "persistent": persistent,
            "isolated": not self.launch.unisolated,
            "accepted": report.accepted,
            "running": report.running,
            "success": report.exit_code == 0 and not report.running,
            "exit_code": None if report.running else report.exit_code,
            "timed_out": report.timed_out,
            "duration_seconds": round(report.seconds, 3),
            "output": report.output,
            "output_truncated": report.truncated,
        }
        notes = [report.message]
        if report.timed_out:
            notes.insert(0, "The command was stopped at its time limit.")
        if report.accepted and report.running:
            notes.append("It goes on. Call again with an empty command for its result.")
        if persistent and report.exit_code and self._view_is_old():
            notes.append("Files added to the project's top level show after `exit` closes it.")
        if self.launch.unisolated:
            notes.append("It ran without isolation.")
        further = {"working_dir": report.folder, "message": " ".join(filter(None, notes))}
        result |= {key: text for key, text in further.items() if text}
        status: Status = "running" if report.running else "done"
        if not report.accepted or report.timed_out or (report.exit_code and not report.running):
            status = "failed"
        effects = Effects(
            status=status,
            log=report.output,
            error=report.message if status == "failed" else "",
            notes=[duration(report.seconds), "not isolated" if self.launch.unisolated else ""],
        )
        return Done(result, effects)

    def _view_is_old(self) -> bool:
        """Return whether the project has top-level entries that the open terminal cannot see."""
        view = set(templates.project_view(self.ctx.project))
        return not self.launch.unisolated and not view <= set(self.launch.readable)
