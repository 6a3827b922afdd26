"""`verify --rerun`, as one call through the dispatcher."""

import dataclasses
import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project.nodes import COMMAND_FILE
from jupyter_agent.project.scripts import Snapshot
from jupyter_agent.project.settings import Operation
from jupyter_agent.reports.archive import comparing, restoring
from jupyter_agent.reports.archive.manifest import MANIFEST_FILE, Step
from jupyter_agent.reports.archive.reading import Archive
from jupyter_agent.reports.archive.restoring import Placed
from jupyter_agent.runs import templates
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.runtimes.control import remove_folder
from jupyter_agent.runs.submission import submit
from jupyter_agent.runs.waiting import Watch
from jupyter_agent.tools.actions.packages import Packages, with_installs
from jupyter_agent.tools.actions.previews import code_previews
from jupyter_agent.tools.builtin.nodes import run_analysis_node
from jupyter_agent.tools.calls import Action, Done, Progress, Result, Waiting
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.effects import Effects
from jupyter_agent.wording import counted, listed


def rerun_archive(
    ctx: Context,
    archive: Archive,
    *,
    template_id: str = "",
    inputs: Path | None = None,
    keep: Path | None = None,
) -> Result:
    """Run the steps of a verified archive.

    They are someone else's code, so they need approval even though a person typed the command.
    """
    with ExitStack() as cleanup:
        arguments = {"archive": str(archive.path), "template_id": template_id}
        asking = dataclasses.replace(ctx, confirmed=False)
        tool = rerun.standing_in_for(run_analysis_node)
        return call_tool(asking, tool, arguments, archive, inputs, keep, cleanup).checked()


@internal("analysis_node")
def rerun(
    ctx: Context,
    opened: Archive,
    inputs: Path | None,
    keep: Path | None,
    cleanup: ExitStack,
    /,
    archive: str,
    template_id: str,
) -> Action:
    steps, files = opened.manifest.steps, opened.manifest.files
    if not steps:
        raise UserError("The archive has no run in it, so there is nothing to run again.")
    if keep and os.path.lexists(keep) and (not keep.is_dir() or any(keep.iterdir())):
        raise UserError(f"{keep} is not an empty folder.")
    supplied = restoring.find_withheld(opened, inputs)
    lacking = {
        step.name: why for step in steps if (why := _why_missing_inputs(opened, step, supplied))
    }
    if len(lacking) == len(steps):
        raise UserError(lacking[steps[0].name])
    ready = [step for step in steps if step.name not in lacking]
    used = {step.code for step in ready}
    code = {folder: each for folder, each in restoring.read_code(opened).items() if folder in used}
    placed = restoring.place(ctx.project, ready, template_id)
    packages = [
        Packages(ctx, script, one.target)
        for one in placed
        if isinstance(script := code[one.step.code], Snapshot)
    ]

    def perform() -> Waiting:
        for each in packages:
            each.install()
        root = keep or Path(tempfile.mkdtemp(prefix="jupyter-agent-"))
        if not keep:
            cleanup.callback(remove_folder, root)
        restored = restoring.Restored(opened, root, code, supplied)
        # A folder is kept for comparing results, so it gets the original outputs too.
        made = [path for path, each in files.items() if keep and each.included]
        taken = [path for step in ready for path in step.taken()]
        # A table that a cell showed is read with the types that are stated beside it.
        beside = (path.removesuffix("csv") + "types.json" for path in taken)
        stated = [path for path in beside if path in files and files[path].included]
        restored.unpack([*made, *taken, *stated])
        wait = _Wait(ctx, opened, restored, placed, lacking)
        cleanup.callback(wait.stop)
        return Waiting(wait.poll, wait.stop)

    return Action(with_installs(_plan(opened, code, placed), packages), perform)


def _why_missing_inputs(archive: Archive, step: Step, supplied: Mapping[str, Path]) -> str:
    """Return why a step cannot get all its inputs, or "" if it can."""
    files = archive.manifest.files
    absent = [path for path in step.taken() if not files[path].included and path not in supplied]
    if not absent:
        return ""
    names = listed((path.removeprefix("inputs/") for path in absent), 3)
    return (
        f"The archive has only the hash of {names}. Name a folder that has the same with --inputs."
    )


