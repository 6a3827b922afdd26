"""Comparing the outputs of a step that was run again with those in the archive."""

from collections.abc import Iterator
from typing import Any

from jupyter_agent.reports.archive.manifest import Manifest, Step
from jupyter_agent.reports.archive.packages import packages_of
from jupyter_agent.reports.archive.restoring import Placed
from jupyter_agent.runs.records import Run
from jupyter_agent.wording import listed


def compared(manifest: Manifest, step: Step, run: Run) -> dict[str, Any]:
    then = {name: manifest.files[path].sha256 for name, path in step.made.items()}
    now = {each.path: each.sha256 for each in run.outputs}

    def verdict(name: str) -> str:
        if name not in now or name not in then:
            return "new" if name in now else "missing"
        return "identical" if now[name] == then[name] else "different"

    failure = "" if run.status == "success" else run.error or "It was stopped."
    return {"step": step.name, "failure": failure, "outputs": {e: verdict(e) for e in then | now}}


def not_run(step: Step, why: str) -> dict[str, Any]:
    return {"step": step.name, "failure": why, "outputs": dict.fromkeys(step.outputs, "not run")}


def environment_notes(manifest: Manifest, ran: list[tuple[Placed, Run]]) -> Iterator[str]:
    """Say how each environment differs from the archive's, which may explain other outputs."""
    pairs = {(each.step.environment, run.facts.environment): each for each, run in ran}
    for (then, now), each in pairs.items():
        step, image = each.step, each.target.template.image
        if then == now:
            continue
        if step.image or image:
            before = f"{step.image} ({then.rpartition(':')[2][:12]})" if step.image else "no image"
            here = f"{image} ({now.rpartition(':')[2][:12]})" if image else "no image"
            yield f"`{step.name}` first ran in {before}, and here in {here}."
        elif then not in manifest.packages:
            yield f"`{step.name}` first ran in no image, with packages that are not recorded."
        elif lacking := sorted(set(manifest.packages[then]) - set(packages_of(each.target))):
            yield f"`{step.name}` first ran with packages that are not here: {listed(lacking, 8)}."
