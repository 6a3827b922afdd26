"""What a script is made of, and the request that a computed reply is given."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]


class Call:
    """A call of one tool: `Call("read_file_by_id", file_id="data/penguins.csv")`."""

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        self.tool = tool
        self.arguments = arguments


class Reply:
    """One reply: text and calls, in order.

    The stop reason is `tool_use` if there is a call, else `end_turn`. With `max_tokens`, a call at
    the end is cut off before its last argument, as the real API would leave it.
    """

    def __init__(self, *parts: str | Call, thinking: str = "", stop_reason: str = "") -> None:
        self.parts = parts
        self.thinking = thinking
        calls = any(isinstance(part, Call) for part in parts)
        self.stop_reason = stop_reason or ("tool_use" if calls else "end_turn")


@dataclass(frozen=True)
class Fault:
    """A failure in place of a reply. Make one with a class method.

    A fault in mid-stream first sends its `after` parts whole, but never a stop reason.
    """

    _kind: Literal["status", "error", "close", "stall"]
    _after: tuple[str | Call, ...] = ()
    _status: int = 200
    _message: str = "Scripted fault"
    _retry_after: float | None = None

    @classmethod
    def status(
        cls, status: int, message: str = "Scripted fault", *, retry_after: float | None = None
    ) -> Fault:
        """An HTTP error, such as 429 or 529."""
        return cls("status", _status=status, _message=message, _retry_after=retry_after)

    @classmethod
    def mid_stream(cls, *after: str | Call) -> Fault:
        """An `overloaded_error` event in a stream that began well."""
        return cls("error", after)

    @classmethod
    def early_close(cls, *after: str | Call) -> Fault:
        """A stream that ends with no error and no stop reason."""
        return cls("close", after)

    @classmethod
    def stall(cls, *after: str | Call) -> Fault:
        """A stream that goes silent until the server stops."""
        return cls("stall", after)


@dataclass
class Request:
    """A request that the server got."""

    body: Json
    rejection: str | None = None
    """Why it was answered with 400, if it was."""
    usage: dict[str, int] = field(default_factory=dict)
    """The input tokens reported for it, under the API's names."""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """The headers, by their names in lower case."""
    _translated: Json | None = field(default=None, repr=False)

    @property
    def _as_messages(self) -> Json:
        """The body in the form of the Messages API, so that one script serves every format."""
        return self._translated or self.body

    @property
    def text(self) -> str:
        """The whole request as JSON, to look for what should or should not have been sent."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def system(self) -> str:
        return _text(self._as_messages.get("system", []))

    @property
    def tools(self) -> list[str]:
        """The names of the tools offered."""
        return [tool["name"] for tool in self._as_messages.get("tools", [])]

    @property
    def messages(self) -> list[Json]:
        """The messages in the form of the Messages API, whichever format they came in."""
        return list(self._as_messages["messages"])

    @property
    def prompt(self) -> str:
        """The text of the last message, without its tool results."""
        return _text(self.messages[-1]["content"])

    @property
    def results(self) -> list[Any]:
        """The results of the previous reply's calls, in order; parsed, where they are JSON."""
        return [
            _parsed(_text(block.get("content", [])))
            for block in blocks_of(self.messages[-1]["content"])
            if block["type"] == "tool_result"
        ]

    def extends(self, earlier: Request) -> bool:
        """Whether this begins with all of `earlier`, unchanged but for cache breakpoints."""
        before = [unmarked(block) for block in flatten(earlier._as_messages)]
        return [unmarked(block) for block in flatten(self._as_messages)][: len(before)] == before


Scripted: TypeAlias = str | Call | Reply | Fault
Entry: TypeAlias = Scripted | Callable[[Request], Scripted]


def blocks_of(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def flatten(body: Json) -> list[Json]:
    """Return a request's blocks in the order that is cached and signed: tools, system, messages."""
    return [
        *body.get("tools", []),
        *({**block, "role": "system"} for block in blocks_of(body.get("system", []))),
        *(
            {**block, "role": message["role"]}
            for message in body["messages"]
            for block in blocks_of(message["content"])
        ),
    ]


def unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _text(content: str | list[Json]) -> str:
    return "\n\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
