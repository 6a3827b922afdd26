"""What is sent to the model: a frozen head, and messages that are only ever added to.

A thinking block's signature covers everything before it, so a history is never edited. When it
cannot go on, another begins.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from jupyter_agent.agent.model import Json, Reply

# Tables and code take more tokens than prose does, and guessing high is the safe side.
CHARACTERS_PER_TOKEN = 3
IMAGE_TOKENS = 2_500
LOST = {"error": "No result was kept. Check what the call did before you repeat it."}


@dataclass(frozen=True)
class Head:
    """What a history is bound to."""

    purpose: str
    """`analyst`, a sub-agent's type, `summarizer` or `rewriter`."""
    model: str
    role: str
    system: list[str]
    tools: list[Json]


@dataclass
class History:
    head: Head
    holds_data: bool = False
    """Whether any of it was added under `share = "sample"`."""
    messages: list[Json] = field(default_factory=list)
    sent: int = 0
    """How many of the messages have been in a request."""
    state: dict[str, str] = field(default_factory=dict)
    """Each part of the state as the model last saw it."""
    turns: list[str] = field(default_factory=list)
    """The ids of the turns that it accounts for."""
    measured: tuple[int, int] = (0, 0)
    """A number of messages, and the tokens that the API counted up to there."""

    def add_user(self, blocks: Iterable[Json]) -> None:
        """Add to the user's last message if that is yet to be sent, and else begin another.

        Calls that were left with no result, as by a kill, get one first: the API insists on that.
        """
        given = list(blocks)
        last = self.messages[-1]["content"] if self.messages else []
        answered = {block.get("tool_use_id") for block in given}
        lost = [b for b in last if b["type"] == "tool_use" and b["id"] not in answered]
        content = [*(result_block(call, LOST) for call in lost), *given]
        if len(self.messages) > self.sent and self.messages[-1]["role"] == "user":
            last += content
        else:
            self.messages.append({"role": "user", "content": content})

    def add_reply(self, reply: Reply) -> None:
        """Add a reply, less what the API would refuse to take back."""
        content = [b for b in reply.content if b["type"] != "text" or b["text"].strip()]
        while content and content[-1]["type"] in ("thinking", "redacted_thinking"):
            content.pop()
        if content:
            self.messages.append({"role": "assistant", "content": content})
        if counted := reply.usage.total_input_tokens:
            self.measured = (len(self.messages), counted + reply.usage.output_tokens)

    def end_early(self, why: str) -> None:
        """Tell the model that a turn did not finish, or it would take that turn up again."""
        if self.messages:
            note = note_block(f"This turn ended early. {why} Take it up again only if asked to.")
            self.add_user([note])

    @property
    def tokens(self) -> int:
        """The size of the next request: counted up to the last reply, and estimated after it."""
        count, tokens = self.measured
        return (tokens or self.head_tokens) + sum(map(_estimate, self.messages[count:]))

    @property
    def head_tokens(self) -> int:
        return _estimate({"system": self.head.system, "tools": self.head.tools})


def text_block(text: str) -> Json:
    # A file's name or a pasted prompt can hold a lone surrogate, which no request can carry.
    return {"type": "text", "text": text.encode(errors="replace").decode()}


def note_block(text: str) -> Json:
    """Words of the program, as opposed to the person's."""
    return text_block(f"<note>{text}</note>")


def result_block(call: Json, result: Json, images: Sequence[Json] = ()) -> Json:
    text = json.dumps(result, ensure_ascii=False, separators=(",", ":"), default=str)
    block = {
        "type": "tool_result",
        "tool_use_id": call["id"],
        "content": [text_block(text), *images],
    }
    # The API takes only text in a result that is marked as an error.
    return block | {"is_error": True} if "error" in result and not images else block


def _estimate(part: Json) -> int:
    if part.get("type") == "image":
        return IMAGE_TOKENS
    if "content" in part:
        return sum(map(_estimate, part["content"]))
    return len(json.dumps(part, ensure_ascii=False).encode()) // CHARACTERS_PER_TOKEN