def _plan(archive: Archive, code: Mapping[str, Snapshot | bytes], placed: list[Placed]) -> Plan:
    previews = [Preview("Steps", "\n".join(map(_step_line, placed)))]
    files = {MANIFEST_FILE: archive.read(MANIFEST_FILE)}
    for folder, each in code.items():
        if isinstance(each, bytes):
            own, shown = (
                {COMMAND_FILE: each},
                [Preview(COMMAND_FILE, each.decode(errors="replace"), "bash")],
            )
        else:
            own, shown = dict(each.files), code_previews(each)
        files |= {f"{folder}/{name}": content for name, content in own.items()}
        previews += (dataclasses.replace(e, title=f"{folder}/{e.title}") for e in shown)
    operations: set[Operation] = {"analysis_node"}
    places: dict[str, list[str]] = {}
    for one in placed:
        operations |= templates.further_operations(isolated=one.probe.isolated, network=one.network)
        line = templates.describe_isolation(one.target, one.probe, network=one.network)
        places.setdefault(line, []).append(one.step.name)
    return Plan(
        frozenset(operations),
        f"Run {counted(len(placed), 'step')} of the archive {archive.path.name}",
        tuple(previews),
        files,
        listed(one.target.template_id for one in placed),
        "\n".join(f"{listed(names)}: {line}" for line, names in places.items()),
    )


def _step_line(placed: Placed) -> str:
    step = placed.step
    given = [listed(step.taken())]
    given += (
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in step.values.items()
    )
    given += (
        f"${name}={json.dumps(value, ensure_ascii=False)}" for name, value in step.variables.items()
    )
    words = ", ".join(filter(None, given))
    return f"{step.name}: {step.code}" + (f" with {words}" if words else "")


class _Wait:
    """Submits all the steps at once and waits.

    They are independent, since every input comes from the archive.
    """

    def __init__(
        self,
        ctx: Context,
        archive: Archive,
        restored: restoring.Restored,
        placed: list[Placed],
        lacking: Mapping[str, str],
    ) -> None:
        self._ctx, self._manifest, self._restored = ctx, archive.manifest, restored
        self._placed, self._not_run = placed, dict(lacking)
        works = [restored.work(each) for each in placed]
        submissions = submit(restored.project, works, force=True, user=ctx.user)
        self._watch = Watch(restored.project, (each.run for each in submissions if each.run))
        self._runs: dict[str, Run] = {}
        for work, submission in zip(works, submissions, strict=True):
            if submission.run is None:
                self._not_run[work.node_id] = Quoting.join(*submission.errors).text

    def poll(self) -> Done | None:
        if ended := self._watch.ended():
            self._runs |= {run.node_id: run for run in ended}
            self._ctx.report(
                Progress("running", f"{len(self._runs):,} of {len(self._placed):,} steps done")
            )
        return None if self._watch.runs else self._result()

    def stop(self) -> None:
        with suppress(UserError):
            if self._watch.runs:
                self._watch.stop()

    def _result(self) -> Done:
        steps: list[Result] = []
        for step in self._manifest.steps:
            if run := self._runs.get(step.name):
                log = log_tail(self._restored.project, run) if run.status != "success" else ""
                steps.append(comparing.compared(self._manifest, step, run) | {"log": log})
            else:
                steps.append(comparing.not_run(step, self._not_run[step.name]))
        same = all(not e["failure"] and set(e["outputs"].values()) <= {"identical"} for e in steps)
        ran = [(e, self._runs[e.step.name]) for e in self._placed if e.step.name in self._runs]
        result = {
            "status": "success" if same else "failed",
            "steps": steps,
            "notes": list(comparing.environment_notes(self._manifest, ran)),
            "archive_dir": str(self._restored.folder),
        }
        return Done(result, Effects(status="success" if same else "failed"))
