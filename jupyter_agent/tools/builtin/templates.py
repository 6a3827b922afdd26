"""Templates: where a run can happen."""

from typing import get_args

from jupyter_agent.project.templates import Spec
from jupyter_agent.runs import templates
from jupyter_agent.runs.runtimes.base import Interpreter
from jupyter_agent.tools.arguments import Page, TemplateId, paged
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

_SPEC_FIELDS = ("cpus", "memory_bytes", "time_limit_seconds", "network", "slurm")


@builtin(
    "read",
    replay="list",
    label="List the templates",
    evidence=("total", "specs"),
    subagents=("explore",),
    structural=("specs",),
)
def list_container_templates(ctx: Context, page: Page = 1) -> Result:
    """List the templates (where a run can happen) and the specs (what it can get). Check one
    with get_container_template.
    """
    settings = ctx.project.settings
    default = templates.default_template_id(ctx.project)

    def describe(template_id: str) -> Result:
        template = settings.templates[template_id]
        return {
            "id": template_id,
            "spec_id": template.spec,
            "name": template.display_name or template_id,
            "description": template.description,
            "runtime": template.runtime,
            "is_default": template_id == default,
        }

    specs = [
        {"spec_id": spec_id, "description": spec.description}
        | {key: value for key, value in _limits(spec).items() if value}
        for spec_id, spec in settings.specs.items()
    ]
    return paged("container_templates", list(settings.templates), page, describe) | {"specs": specs}


@builtin(
    "read",
    replay="list",
    label="Look at the template {container_template_id}",
    evidence=(*_SPEC_FIELDS, "description", "image_name"),
    subagents=("explore",),
    structural=(*_SPEC_FIELDS, "environment", "usable", "isolated", "interpreters"),
)
def get_container_template(ctx: Context, container_template_id: TemplateId) -> Result:
    """Get a template's image, limits and interpreters, and whether it can be used now."""
    project = ctx.project
    target = templates.choose(project, container_template_id)
    template, runtime = target.template, templates.runtime_for(project, target)
    probe = templates.probe_of(project, target)
    found = runtime.interpreters(target) if probe.usable and probe.ready else None
    result = {
        "container_template_id": target.template_id,
        "spec_id": target.spec_id,
        "spec_name": target.spec_id,
        "display_name": template.display_name or target.template_id,
        "description": template.description,
        "runtime": template.runtime,
        "image_name": template.image,
        "pull_policy": template.pull_policy,
        "environment": template.environment,
        "is_default": target.template_id == templates.default_template_id(project),
        **_limits(target.spec),
        "usable": probe.usable,
        "isolated": probe.isolated,
        "interpreters": None if found is None else [i for i in get_args(Interpreter) if i in found],
    }
    return result | {"message": probe.reason} if probe.reason else result


def _limits(spec: Spec) -> Result:
    # Recordings hold a digest of this, so keys that came later are only there if they are set.
    slurm = spec.slurm and {"partition": "", "account": ""} | spec.slurm.model_dump(
        exclude_defaults=True
    )
    values = (spec.cpus, spec.memory and int(spec.memory), spec.time_limit, spec.network, slurm)
    return dict(zip(_SPEC_FIELDS, values, strict=True))
