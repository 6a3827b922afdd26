"""What the tools that run nodes share: gathering the work, its plan, and starting it."""

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project.ids import numbered
from jupyter_agent.project.nodes import (
    COMMAND_FILE,
    PARAMS_FILE,
    Node,
    command_id,
    nodes,
    read_command,
)
from jupyter_agent.project.scripts import Script, Snapshot, read_script
from jupyter_agent.project.settings import Operation
from jupyter_agent.runs import records, templates
from jupyter_agent.runs.cache import Cache
from jupyter_agent.runs.parameters import Parameters, Resolver, portable, queries_in
from jupyter_agent.runs.ranges import with_open_ranges
from jupyter_agent.runs.records import LOG_FILE, node_folder
from jupyter_agent.runs.staging import Staging
from jupyter_agent.runs.submission import submit
from jupyter_agent.runs.work import Work
from jupyter_agent.tools.actions.packages import Packages, with_installs
from jupyter_agent.tools.actions.previews import code_previews, file_preview, values_preview
from jupyter_agent.tools.actions.queries import fetch, with_inputs, without_sql
from jupyter_agent.tools.actions.waiting import Describe, Wait, script_link
from jupyter_agent.tools.calls import Action, Done, Progress, Result, Waiting
from jupyter_agent.tools.context import Context

# The fields of a run's result that an answer's numbers may come from.
RUN_EVIDENCE = ("log", "values", "warnings", "error", "request_param", "resolved_inputs")


def gather(
    ctx: Context,
    node_id: str,
    node: Node,
    *,
    script: Snapshot | None = None,
    command: bytes | None = None,
    run: bool = True,
) -> Work:
    """Collect all that a node's run needs. Code that is not given is read from the project."""
    project = ctx.project
    parameters = Parameters()
    if node.type == "agent":
        command = read_command(project, node_id) if command is None else command
    else:
        script = script or read_script(project, node.script_id)
        inputs = script.schema.inputs
        parameters = Resolver(project, ctx.variable, ctx.own_runs).resolve(
            inputs, node.request_param
        )
        saved = portable(project, inputs, node.request_param)
        before = nodes(project).get(node_id) if node_id in nodes(project) else None
        if ctx.way_in in ("model", "mcp") and not (before and before.request_param == saved):
            parameters, saved = with_open_ranges(project, parameters, saved)
        node = node.model_copy(update={"request_param": saved})
    template_id = script.script.template_id if script else node.template_id
    target = templates.choose(project, template_id, node.spec_id)
    isolated = templates.require_usable(project, target).isolated if run else True
    return Work(node_id, node, target, isolated, script, command or b"", parameters)


def node_action(
    ctx: Context,
    work: Work,
    summary: str,
    describe: Describe,
    *,
    save: Callable[[], str] | None = None,
    run: bool = True,
    timeout: float = 600,
    force: bool = False,
) -> Action:
    """Save a node, if `save` is given, and run it or only build it. `save` returns its id."""

    script = work.script if run else None
    packages = Packages(ctx, script, work.target)
    queries = queries_in(work.parameters.values) if run else {}

    def perform() -> Done | Waiting:
        # These come first, so that nothing is saved if an install or a query fails.
        saved = dataclasses.replace(work, script=packages.installed()) if script else work
        fetch(ctx, queries, work.node_id)
        saved = dataclasses.replace(saved, node_id=save()) if save else saved
        if not run:
            return _built(ctx, saved, describe)
        locks = packages.save_lock()
        ctx.project.prepare()
        cache = Cache(ctx.project)
        ctx.before_runs(ctx, [saved], cache)
        command = os.fsencode(ctx.with_own_runs(os.fsdecode(saved.command)))
        [submission] = submit(
            ctx.project,
            [dataclasses.replace(saved, command=command)],
            force=force or ctx.force,
            user=ctx.user,
            cache=cache,
            progress=lambda line: ctx.report(Progress("preparing", line, "", saved.node_id)),
        )
        if submission.run is None:
            raise _invalid(ctx, saved, submission.errors, describe)
        started = Wait(ctx, saved, submission, describe, timeout).begin()
        return dataclasses.replace(started, locks=locks)

    plan = _plan(ctx, work, summary, ["write"] if save else [], run=run)
    return Action(with_installs(with_inputs(plan, queries), [packages]), perform)


def running(
    ctx: Context,
    work: Work,
    *,
    save: Callable[[], str] | None = None,
    timeout: float = 600,
    force: bool = False,
) -> Action:
    """Plan a node's run, with the result that run_analysis_node gives.

    Invalid inputs raise at once, before anyone is asked for approval.
    """
    last = records.latest_id(ctx.project, work.node_id)

    def describe(work: Work, params: Result) -> Result:
        run_id = records.RUN_ID.search(params.get("output_dir", ""))
        return run_fields(work, params, updated=run_id is not None and run_id[0] != last)

    if work.parameters.errors:
        raise _invalid(ctx, work, list(work.parameters.errors.values()), describe)
    summary = f"Run {work.node_id}"
    return node_action(ctx, work, summary, describe, save=save, timeout=timeout, force=force)


