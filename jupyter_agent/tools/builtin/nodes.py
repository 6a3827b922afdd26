"""Creating, changing, running, reading and stopping nodes."""

from typing import Annotated, Any

from pydantic import Field

from jupyter_agent.errors import UserError
from jupyter_agent.project.nodes import COMMAND_FILE, PARAMS_FILE, Node, nodes, read_command
from jupyter_agent.project.references import Reference, parse_reference
from jupyter_agent.project.scripts import read_script
from jupyter_agent.project.storage import write_atomic
from jupyter_agent.reports.status import Status
from jupyter_agent.runs.reading import get_run, latest_run, list_runs, summary
from jupyter_agent.runs.work import Work
from jupyter_agent.tools.actions.running import (
    RUN_EVIDENCE,
    gather,
    node_action,
    run_fields,
    running,
    saver,
)
from jupyter_agent.tools.actions.stopping import stopping
from jupyter_agent.tools.actions.waiting import run_done
from jupyter_agent.tools.actions.workflows import stopping_workflow
from jupyter_agent.tools.arguments import Name, NodeId, ScriptId, TemplateId
from jupyter_agent.tools.builtin.scripts import script_fields
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin
from jupyter_agent.tools.effects import Effects

Timeout = Annotated[float, Field(ge=0)]
Request = dict[str, Any]
RECENT_RUNS = 5
TYPE_DESCRIPTIONS = {
    "script": "A script with parameters. Change those with update_script_analysis or "
    "build_analysis_node_params, and run it with run_analysis_node.",
    "agent": "A shell command. Change it with update_agent_analysis, and run it with "
    "run_analysis_node.",
    "scheduler": "A workflow's step. run_workflow runs it; update_script_analysis and "
    "run_analysis_node work on it too.",
}


@builtin("write", replay="node", evidence=RUN_EVIDENCE, label="Run the script {script_id}")
def create_script_analysis(
    ctx: Context,
    script_id: ScriptId,
    node_name: str = "",
    request_param: Request | None = None,
    run: bool = True,
    timeout_seconds: Timeout = 600,
    spec: str = "",
    network: bool = False,
) -> Action:
    """Make a node from a script and run it. Returns its log and outputs; read those with
    read_file_by_id or view_file. If it fails, mend the script with edit_file and call
    run_analysis_node. For other parameters, use update_script_analysis.

    Args:
        request_param: A value for each input. A file is its id or reference; any value may be
            `@var:NAME`, a table a DataFrame's. A table may be
            {"file": ID, "sheet": NAME, "options": {...}, "<alias>": COLUMN}.
        timeout_seconds: Bounds only the wait; the run goes on.
        spec: Other CPUs, memory and time than the template's, by name.
        network: Only for downloads. Such a run is never cached.
    """
    script = read_script(ctx.project, script_id)
    name = node_name.strip() or script.script.name
    node = Node(
        name=name,
        type="script",
        creation_source=ctx.way_in,
        script_id=script_id,
        request_param=request_param or {},
        spec_id=spec,
        network=network,
    )
    work = gather(ctx, nodes(ctx.project).next_id(name), node, script=script, run=run)
    return node_action(
        ctx,
        work,
        f"Run the script {script_id}" if run else f"Make a node of the script {script_id}",
        lambda work, _: _script_node_fields(ctx, work),
        save=lambda: nodes(ctx.project).create(name, work.node),
        run=run,
        timeout=timeout_seconds,
    )


@builtin("write", replay="node", evidence=RUN_EVIDENCE)
def create_agent_analysis(
    ctx: Context,
    name: Name,
    command: Name,
    container_template_id: TemplateId = "",
    run: bool = True,
    timeout_seconds: Timeout = 600,
    spec: str = "",
    network: bool = False,
) -> Action:
    """Run a one-off bash command as a node. It can read the project under $PROJECT_DIR, and writes
    its results to ./output/. It is never cached: for an analysis, prefer create_script.
    """
    node = Node(
        name=name,
        type="agent",
        creation_source=ctx.way_in,
        template_id=container_template_id,
        spec_id=spec,
        network=network,
    )
    work = gather(ctx, nodes(ctx.project).next_id(name), node, command=_code(command), run=run)
    return node_action(
        ctx,
        work,
        f"{'Run' if run else 'Save'} the command {work.node_id}",
        lambda work, _: _command_node_fields(work),
        save=lambda: nodes(ctx.project).create(name, node, work.code),
        run=run,
        timeout=timeout_seconds,
    )


