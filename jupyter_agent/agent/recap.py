"""A turn as plain text, for a history that does not contain it, such as after a replay."""

from __future__ import annotations

import json
from contextlib import suppress

from jupyter_agent.agent.turn import Turn
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.outbound import Checkpoint
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.effects import Effects
from jupyter_agent.tools.images import without_images
from jupyter_agent.wording import clip

LONGEST_CALL = 3_000
LONGEST_RESULTS = 24_000
MOST_TABLES = 4
ROWS = 10
_NOISE = ("_path", "_dir", "_seconds", "params_json", "resolved_inputs", "cache_reason")


def recap(
    checkpoint: Checkpoint, turn: Turn, outcomes: list[Outcome], findings: list[Quoting]
) -> str:
    """Return what a model needs in order to go on from a turn that it has not seen."""
    # The model gets the answer's template as it wrote it, unless a part of that is outdated.
    answer = turn.text if turn.outdated and checkpoint.shares_data else turn.template
    # A recorded answer may quote data that a model was allowed to see then, and is not now.
    if turn.replayed and (turn.trace.written is None or turn.trace.written.holds_data):
        answer = checkpoint.data(answer)
    asked = [f"{s.question} {s.answer}" for s in turn.work if s.type == "question"]
    scripts = [f"`{s.id}`" for s in turn.work if s.type == "script"]
    lines = [
        f"The person asked: {turn.prompt}",
        f"You asked them: {checkpoint.data(' '.join(asked))}" if asked else "",
        f"Scripts used: {', '.join(dict.fromkeys(scripts))}" if scripts else "",
        join_calls(list(map(describe_call, outcomes))),
        *(f"A check on the data warned: {checkpoint.text(each)}" for each in findings),
        f"You answered: {answer}" if turn.status == "done" else "It ended early.",
    ]
    return checkpoint.text("\n".join(filter(None, lines)))


def describe_call(outcome: Outcome) -> str:
    """Describe a call in one line, using only what has passed the outbound checkpoint."""
    result = without_images(outcome.shared)
    fields = {
        key: value
        for key, value in result.items()
        if value not in (None, "", []) and (key == "script_file_path" or not key.endswith(_NOISE))
    }
    return f"[{outcome.call.tool}] {clip(json.dumps(fields, ensure_ascii=False), LONGEST_CALL)}"


def table_heads(project: ProjectFolder, effects: Effects) -> dict[str, str]:
    """Return the first rows of each table that a run made, by file id. Its cell shows them too."""
    heads = {}
    ids = [e.file_id for e in effects.outputs or () if e.file_id.endswith((".csv", ".tsv"))]
    for file_id in ids[:MOST_TABLES]:
        with suppress(UserError, OSError), project.files.readable(file_id).open("rb") as file:
            start = file.read(LONGEST_CALL)
            lines = start.decode(errors="replace").split("\n")
            whole = lines[:-1] if len(start) == LONGEST_CALL else lines
            heads[file_id] = "\n".join(whole[: ROWS + 1])
    return heads


def join_calls(calls: list[str]) -> str:
    return clip("\n".join(calls), LONGEST_RESULTS)
