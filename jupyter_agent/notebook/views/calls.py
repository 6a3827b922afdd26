"""The line that stands for one call."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from jupyter_agent.agent.turn import CallStep
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.printed import log_pieces, shortened
from jupyter_agent.rendering.block import Block, Link
from jupyter_agent.rendering.code import log_text
from jupyter_agent.rendering.parts import State, step_block, warning_block
from jupyter_agent.runs.log_lines import Shown

LINES_OF_FAILURE = 30
LONGEST_RESULT = 3000


def call_block(
    cell: Cell,
    step: CallStep,
    plan: Plan | None = None,
    *,
    typed: bool = False,
    inner: Sequence[str] = (),
) -> Block:
    """Return the block for a finished call.

    If a person `typed` the call, its log is unfolded, and its error is left for the cell to raise.

    `inner` is a line for each call that a sub-agent made on the way.
    """
    effects, state = step.effects, _state(step)
    pieces = log_pieces(cell, effects)
    log = shortened("\n".join(map(str, pieces)))
    # A run's `output.md` shows what its log would.
    has_document = any(each.path.endswith("/output.md") for each in effects.outputs or ())
    folded, shown = [], []
    if not typed:
        folded = [*(plan.previews if plan else [_json("Arguments", step.arguments)])]
        folded += [Preview("Where it ran", plan.isolation if plan else "")]
        folded += [Preview("Steps", "\n".join(inner))]
    if typed and any(isinstance(each, Shown) for each in pieces):
        pass  # The log is shown below, between the tables and figures.
    elif typed and state == "failed" and log.count("\n") >= LINES_OF_FAILURE:
        shown.append(Preview("The end of the log", log_text(log, LINES_OF_FAILURE)))
    elif typed and not has_document:
        shown.append(Preview("", log))
    elif log or step.replay == "node":
        folded.append(Preview("Log" if effects.runs else "Output", log))
    elif step.ok and step.view not in ("table", "rows"):
        folded.append(_json("Result", step.result))
    line = step_block(
        state,
        step.label,
        _notes(cell, step),
        remarks=_remarks(step, typed),
        folded=[each for each in folded if each.text],
        shown=[each for each in shown if each.text],
    )
    # A turn shows the warnings of all its calls above its answer.
    return Block.join([*map(warning_block, effects.warnings), line]) if typed else line


def _state(step: CallStep) -> State:
    unanswered = step.view == "question" and not step.ok
    if step.denied or unanswered or step.effects.status == "cancelled":
        return "stopped"
    return "running" if step.effects.left_going else "done" if step.ok else "failed"


def _notes(cell: Cell, step: CallStep) -> list[str | Link]:
    effects = step.effects
    going = "still running" if effects.status == "timeout" else effects.status
    return [
        going if effects.left_going else "",
        *effects.notes,
        *(cell.link(path, words) for words, path in effects.links.items()),
    ]


def _remarks(step: CallStep, typed: bool) -> list[str]:
    effects = step.effects
    # A typed call's error is raised at the end of the cell. A script's error is shown here too, so
    # that it comes before the traceback.
    leads = not typed or effects.error.startswith("line ")
    # The line above already names the step, so the tool's name is dropped.
    error = effects.error.replace(f"{step.tool} was ", "It was ", 1)
    remarks = [error if leads else ""]
    if effects.left_going and effects.run_id:
        remarks.append(f"To follow it: `%agent_show {effects.subject}`")
    return remarks


def _json(title: str, value: Mapping[str, Any]) -> Preview:
    text = json.dumps(value, indent=2, ensure_ascii=False) if value else ""
    cut = len(text) > LONGEST_RESULT
    return Preview(title, f"{text[:LONGEST_RESULT]}\n…" if cut else text, "json")
