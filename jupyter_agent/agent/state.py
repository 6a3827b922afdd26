"""The state that may change between turns. Each new message gets only the parts that changed."""

from __future__ import annotations

import datetime
import re
from types import FunctionType, ModuleType

from jupyter_agent.agent.history import History
from jupyter_agent.agent.layers import MEMORY, Parts, Warn, read_notes, render, standing_parts
from jupyter_agent.agent.messages import Text
from jupyter_agent.agent.variables import outline
from jupyter_agent.databases.listing import known_databases
from jupyter_agent.errors import UserError
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.knowledge.memory import Memories
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs import templates
from jupyter_agent.runs.reading import list_runs
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.runtimes.environment import Environment
from jupyter_agent.tools.context import Context, Notebook
from jupyter_agent.tools.definition import Tool
from jupyter_agent.tools.screen import Screen, ScreenCell
from jupyter_agent.wording import clip

MOST_VARIABLES = 50
MOST_CELLS = 5
MOST_RUNS = 20
MOST_DATABASES = 30
LONGEST_CELL = 1_500
LONGEST_TRACEBACK = 2_500
LONGEST_NOTES = 12_000
# Models tend to import these without checking. A wrong guess costs a failed run and two approvals.
LIBRARIES = """
    pandas numpy scipy statsmodels scikit-learn matplotlib seaborn plotly pyarrow polars duckdb
    openpyxl tabulate
""".split()  # noqa: SIM905
R_PACKAGES = ("jsonlite", "dplyr", "tidyr", "readr", "ggplot2", "data.table", "knitr")

_MODES = {
    "default": "Mode: default.",
    "audit": "Mode: audit. It acts as default, and every call is logged in full.",
    "readonly": "Mode: readonly. All but reading is refused, so say what you would run instead.",
}


def gather(ctx: Context, history: History, prompt: str, warn: Warn) -> Parts:
    """Return each part of the state as it is now."""
    parts = standing_parts(ctx, history.purpose, warn)
    parts.put("Today", f"{datetime.date.today():%Y-%m-%d}")
    parts.put("Permissions", _permissions(ctx))
    with parts.optional("analysis/STATE.md"):
        notes = read_notes(ctx, "analysis/STATE.md", LONGEST_NOTES, warn)
        parts.put("Working notes (analysis/STATE.md)", notes)
    with parts.optional("the templates"):
        parts.put("Usable templates", _templates(ctx.project))
    with parts.optional("the databases"):
        parts.put("Databases", _databases(ctx, parts.is_core))
    with parts.optional("the running nodes"):
        runs = list_runs(ctx.project, limit=MOST_RUNS, active=True)
        parts.put("Running nodes", "\n".join(f"- {run.node_id}: {run.status}" for run in runs))
    if notebook := ctx.notebook:
        with parts.optional("the notebook's variables"):
            parts.put("Notebook variables", _variables(notebook, parts.checkpoint))
        with parts.optional("the notebook's cells"):
            screen = notebook.screen()
            parts.put("Recent cells", _cells(ctx, screen, parts.checkpoint))
            parts.put("Last error in the notebook", _last_error(screen, parts.checkpoint))
    with parts.optional("your memories"):
        memories = Memories(ctx.project)
        parts.remember(memories.relevant(prompt))
        for heading in sorted(history.state.keys() - parts.keys()):
            memory_id = heading.removeprefix(MEMORY)
            if heading.startswith(MEMORY) and not memories.find(memory_id):
                parts.put(heading, f"- {memory_id} was forgotten: rely on it no longer.")
    return parts


def tell(history: History, now: Parts) -> None:
    """Add the parts that differ from what the model has seen, if any do."""
    changed = {key: text for key, text in now.items() if text != history.state.get(key, "")}
    if changed:
        memories = [changed.pop(key) for key in list(changed) if key.startswith(MEMORY)]
        history.add_user([Text(render("state", parts=changed, memories=memories))])
        history.state |= now


def _permissions(ctx: Context) -> str:
    lines = [_MODES[ctx.mode]]
    if ctx.project.settings.role == "readonly":
        lines = ["This person's role may only read, so say what you would run instead."]
    if ctx.person is None:
        # The grants are left out, because a model that worked around a missing one would hide it
        # from a batch job.
        lines.append(
            "Nobody is here to answer questions, so state your assumptions and go on. "
            "Save no memory unless you are told to."
        )
    elif ctx.notebook is None:
        lines.append("You cannot ask questions here, so state your assumptions and go on.")
    if ctx.notebook is None:
        lines.append("There is no notebook, so say in your answer which files hold the results.")
    if ctx.project.settings.share == "schema":
        lines.append(
            "The data is private: you get names, types, counts and statuses, but no rows, logs, "
            "file contents or images. The person sees them all. Put results in tables and figures, "
            "say where to look, and state no value. Never try to get at what is withheld."
        )
    return "\n".join(lines)


