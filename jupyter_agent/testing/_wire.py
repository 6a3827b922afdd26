"""What the scripted server needs of a wire format."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from jupyter_agent.testing._prefix import Cache, Prefixes
from jupyter_agent.testing._script import Call, Json, Reply, Request

MAX_OPENAI_TOOLS = 128


class Wire(ABC):
    """A wire format, which reads, checks and answers one request."""

    def __init__(self, provider: str, context_window: int) -> None:
        self.provider, self.context_window = provider, context_window

    @abstractmethod
    def read(self, body: Json) -> Json:
        """Convert a request to the form of the Messages API, in which scripts see every request."""

    @abstractmethod
    def problems(self, request: Request) -> Iterator[str]:
        """Yield each reason for which the vendor would reject a request."""

    @abstractmethod
    def usage(self, prefixes: Prefixes, cache: Cache) -> dict[str, int]:
        """Return the counts of input tokens to report."""

    @abstractmethod
    def whole(self, reply: Reply, request: Request, prefixes: Prefixes) -> Json:
        """Return the reply as it is sent when it is not streamed."""

    @abstractmethod
    def events(self, whole: Json) -> Iterator[Json]:
        """Yield the events of a streamed reply, up to where its stop reason would come."""

    @abstractmethod
    def closing(self, whole: Json, request: Request) -> Iterator[Json | str]: ...

    def error(self, status: int, text: str) -> Json:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": text, "type": kind, "param": None, "code": None}}

    def error_event(self) -> Json:
        return self.error(529, "The model is overloaded")


def pieces(text: str) -> list[str]:
    size = max(16, len(text) // 40)
    return re.findall(f"(?s).{{1,{size}}}", text)


def written(call: Call, reply: Reply) -> str:
    """Return a call's arguments as JSON. Under `max_tokens`, the last call is cut short."""
    if reply.stop_reason == "max_tokens" and call is reply.parts[-1]:
        return json.dumps(dict(list(call.arguments.items())[:-1]))[:-1]
    return json.dumps(call.arguments)


def add_block(messages: list[Json], role: str, block: Json) -> None:
    """Add a block, grouping it as the Messages API would.

    OpenAI's formats split a reply, and the results that follow it, over several items.
    """
    last: Json = messages[-1] if messages else {"role": ""}
    if last["role"] != role or (role == "user" and last["content"][-1]["type"] != "tool_result"):
        messages.append({"role": role, "content": []})
    messages[-1]["content"].append(block)


def image_block(url: str) -> Json:
    media_type, data = url.removeprefix("data:").split(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def as_tools(functions: list[Json]) -> list[Json]:
    """Convert OpenAI's definitions of functions to the Messages API's definitions of tools."""
    return [
        {"name": f["name"], "description": f.get("description"), "input_schema": f["parameters"]}
        for f in functions
    ]


def function_problems(functions: list[Json]) -> Iterator[str]:
    if len(functions) > MAX_OPENAI_TOOLS:
        yield f"tools: at most {MAX_OPENAI_TOOLS} are allowed"
    for function in functions:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", function["name"]):
            yield f"tools: {function['name']!r} is not a valid name"
        if function["parameters"].get("type") != "object":
            yield f"tools: the parameters of {function['name']} must be an object"
