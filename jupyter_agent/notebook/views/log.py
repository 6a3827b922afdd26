"""`%agent_log`: what a conversation did, and what it sent."""

import json
from typing import Any

from jupyter_agent.agent.turn import Turn
from jupyter_agent.guard.plan import Preview
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.calls import call_block
from jupyter_agent.notebook.views.turns import footer
from jupyter_agent.rendering.parts import heading_block, quiet_block, step_block
from jupyter_agent.wording import counted, shortened


def show_log(cell: Cell) -> None:
    conversation = cell.conversation
    blocks = []
    for number, stored in enumerate(conversation.turns, 1):
        turn = Turn.model_validate(cell.redactor.value(stored.model_dump()))
        blocks.append(heading_block(f"{number}. {_line(turn.prompt)}"))
        blocks += [call_block(cell, call) for call in turn.calls]
        if turn.text:
            blocks.append(
                step_block(
                    "aside", _line(turn.text.replace("**", "")), folded=[Preview("", turn.text)]
                )
            )
        if turn.error:
            blocks.append(step_block("failed", turn.error))
        blocks.append(footer(cell, turn))
    if not blocks:
        cell.output.add(quiet_block("This conversation has no turns yet."))
        return
    total = heading_block(
        "In all",
        counted(len(conversation.turns), "turn"),
        counted(sum(len(turn.calls) for turn in conversation.turns), "call"),
        counted(conversation.usage.requests, "request"),
        str(conversation.usage),
    )
    cell.output.add(*blocks, total)


def show_sent(cell: Cell) -> None:
    blocks = []
    for sent in cell.redactor.value(cell.conversation.sent()):
        messages = sent["messages"]
        title = f"Sent to {sent['model']}"
        blocks.append(heading_block(title, sent["purpose"], counted(len(messages), "message")))
        parts = [
            ("System prompt", sent["system"]),
            (counted(len(sent["tools"]), "tool"), sent["tools"]),
        ]
        for name, value in parts:
            blocks.append(step_block("aside", name, folded=_previews(value), whole_twin=True))
        for message in messages:
            previews = _previews(message["content"])
            note = _line(previews[-1].title or previews[-1].text) if previews else ""
            role = message["role"].capitalize()
            blocks.append(step_block("aside", role, [note], folded=previews, whole_twin=True))
    cell.output.add(*blocks or [quiet_block("This conversation has sent nothing.")])


def _previews(content: Any) -> list[Preview]:
    """Text as it reads, and all else as the JSON that it was."""
    if isinstance(content, str):
        return [Preview("", content)]
    previews = []
    for part in content:
        if isinstance(part, str) or part.get("type") == "text":
            previews += _previews(part if isinstance(part, str) else part["text"])
        elif part.get("type") == "tool_result":
            previews += [Preview("", each.text) for each in _previews(part["content"])]
        elif part.get("type") == "image":
            previews.append(Preview("", f"[an image: {len(part['source']['data']):,} characters]"))
        else:
            text = json.dumps(part, ensure_ascii=False)
            title = " ".join(filter(None, [part.get("type"), part.get("name")]))
            previews.append(Preview(title, text))
    return previews


def _line(text: str) -> str:
    return shortened(" ".join(text.split()), 100)
