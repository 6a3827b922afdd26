"""`%agent_freeze`: the work of a turn as cells that need no model."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.agent.replay.own_runs import named_in
from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.redaction import redact
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.lines import quoted, run_line
from jupyter_agent.notebook.widgets.frontend import in_lab
from jupyter_agent.project import storage
from jupyter_agent.project.io_schema import Input, IoSchema
from jupyter_agent.project.packages import LOCK_FILE, lock_in
from jupyter_agent.project.recordings import (
    CallWork,
    Content,
    FileWork,
    NodeWork,
    ScriptWork,
    Work,
)
from jupyter_agent.project.references import Reference
from jupyter_agent.project.scripts import MAIN_FILES, SCHEMA_FILE
from jupyter_agent.project.scripts_content import notebook_source
from jupyter_agent.rendering.parts import step_block
from jupyter_agent.tools.builtin.notebook import run_python
from jupyter_agent.tools.builtin.workflows import run_workflow
from jupyter_agent.wording import counted

_FREEZE_LINE = re.compile(r"^%agent_freeze\b.*\n?", re.MULTILINE)


@dataclass
class Frozen:
    cells: list[str] = field(default_factory=list)
    # These say how the cells differ from the turn.
    remarks: list[str] = field(default_factory=list)


def freeze(cell: Cell) -> None:
    turn = cell.conversation.last
    if turn is None or turn.status != "done":
        raise UserError("There is no finished turn to freeze.", hint="Ask with %agent first.")
    frozen = cells_of(turn.work)
    if not frozen.cells:
        raise UserError("The last turn ran nothing, so it has nothing to freeze.")
    if name := next((k for k, v in cell.namespace.variables.items() if v is turn), ""):
        _bind(frozen, name)
    frozen.remarks.append("Delete the %agent cell, or Run All will do its work twice")
    sources = [redact(source) for source in frozen.cells]
    previews = [Preview("", source, "python") for source in sources]
    # Other frontends may insert only the first cell, so there all the code is shown unfolded.
    all_inserted = in_lab(cell.shell)
    cell.output.add(
        step_block(
            "done",
            f"Froze the last turn into {counted(len(sources), 'cell')}",
            ["not run yet"],
            remarks=frozen.remarks,
            folded=previews if all_inserted else (),
            shown=() if all_inserted else previews,
        )
    )
    if cell.at_frontend:
        # The new cells replace the magic's line, or each Run All would add them again. The rest of
        # its cell is kept.
        typed = cell.shell.history_manager.input_hist_raw[-1]
        rest = _FREEZE_LINE.sub("", typed).strip()
        if rest != typed.strip():
            cell.shell.set_next_input(rest or sources.pop(0), replace=True)
        above = ""
        for source in sources:
            above = cell.namespace.insert_cell(source, after=above, undoable=False)


def cells_of(work: Sequence[Work]) -> Frozen:
    frozen = Frozen()
    scripts: dict[str, ScriptWork] = {}
    without_cell: set[str] = set()
    for step in work:
        match step:
            case ScriptWork():
                scripts[step.id] = step
                if step.written:
                    without_cell.add(step.id)
                else:
                    without_cell.discard(step.id)
            case NodeWork(run=True):
                script = scripts.get(step.node.script_id)
                frozen.cells += _node_cells(step, script, step.node.script_id in without_cell)
                without_cell.discard(step.node.script_id)
            case CallWork(tool=run_python.name):
                frozen.cells.append(step.arguments["code"].strip("\n"))
            case CallWork(tool=run_workflow.name):
                workflow = step.arguments["workflow_id"].removeprefix("@workflow:")
                values = step.arguments.get("request_param") or {}
                frozen.cells.append(run_line(Reference("workflow", workflow), values))
            case CallWork() if set(step.operations) - {"read"}:
                frozen.remarks.append(f"Not repeated: the call of {step.tool}")
            case FileWork():
                frozen.remarks.append(f"Not repeated: writing {step.id}")
    _unpin(frozen, [step.command for step in work if isinstance(step, NodeWork)])
    return frozen


def _bind(frozen: Frozen, name: str) -> None:
    """Add `--into` to the last run, so that later cells still find the result."""
    runs = [
        place
        for place, source in enumerate(frozen.cells)
        if source.startswith(("%%script", "%agent_run"))
        and not source.partition("\n")[0].endswith("--no-run")
    ]
    if runs:
        line, newline, code = frozen.cells[runs[-1]].partition("\n")
        frozen.cells[runs[-1]] = f"{line} --into {name}{newline}{code}"
    if len(runs) != 1:
        frozen.remarks.append(f"`{name}` {'gets only the last run' if runs else 'is not set'}")


def _unpin(frozen: Frozen, commands: list[Content | None]) -> None:
    """Make paths into one run point at its node instead.

    Otherwise the cells would read that run's data for ever.
    """
    in_cells = {each for each in named_in("\n".join(frozen.cells)) if each[1]}
    pinned = {node for node, run in named_in(str(commands)) if run}
    for node, run in in_cells:
        if sum(node == other for other, _ in in_cells) > 1:
            pinned.add(node)
        else:
            frozen.cells = [
                cell.replace(f"{node}/runs/{run}/", f"{node}/") for cell in frozen.cells
            ]
    for node in sorted(pinned):
        frozen.remarks.append(f"A particular run of {node} is named, which new data won't change")


def _node_cells(work: NodeWork, script: ScriptWork | None, with_code: bool) -> list[str]:
    """Return the cells that run a node.

    New code gets a `%%script` cell if that magic's options can express it. Otherwise `%agent_run`
    runs the saved script.
    """
    values = work.node.request_param
    schema = script and _schema(script)
    if schema:
        values = {each.name: values[each.name] for each in schema.inputs if each.name in values}
    run = run_line(Reference("analysis_node", work.id), values)
    if not (script and schema and with_code):
        return [run]
    code = _code(script)
    inputs = [_input_options(each, values) for each in schema.inputs]
    lock = script.files.get(LOCK_FILE, [])
    if not code or not all(inputs) or isinstance(lock, str):
        return [run]
    words = ["%%script", "--name", quoted(script.id)]
    if script.script.type != "python":
        words += ["--type", script.script.type]
    if script.script.template_id:
        words += ["--template", quoted(script.script.template_id)]
    if lock and (wanted := lock_in({LOCK_FILE: "\n".join(lock).encode()})):
        words += [f"--with {quoted(each)}" for each in wanted.requirements]
    words += [word for options in inputs for word in options]
    words += [f"-o {quoted(each.name)}={quoted(each.path)}" for each in schema.outputs]
    # The cell runs the node that has its script's id, and later steps may name this node.
    if work.id != script.id:
        return [f"{' '.join(words)} --no-run\n{code}", run]
    return [f"{' '.join(words)}{' --network' if work.node.network else ''}\n{code}"]


def _schema(script: ScriptWork) -> IoSchema | None:
    lines = script.files.get(SCHEMA_FILE, ["{}"])
    if isinstance(lines, str):  # The recording has only the file's hash.
        return None
    return storage.parse("\n".join(lines).encode(), IoSchema, SCHEMA_FILE)


def _code(script: ScriptWork) -> str:
    lines = script.files.get(MAIN_FILES[script.script.type], "")
    code = "" if isinstance(lines, str) else "\n".join(lines)
    if script.script.type == "jupyter":
        code = notebook_source(code.encode()) or ""
    if code.startswith("# Saved from a %%script cell"):  # Running the cell adds this line again.
        code = code.partition("\n")[2]
    return code.strip("\n")


def _input_options(declared: Input, values: Mapping[str, Any]) -> list[str]:
    """Return the `-i` options that make `%%script` infer this input, or [] if none would."""
    value = values.get(declared.name, declared.default)
    items = declared.items(value)
    if value is None or (declared.multiple and len(items) < 2):
        return []
    unstated = declared.type == "select" or declared.inferred
    name = (
        declared.name
        if unstated
        else f"{declared.name}:{'lazy' if declared.lazy else declared.type}"
    )
    return [f"-i {quoted(name)}={quoted(_as_option_value(declared, item))}" for item in items]


def _as_option_value(declared: Input, item: Any) -> str:
    if isinstance(item, str):
        if item.startswith("@") or declared.type in ("string", "text"):
            return item
        if declared.takes_files:
            return f"@file:{item}"
    return json.dumps(item, ensure_ascii=False)
