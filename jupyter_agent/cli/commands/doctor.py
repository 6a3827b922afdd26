import dataclasses
import os
import platform
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import Literal, get_args

import click

from jupyter_agent.cli.common import echo_json
from jupyter_agent.databases.connections import connections, find_database
from jupyter_agent.databases.opening import open_session
from jupyter_agent.databases.session import CONNECT_SECONDS
from jupyter_agent.errors import UserError
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import templates
from jupyter_agent.runs.runtimes.base import Interpreter
from jupyter_agent.runs.staleness import no_variable
from jupyter_agent.wording import visible

_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}


@dataclasses.dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "fail"]
    message: str


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--model", "call_model", is_flag=True, help="Make one tiny real call to the model.")
def doctor(as_json: bool, call_model: bool) -> None:
    """Check the installation, the settings, each template and each database connection.

    It says how to mend what is wrong. It pulls no image, and calls the model only with --model.
    The exit code is 1 if runs, or that call, cannot work as things are.
    """
    findings = [*_installation(), *_project(call_model), *_jupyter()]
    if as_json:
        echo_json([dataclasses.asdict(finding) for finding in findings])
    else:
        width = max(len(finding.subject) for finding in findings)
        for finding in findings:
            status = click.style(f"{finding.status:4}", fg=_COLOURS[finding.status])
            click.echo(f"{status}  " + visible(f"{finding.subject:{width}}  {finding.message}"))
    sys.exit(any(finding.status == "fail" for finding in findings))


def _installation() -> Iterator[Finding]:
    python = f"Python {platform.python_version()} at {sys.executable}"
    yield Finding("jupyter-agent", "ok", f"{version('jupyter-agent')}, on {python}")
    pandas = find_spec("pandas")
    if pandas and pandas.origin and not Path(cache_from_source(pandas.origin)).exists():
        command = f"{sys.executable} -m compileall -q {Path(pandas.origin).parents[1]}"
        message = f"Not compiled, so each isolated run compiles what it imports. Run `{command}`."
        yield Finding("packages", "note", message)


def _project(call_model: bool) -> Iterator[Finding]:
    try:
        project = ProjectFolder()
    except UserError as error:
        yield Finding("settings", "fail", str(error))
        return
    if os.access(project.root, os.W_OK):
        yield Finding("project", "ok", str(project.root))
    else:
        yield Finding("project", "fail", f"{project.root} is read-only, so nothing can run in it.")
    for warning in project.warnings:
        yield Finding("settings", "note", warning)
    if (project.state / "state.db").exists():
        yield _database(project)
    yield from _model(project, call_model)
    default = templates.default_template_id(project)
    for template_id in sorted(project.settings.templates, key=lambda each: each != default):
        yield _template(project, template_id, is_default=template_id == default)
    yield from _connections(project)


def _connections(project: ProjectFolder) -> Iterator[Finding]:
    """Check each database connection. Runs work without them, so a failure is only a note."""
    try:
        names = connections(project)
    except UserError as error:
        yield Finding("connections", "note", str(error))
        names = project.settings.connections
    with ThreadPoolExecutor(8) as pool:
        yield from pool.map(lambda name: _connection(project, f"@db:{name}"), names)


def _connection(project: ProjectFolder, reference: str) -> Finding:
    try:
        database = find_database(project, reference, no_variable)
        version = open_session(database, CONNECT_SECONDS + 5).run(lambda each: each.version)
    except UserError as error:
        return Finding(reference, "note", str(error))
    reached = f"{database.place}, {database.dialect} {version}".strip()
    if database.held_to_reading:
        return Finding(reference, "ok", f"{reached}. It refuses our writes.")
    if database.read_only_login:
        return Finding(
            reference, "ok", f"{reached}. Your settings say that its login cannot write."
        )
    advice = "If its login may only read, set `read_only_login = true`."
    return Finding(reference, "note", f"{reached}. Each query asks first. {advice}")


def _database(project: ProjectFolder) -> Finding:
    try:
        [verdict] = project.db.query("PRAGMA quick_check(1)")[0]
    except UserError as error:
        return Finding("database", "fail", str(error))
    if verdict != "ok":
        message = f"Damaged. Move {project.state / 'state.db'} away; scripts and results stay."
        return Finding("database", "fail", message)
    return Finding("database", "ok", "Sound")


def _model(project: ProjectFolder, call_model: bool) -> Iterator[Finding]:
    from jupyter_agent.agent.providers import model_for
    from jupyter_agent.agent.providers.trial import try_model

    settings = project.settings
    try:
        with closing(model_for(settings)) as model:
            model.connect()
            set_up = f"{settings.model} is set up. To call it, add --model."
            worked, *notes = try_model(model) if call_model else [set_up]
    except UserError as error:
        said = Redactor(settings).text(str(error)).replace("\n", " ")
        yield Finding("model", "fail" if call_model else "note", said)
        return
    yield Finding("model", "ok", worked)
    yield from (Finding("model", "note", note) for note in notes)


def _template(project: ProjectFolder, template_id: str, *, is_default: bool) -> Finding:
    subject = f"template {template_id}{' (default)' if is_default else ''}"
    try:
        target = templates.choose(project, template_id)
        probe = templates.probe_of(project, target)
        if not probe.usable:
            raise UserError(probe.reason)
        if not probe.ready:
            return Finding(subject, "note", probe.reason)
        found = templates.runtime_for(project, target).interpreters(target)
    except UserError as error:
        return Finding(subject, "fail" if is_default else "note", str(error))
    message = templates.describe_isolation(target, probe, network=target.spec.network)
    if found:
        message += f" Has {', '.join(each for each in get_args(Interpreter) if each in found)}."
    return Finding(subject, "ok" if probe.isolated else "note", message)


def _jupyter() -> Iterator[Finding]:
    from jupyter_core.paths import jupyter_config_path, jupyter_path
    from jupyter_server.extension.config import ExtensionConfigManager

    enabled = ExtensionConfigManager(read_config_path=jupyter_config_path())
    if enabled.get_jpserver_extensions().get("jupyter_agent"):
        yield Finding("server extension", "ok", "Enabled")
    else:
        message = (
            "Not enabled, so queued runs start only while something waits for them. "
            "Run `jupyter server extension enable jupyter_agent`."
        )
        yield Finding("server extension", "note", message)

    def installed(name: str) -> bool:
        return any(Path(d, name, "package.json").is_file() for d in jupyter_path("labextensions"))

    if not installed("jupyter-agent"):
        message = (
            "Not installed, so approvals are typed, not clicked. "
            "Install Node.js 20 or newer, and then jupyter-agent again."
        )
        yield Finding("JupyterLab extension", "note", message)
    elif not installed("@jupyter-widgets/jupyterlab-manager"):
        message = "JupyterLab cannot show widgets. Run `pip install jupyterlab_widgets`."
        yield Finding("JupyterLab extension", "note", message)
    else:
        yield Finding("JupyterLab extension", "ok", "Installed")
