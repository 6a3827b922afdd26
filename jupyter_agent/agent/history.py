"""What is sent to the model: fixed instructions and tools, and messages that are only added to.

The signature of a model's thinking covers everything before it, so a history is never edited. When
it cannot go on, another begins.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from jupyter_agent.agent.messages import (
    Image,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolSpec,
    note,
    tool_result,
)
from jupyter_agent.agent.model import Reply

# Tables and code take more tokens than prose does, and guessing high is the safe side.
CHARACTERS_PER_TOKEN = 3
IMAGE_TOKENS = 2_500
LOST = {"error": "No result was kept. Check what the call did before you repeat it."}
FIXED_FIELDS = ("purpose", "model", "role", "system", "tools", "provider")
_PIECE = re.compile(r"\w+|[^\w\s]+")
MOST_CHARACTERS_PER_TOKEN = 6


@dataclass
class History:
    purpose: str
    """`analyst`, a sub-agent's type, `summarizer` or `rewriter`."""
    model: str
    role: str
    system: list[str]
    tools: list[ToolSpec] = field(default_factory=list)
    provider: str = "anthropic"

    holds_data: bool = False
    """Whether any of it was added under `share = "sample"`."""
    messages: list[Message] = field(default_factory=list)
    sent: int = 0
    """How many of the messages have been in a request."""
    state: dict[str, str] = field(default_factory=dict)
    """Each part of the state as the model last saw it."""
    turns: list[str] = field(default_factory=list)
    """The ids of the turns that it covers."""
    measured: tuple[int, int] = (0, 0)
    """A count of messages, and how many tokens the API reported up to that point."""
    read: tuple[int, int] = (0, 0)
    """The number of messages in the last request that was answered, and its count of tokens."""

    def add_user(self, parts: Iterable[Text | ToolResult]) -> None:
        """Add to the user's last message if that is yet to be sent, and else begin another.

        Calls that were left with no result, as by a kill, get one first: the APIs insist on that.
        """
        given = list(parts)
        last = self.messages[-1].parts if self.messages else []
        answered = {part.call_id for part in given if isinstance(part, ToolResult)}
        lost = [part for part in last if isinstance(part, ToolCall) and part.id not in answered]
        added: list[Part] = [*(tool_result(call, LOST) for call in lost), *given]
        if len(self.messages) > self.sent and self.messages[-1].role == "user":
            last += added
        else:
            self.messages.append(Message("user", added))

    def add_reply(self, reply: Reply) -> None:
        """Add a reply, without the parts that the APIs would reject in a later request."""
        parts: list[Part] = [p for p in reply.parts if not isinstance(p, Text) or p.text.strip()]
        while parts and isinstance(parts[-1], Thinking):
            parts.pop()
        if parts:
            self.messages.append(Message("assistant", parts))
        if counted := reply.usage.total_input_tokens:
            self.measured = (len(self.messages), counted + reply.usage.output_tokens)

    def end_early(self, why: str) -> None:
        """Tell the model that a turn did not finish, or it would take that turn up again."""
        if self.messages:
            ended = f"This turn ended early. {why} Take it up again only if asked to."
            self.add_user([note(ended)])

    @property
    def tokens(self) -> int:
        """The size of the next request: counted up to the last reply, and estimated after it."""
        count, tokens = self.measured
        later = (part for message in self.messages[count:] for part in message.parts)
        return (tokens or self.fixed_tokens) + sum(map(_estimate, later))

    @property
    def fewest_tokens(self) -> int:
        """A lower bound on the tokens that a server reports if it reads the whole next request.

        It errs low, since a server may leave out earlier thinking and the details of a schema.
        """
        count, tokens = self.read
        texts = [] if count else [*self.system, *map(_outline, self.tools)]
        for number, message in enumerate(self.messages):
            for part in message.parts:
                if isinstance(part, Thinking) and number < count:
                    tokens -= len(json.dumps(part.raw))
                elif isinstance(part, Text | ToolResult) and number >= count:
                    content = part.content if isinstance(part, ToolResult) else [part]
                    texts += (each.text for each in content if isinstance(each, Text))
        return tokens + sum(map(_fewest_tokens, texts))

    @property
    def fixed_tokens(self) -> int:
        """An estimate of the tokens in the instructions and the tools."""
        return _tokens([self.system, [vars(tool) for tool in self.tools]])


def _estimate(part: Part | Image) -> int:
    match part:
        case Image():
            return IMAGE_TOKENS
        case ToolResult():
            return sum(map(_estimate, part.content))
        case ToolCall():
            return _tokens([part.name, part.arguments])
        case _:
            return _tokens(part.text)


def _outline(tool: ToolSpec) -> str:
    arguments = {
        name: {key: schema[key] for key in ("type", "description") if key in schema}
        for name, schema in tool.input_schema.get("properties", {}).items()
    }
    return json.dumps([tool.name, tool.description, arguments], ensure_ascii=False)


def _fewest_tokens(text: str) -> int:
    """Return a lower bound on a text's tokens.

    Padding and ruled lines take few tokens for their length, so the count of words limits it too.
    """
    return min(len(text) // MOST_CHARACTERS_PER_TOKEN, len(_PIECE.findall(text)))


def _tokens(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode()) // CHARACTERS_PER_TOKEN