def _databases(ctx: Context, is_core: bool) -> str:
    known = known_databases(ctx.project, ctx.notebook.variables if ctx.notebook else {})
    lines = [f"- {each.reference} {each.description}".strip() for each in known[:MOST_DATABASES]]
    advice = "Read the skill `query-database` before you write SQL."
    if is_core:  # It is not offered the tool that reads skills.
        advice = "Aggregate in SQL, and write :name for each value. Join only on unique keys."
    return "\n".join([*lines, advice]) if lines else ""


def _templates(project: ProjectFolder) -> str:
    default, lines = templates.default_template_id(project), []
    for template_id in project.settings.templates:
        try:
            target = templates.choose(project, template_id)
            runtime = templates.runtime_for(project, target)
            probe = templates.probe_of(project, target)
            found = runtime.interpreters(target) if probe.usable and probe.ready else None
            libraries = _libraries(target) if found and "python" in found else ""
            packages = _r_packages(target) if found and "Rscript" in found else ""
        except UserError:  # A broken template reports its error when it is used.
            continue
        if probe.usable:
            facts = [
                "The default" if template_id == default else "",
                target.template.description,
                f"Has {', '.join(sorted(found))}" if found else "",
                libraries,
                packages,
                "" if probe.isolated else "Not isolated, so a run needs `unisolated`",
                "" if probe.ready else "Its image must be downloaded first",
            ]
            lines.append(f"- {template_id}: " + ". ".join(f.rstrip(".") for f in facts if f))
    return "\n".join(lines)


def _libraries(target: Target) -> str:
    """Say which common libraries a host template has.

    An image is not inspected, since that would take starting a container.
    """
    if target.runtime != "host":
        return ""
    environment = Environment.of(target)
    versions = {
        found[1].lower().replace("_", "-"): found[2]
        for folder in reversed(environment.site_packages)
        # A virtual environment does not see the packages of the Python that it was made from.
        if environment.own or folder.is_relative_to(environment.prefixes[0])
        for record in folder.glob("*-info")
        if (found := re.match(r"([^-]+)-(\d+\.\d+)", record.name))
    }
    present = ", ".join(f"{name} {versions[name]}" for name in LIBRARIES if name in versions)
    absent = ", ".join(name for name in LIBRARIES if name not in versions)
    return f"Of the usual Python libraries it has {present or 'none'}, and lacks {absent or 'none'}"


def _r_packages(target: Target) -> str:
    if target.runtime != "host":
        return ""
    installed = Environment.of(target).r_packages()
    present = ", ".join(name for name in R_PACKAGES if name in installed)
    absent = ", ".join(name for name in R_PACKAGES if name not in installed)
    return f"Of the usual R packages it has {present or 'none'}, and lacks {absent or 'none'}"


def _variables(notebook: Notebook, checkpoint: Checkpoint) -> str:
    """List the notebook's variables without their values, any of which may be a password."""
    data = [
        (name, value)
        for name, value in list(notebook.variables.items())
        if not issubclass(type(value), ModuleType | FunctionType | type | Tool)
    ]
    lines = [
        f"- {name}: {outline(name, value, checkpoint)}" for name, value in data[-MOST_VARIABLES:]
    ]
    if len(data) > MOST_VARIABLES:
        lines.append(f"- and {len(data) - MOST_VARIABLES} older ones")
    return "\n".join(lines)


def _cells(ctx: Context, screen: Screen, checkpoint: Checkpoint) -> str:
    """Show the cells nearest to the prompt, and the one that failed, in the notebook's order."""
    if not checkpoint.shares_data:
        return ""
    # The conversation already holds earlier prompts.
    others = [each for each in screen.nearest_first() if each.source and not each.is_prompt]
    chosen = [*others[:MOST_CELLS], _failed(screen)]
    names, lines = screen.names(), []
    for cell in (each for each in screen.cells if each in chosen):
        # Redact before cutting, since half of a credential would not be recognized.
        source = clip(checkpoint.data(cell.source), LONGEST_CELL)
        if source == cell.source:
            ctx.seen_cells[cell.id] = source
        facts = {"id": names[cell.id], "type": cell.type, "status": cell.status}
        head = " ".join(f'{name}="{value}"' for name, value in facts.items() if value)
        lines.append(f"<cell {head}>\n{source.strip()}\n</cell>")
    if len(others) > len(lines):
        lines.append(f"There are {len(others) - len(lines)} more, which read_cells gives.")
    return "\n".join(lines)


def _last_error(screen: Screen, checkpoint: Checkpoint) -> str:
    if (cell := _failed(screen)) is None:
        return ""
    traceback = cell.traceback(checkpoint, LONGEST_TRACEBACK)
    return f"The cell {screen.names()[cell.id]} failed:\n{traceback}"


def _failed(screen: Screen) -> ScreenCell | None:
    """Return the nearest failed cell.

    Prompts are skipped, so that a failed prompt does not hide the error that it asks about.
    """
    cells = screen.nearest_first()
    return next((each for each in cells if each.status == "failed" and not each.is_prompt), None)
