"""`%agent_log`: what a conversation did, and what it sent."""

import json

from jupyter_agent.agent.messages import Image, Part, Text, ToolCall, ToolResult
from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.redaction import redact
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.calls import call_block
from jupyter_agent.notebook.views.turns import footer
from jupyter_agent.rendering.parts import heading_block, quiet_block, step_block
from jupyter_agent.wording import counted, shortened


def show_log(cell: Cell) -> None:
    conversation = cell.conversation
    blocks = []
    for number, turn in enumerate(conversation.turns, 1):
        blocks.append(heading_block(f"{number}. {_one_line(turn.prompt)}"))
        blocks += [call_block(cell, call) for call in turn.calls]
        if turn.text:
            blocks.append(
                step_block(
                    "aside", _one_line(turn.text).replace("**", ""), folded=[Preview("", turn.text)]
                )
            )
        if turn.error:
            blocks.append(step_block("failed", turn.error))
        blocks += footer(cell, turn)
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
    for sent in cell.conversation.sent():
        title = f"Sent to {sent.model}"
        blocks.append(heading_block(title, sent.purpose, counted(len(sent.messages), "message")))
        fixed = [
            ("System prompt", [Preview("", layer) for layer in sent.system]),
            (counted(len(sent.tools), "tool"), [_as_json(t.name, vars(t)) for t in sent.tools]),
        ]
        for name, previews in fixed:
            blocks.append(step_block("aside", name, folded=previews, whole_twin=True))
        for message in sent.messages:
            previews = [each for part in message.parts for each in _previews_of(part)]
            note = _one_line(previews[-1].title or previews[-1].text) if previews else ""
            role = message.role.capitalize()
            blocks.append(step_block("aside", role, [note], folded=previews, whole_twin=True))
    cell.output.add(*blocks or [quiet_block("This conversation has sent nothing.")])


def _previews_of(part: Part | Image) -> list[Preview]:
    """Return previews of a message's part: text as it is, and anything else as JSON."""
    match part:
        case Text():
            return [Preview("", part.text)]
        case Image():
            return [Preview("", f"[an image: {len(part.data):,} characters]")]
        case ToolResult():
            return [preview for each in part.content for preview in _previews_of(each)]
        case ToolCall():
            return [_as_json(f"call {part.name}", part.raw)]
        case _:
            return [_as_json("thinking", part.raw)]


def _as_json(title: str, value: object) -> Preview:
    return Preview(title, json.dumps(value, ensure_ascii=False))


def _one_line(text: str) -> str:
    return shortened(" ".join(redact(text).split()), 100)