def _plan(
    ctx: Context, work: Work, summary: str, operations: Collection[Operation], *, run: bool
) -> Plan:
    code = work.script.by_file_id() if work.script else {command_id(work.node_id): work.command}
    previews = (
        code_previews(work.script) if work.script else [file_preview(COMMAND_FILE, work.command)]
    )
    queries = queries_in(work.parameters.values) if run else {}
    if work.node.request_param:
        previews.append(values_preview(without_sql(work.node.request_param, queries)))
    # Show these even for a node that is only saved, since a person can later run it without being
    # asked.
    asked = [f"spec: {work.node.spec_id}"] if work.node.spec_id else []
    if work.node.network:
        asked.append("network: true")
    if asked:
        previews.append(Preview("Asks for", "\n".join(asked)))
    if not run:
        return Plan(frozenset(operations), summary, tuple(previews), code)
    target = work.target
    probe = templates.require_usable(ctx.project, target)
    further = templates.further_operations(isolated=work.isolated, network=work.network)
    return Plan(
        further.union(operations, ["analysis_node"]),
        summary,
        tuple(previews),
        code,
        target.template_id,
        templates.describe_isolation(target, probe, network=work.network),
    )


def _invalid(
    ctx: Context, work: Work, errors: Sequence[str | Quoting], describe: Describe
) -> UserError:
    """Return the error for a node that cannot start because its inputs are invalid."""
    fields = _not_run(ctx, work) | describe(work, {}) | {"status": "failed"}
    fields |= {"cause": "invalid input", "input_validation_errors": errors}
    return UserError(
        Quoting.join(f"`{work.node_id}` was not run.", *errors),
        hint=" ".join(work.parameters.warnings),
        **fields,
    )


def _built(ctx: Context, work: Work, describe: Describe) -> Done:
    """Write a node's files without running it, and return the call's result."""
    cache = Cache(ctx.project)
    staging = Staging(ctx.project, work, cache)
    staging.write_node()
    cache.hashes.save()
    warnings = [
        *map(Quoting.of, [*staging.errors, *work.parameters.warnings]),
        *(Quoting(*wordings) for wordings in staging.warnings),
    ]
    message = "The node is ready and was not run. Any earlier outputs are stale until it is."
    built = _not_run(ctx, work) | {"warnings": warnings, "message": message}
    return Done.on(
        "analysis_node",
        work.node_id,
        describe(work, staging.params) | built,
        status="not_run",
        warnings=[each.text for each in warnings],
        request_param=work.node.request_param,
        notes=["saved, not run"],
        links=script_link(ctx.project, work.node.script_id),
    )


def _not_run(ctx: Context, work: Work) -> Result:
    folder = node_folder(ctx.project, work.node_id)
    return {
        "analysis_node_id": work.node_id,
        "run_id": None,
        "ran": False,
        "status": "not_run",
        "success": False,
        "exit_code": None,
        "cached": False,
        "cache_reason": "",
        "log": "",
        "log_path": str(folder / LOG_FILE),
        "workspace_dir": str(folder),
        "command_path": str(folder / COMMAND_FILE),
        "params_path": str(folder / PARAMS_FILE),
        "outputs": [],
    }


def saver(ctx: Context, work: Work) -> Callable[[], str]:
    """Return a function that saves the node, unless its file is already up to date."""

    def save() -> str:
        catalog = nodes(ctx.project)
        if work.node_id not in catalog or catalog.get(work.node_id) != work.node:
            catalog.save(work.node_id, work.node)
        return work.node_id

    return save


def run_fields(work: Work, params: Mapping[str, Any], *, updated: bool = False) -> Result:
    """Return the fields that run_analysis_node adds to a run's result."""
    return {
        "script_id": work.node.script_id or None,
        "request_param": work.node.request_param,
        "resolved_inputs": {
            name: params[name] for name in work.parameters.values if name in params
        },
        "params_json": dict(params),
        "params_updated": updated,
        "params_warnings": list(map(Quoting.of, work.parameters.warnings)),
        "input_validation_errors": [],
        "output_validation_errors": [],
    }


def node_of_script(ctx: Context, script_id: str, script: Script) -> tuple[str, Node]:
    """Return the id and the node to use when a person runs a script directly.

    It is the node that has the script's id, or a new one that is not yet saved.
    """
    catalog = nodes(ctx.project)
    for node_id in numbered(script_id):
        if node_id not in catalog:
            break
        if (node := catalog.get(node_id)).script_id == script_id and node.type == "script":
            return node_id, node
    new = Node(name=script.name, type="script", creation_source=ctx.way_in, script_id=script_id)
    return node_id, new