@builtin("write", replay="node", evidence=RUN_EVIDENCE, destructive=True)
def build_analysis_node_params(
    ctx: Context,
    analysis_node_id: NodeId,
    request_param: Request,
    spec: str = "",
    network: bool | None = None,
) -> Action:
    """Replace a script node's parameters and show how they resolve, without running it."""
    node = _of_type(ctx, analysis_node_id, command=False)
    node, _ = _changed(node, request_param=request_param, spec=spec, network=network)
    work = gather(ctx, analysis_node_id, node, run=False)
    return node_action(
        ctx,
        work,
        f"Set the parameters of {analysis_node_id}",
        lambda work, params: run_fields(work, params, updated=True),
        save=saver(ctx, work),
        run=False,
    )


@builtin(
    "analysis_node",
    replay="node",
    evidence=RUN_EVIDENCE,
    label="Run {analysis_node_id}",
    structural=("params_updated",),
)
def run_analysis_node(
    ctx: Context, analysis_node_id: NodeId, timeout_seconds: Timeout = 600, force: bool = False
) -> Action:
    """Run a node with its saved parameters and its script's current code, or wait for its run in
    progress. Unchanged work comes from the cache, unless `force` is set.
    """
    work = gather(ctx, analysis_node_id, nodes(ctx.project).get(analysis_node_id))
    return running(ctx, work, timeout=timeout_seconds, force=force)


@builtin("write", replay="node", evidence=RUN_EVIDENCE, destructive=True)
def update_script_analysis(
    ctx: Context,
    analysis_node_id: NodeId,
    node_name: str = "",
    request_param: Request | None = None,
    run: bool = True,
    timeout_seconds: Timeout = 600,
    spec: str = "",
    network: bool | None = None,
) -> Action:
    """Change a script node and run it again.

    Args:
        request_param: Replaces all its parameters; {} clears them.
    """
    given = {"node_name": node_name, "request_param": request_param}
    node = _of_type(ctx, analysis_node_id, command=False)
    _require_a_change(**given, spec=spec, network=network)
    node, changed = _changed(node, **given, spec=spec, network=network)
    work = gather(ctx, analysis_node_id, node, run=run)
    return node_action(
        ctx,
        work,
        f"Change {'and run ' if run else ''}{analysis_node_id}",
        lambda work, _: _script_node_fields(ctx, work) | {"warnings": [], "changed": changed},
        save=saver(ctx, work),
        run=run,
        timeout=timeout_seconds,
    )


@builtin("write", replay="node", evidence=RUN_EVIDENCE, destructive=True)
def update_agent_analysis(
    ctx: Context,
    analysis_node_id: NodeId,
    node_name: str = "",
    command: str = "",
    container_template_id: TemplateId = "",
    run: bool = True,
    timeout_seconds: Timeout = 600,
    spec: str = "",
    network: bool | None = None,
) -> Action:
    """Change a command node and run it again."""
    given = {"node_name": node_name, "container_template_id": container_template_id}
    node = _of_type(ctx, analysis_node_id, command=True)
    _require_a_change(**given, command=command, spec=spec, network=network)
    node, changed = _changed(node, **given, spec=spec, network=network)
    path = nodes(ctx.project).path(analysis_node_id) / COMMAND_FILE
    code = _code(command) if command.strip() else None
    if code and not (path.exists() and code == read_command(ctx.project, analysis_node_id)):
        changed.append("command")
    work = gather(ctx, analysis_node_id, node, command=code, run=run)

    def save() -> str:
        if code:
            write_atomic(path, code)
        return saver(ctx, work)()

    return node_action(
        ctx,
        work,
        f"Change {'and run ' if run else ''}{analysis_node_id}",
        lambda work, _: _command_node_fields(work) | {"changed": changed},
        save=save,
        run=run,
        timeout=timeout_seconds,
    )


