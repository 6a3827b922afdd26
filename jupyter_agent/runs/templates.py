"""Choosing a template and a spec from the settings, and what a run in them needs and sees."""

import os
from pathlib import Path

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.files import is_private
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.settings import Operation
from jupyter_agent.project.templates import Spec, Template
from jupyter_agent.runs.executors import Executors, executor_type
from jupyter_agent.runs.executors.base import Executor
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import OnProgress, Probe, Runtime, Target
from jupyter_agent.runs.runtimes.kernel import Kernel

# Each is a mount, and bubblewrap takes 3,000 at most.
MOST_TOP_LEVEL_ENTRIES = 2000


def runtimes_of(project: ProjectFolder) -> Runtimes:
    return project.instance(Runtimes)


def runtime_for(project: ProjectFolder, target: Target) -> Runtime:
    return runtimes_of(project)[target.runtime]


def executor_for(project: ProjectFolder, target: Target) -> Executor:
    return project.instance(Executors, runtimes_of(project))[target]


def choose(project: ProjectFolder, template_id: str = "", spec_id: str = "") -> Target:
    """The named template, else the default, with the named spec, else its own.

    A named template is never exchanged for another, whether or not it can be used now.
    """
    templates, specs = project.settings.templates, project.settings.specs
    template_id = template_id or default_template_id(project)
    if template_id not in templates:
        hint = suggest(template_id, templates) or f"There are: {', '.join(templates)}."
        raise UserError(f"There is no template `{template_id}`.", hint=hint)
    template = templates[template_id]
    spec_id = spec_id or template.spec
    if spec_id not in specs:
        hint = suggest(spec_id, specs) or f"There are: {', '.join(specs)}."
        raise UserError(f"There is no spec `{spec_id}`.", hint=hint)
    return Target(
        template_id=template_id,
        template=_anchored(template, project.root),
        spec_id=spec_id,
        spec=specs[spec_id],
        kernel=Kernel.current(),
    )


def default_template_id(project: ProjectFolder) -> str:
    """The one that the settings mark; else `python`, if it needs no download; else `host`."""
    for template_id, template in project.settings.templates.items():
        if template.default:
            return template_id
    target = choose(project, "python")
    if target.runtime == "docker" and not target.kernel.docker_host:
        return "host"
    probe = probe_of(project, target)
    return "python" if probe.usable and probe.ready else "host"


def probe_of(project: ProjectFolder, target: Target) -> Probe:
    """Return whether a run could start now, and be isolated. It is quick, and never raises."""
    try:
        executor_for(project, target).check(target)
    except UserError as error:
        return Probe(usable=False, reason=str(error))
    return runtime_for(project, target).probe(target)


def prepare(project: ProjectFolder, target: Target, progress: OnProgress) -> None:
    """Pull the image if its policy says so, or raise if the target cannot be used."""
    executor_for(project, target).check(target)
    runtime_for(project, target).prepare(target, progress)


def require_usable(project: ProjectFolder, target: Target) -> Probe:
    probe = probe_of(project, target)
    if not probe.usable:
        raise UserError(f"Template `{target.template_id}` cannot be used now. {probe.reason}")
    return probe


def further_operations(*, isolated: bool, network: bool) -> frozenset[Operation]:
    """Return the extra operations that a run must be granted for its isolation and network."""
    needs: dict[Operation, bool] = {"unisolated": not isolated, "network": network}
    return frozenset(operation for operation, needed in needs.items() if needed)


def describe_isolation(target: Target, probe: Probe, *, network: bool) -> str:
    """One line for a prompt or a result: where a run happens, and what it can reach."""
    template = target.template
    where = executor_type(target).where
    if template.environment:
        where += f" in the environment {template.environment}"
    names = target.spec.pass_variables
    passed = f" It gets your variables {', '.join(names)}." if names else ""
    if not probe.isolated:
        return f"Runs {where} with all your files and the network in reach.{passed} {probe.reason}"
    inside = f"a container of {template.image}" if template.image else "bubblewrap"
    line = f"Runs {where}, inside {inside}, {'with' if network else 'without'} network."
    mounts = f" It can also read {', '.join(template.mounts)}." if template.mounts else ""
    return f"{line}{passed}{mounts} {probe.reason}".strip()


def passed_variables(spec: Spec) -> dict[str, str]:
    """The variables that the spec passes on. Call it in the process that asks for the run."""
    return {name: os.environ[name] for name in spec.pass_variables if name in os.environ}


def project_view(project: ProjectFolder) -> list[Path]:
    """What a command node or a terminal may read: the top level, less hidden and key files."""
    view = [entry for entry in sorted(project.root.iterdir()) if _shown(project, entry)]
    if len(view) > MOST_TOP_LEVEL_ENTRIES:
        raise UserError(
            f"The project has {len(view):,} files at its top level, and a command can be shown "
            f"{MOST_TOP_LEVEL_ENTRIES:,}.",
            hint="Move them into a folder, or use a script, which sees only its inputs.",
        )
    return view


def _shown(project: ProjectFolder, entry: Path) -> bool:
    if is_private(entry.name) or project.home.path.is_relative_to(entry):
        return False
    if not entry.is_symlink():
        return entry.is_file() or entry.is_dir()
    try:  # a link is shown as its target, so that must be something that tools may read
        real = project.files.readable(str(entry))
    except UserError:
        return False
    return not project.root.is_relative_to(real) and not is_private(real.name)


def _anchored(template: Template, root: Path) -> Template:
    """A relative path in a template starts at the project's root."""

    def anchor(path: str) -> str:
        return os.path.normpath(root / os.path.expanduser(path))  # noqa: PTH111 (never raises)

    changes: dict[str, object] = {"mounts": [anchor(path) for path in template.mounts]}
    name = template.environment
    if "/" in name or name.startswith("~") or (name and (root / name).is_dir()):
        changes["environment"] = anchor(name)
    if template.runtime == "apptainer" and "://" not in template.image:
        changes["image"] = anchor(template.image)
    return template.model_copy(update=changes)
