"""A history as plain text of a bounded size, to be summarized."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Iterator

from jupyter_agent.agent.messages import Message, Text, ToolCall, ToolResult
from jupyter_agent.wording import clip

SHORTEST_PIECE = 300


def transcript(messages: list[Message], limit: int) -> str:
    """Return messages as text within a limit.

    The longest pieces are cut first, since those are logs and previews and not what people said.
    """
    pieces = [piece for message in messages for piece in _pieces(message)]
    lengths = [len(piece) + 2 for piece in pieces]
    # Find the greatest length to which all pieces can be cut and still fit with their separators.
    cap = bisect_right(range(limit), limit, key=lambda cap: sum(min(n, cap) for n in lengths)) - 3
    return clip("\n\n".join(clip(piece, max(cap, SHORTEST_PIECE)) for piece in pieces), limit)


def _pieces(message: Message) -> Iterator[str]:
    speaker = "person" if message.role == "user" else "analyst"
    for part in message.parts:
        match part:
            case ToolCall():
                yield f"[call] {part.name} {json.dumps(part.arguments, ensure_ascii=False)}"
            case ToolResult():
                texts = (p.text if isinstance(p, Text) else "(an image)" for p in part.content)
                yield "[result] " + " ".join(texts)
            case Text(text) if not text.startswith("<state>"):
                by_program = text.startswith(("<note>", "<skill ", "<summary>"))
                yield text if by_program else f"[{speaker}] {text}"