@builtin(
    "read",
    replay="look",
    label="Look at the node {analysis_node_id}",
    evidence=(*RUN_EVIDENCE, "status", "message", "stale_reason"),
    subagents=("explore", "review"),
    structural=("network",),
)
def get_analysis_node(ctx: Context, analysis_node_id: NodeId) -> Done:
    """Get a node's parameters, its last run's status, log and outputs, and whether those are
    stale.
    """
    project = ctx.project
    node, folder = nodes(project).get(analysis_node_id), nodes(project).path(analysis_node_id)
    result: Result = {
        "analysis_node_id": analysis_node_id,
        "node_name": node.name,
        "creation_source": node.creation_source,
        "node_type": node.type,
        "node_type_description": TYPE_DESCRIPTIONS[node.type],
        "workspace_dir": str(folder),
        "params_path": str(folder / PARAMS_FILE),
        "spec_id": node.spec_id or None,
        "network": node.network,
        "status": "not_run",
        "outputs": [],
    }
    if node.type == "agent":
        result["command_path"] = str(folder / COMMAND_FILE)
    else:
        result |= {"script_id": node.script_id, "request_param": node.request_param}
    effects = Effects(subject=Reference("analysis_node", analysis_node_id))
    run = latest_run(project, analysis_node_id)
    own = ctx.latest_run_id(analysis_node_id, or_newer=True)
    if run and own != run.id:
        run = get_run(project, own)
        result["message"] = "This is this notebook's own run. The node has since run elsewhere."
    if run:
        done = run_done(project, run)
        last = done.result
        effects = Effects(
            subject=effects.subject,
            runs=done.effects.runs,
            in_progress=not run.ended,
            log=done.effects.log,
            links=done.effects.links,
        )
        shown = ("run_id", "status", "exit_code", "cause", "exception_type", "outputs", "log")
        result |= {key: last[key] for key in (*shown, "log_path") if key in last}
        # This goes in `message` and not in `error`, because this call has not failed.
        if message := " ".join(filter(None, (run.held, run.error, run.hint))):
            result["message"] = message
        reason = Status(project).of([analysis_node_id])[analysis_node_id].stale
        result |= {"stale": bool(reason)} | ({"stale_reason": reason} if reason else {})
    recent = list_runs(project, analysis_node_id, RECENT_RUNS)
    return Done(result | {"recent_runs": [summary(each) for each in recent]}, effects)


@builtin("analysis_node", replay="stop", evidence=("message",), destructive=True)
def stop_analysis_node(ctx: Context, analysis_node_id: str) -> Action:
    """Stop the queued and running runs of a node, or of @workflow:ID, with all their processes."""
    reference = parse_reference(analysis_node_id) or Reference("analysis_node", analysis_node_id)
    if reference.kind not in ("analysis_node", "workflow"):
        raise UserError(f"`{analysis_node_id}` is neither a node nor a workflow.")
    return (stopping_workflow if reference.kind == "workflow" else stopping)(ctx, reference.id)


def _of_type(ctx: Context, node_id: str, *, command: bool) -> Node:
    node = nodes(ctx.project).get(node_id)
    if (node.type == "agent") != command:
        right = (update_script_analysis if command else update_agent_analysis).name
        raise UserError(f"`{node_id}` is a node of type {node.type}: change it with {right}.")
    return node


def _require_a_change(**given: Any) -> None:
    if all(_left_out(value) for value in given.values()):
        raise UserError(
            f"Nothing to change: give at least one of {', '.join(given)}.",
            hint="To run the node as it is, use run_analysis_node.",
        )


def _changed(node: Node, **given: Any) -> tuple[Node, list[str]]:
    """Return the node with these arguments applied, and the names of those that changed it."""
    fields = {"node_name": "name", "container_template_id": "template_id", "spec": "spec_id"}
    changed = [
        name
        for name, value in given.items()
        if not _left_out(value) and value != getattr(node, fields.get(name, name))
    ]
    kept = {fields.get(name, name): value for name, value in given.items() if not _left_out(value)}
    return node.model_copy(update=kept), changed


def _left_out(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _code(command: str) -> bytes:
    return (command.removesuffix("\n") + "\n").encode(errors="replace")


def _script_node_fields(ctx: Context, work: Work) -> Result:
    assert work.script
    fields = script_fields(ctx, work.script.id, work.script.script)
    del fields["description"]
    return fields | {"node_name": work.node.name, "request_param": work.node.request_param}


def _command_node_fields(work: Work) -> Result:
    return {
        "agent_analysis_id": work.node_id,
        "node_name": work.node.name,
        "command": work.command.decode(errors="replace").removesuffix("\n"),
        "container_template_id": work.target.template_id,
    }
