"""The requests that Anthropic's API rejects."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Iterator

from jupyter_agent.testing._prefix import Prefixes
from jupyter_agent.testing._script import Json, blocks_of

CALL_ID_PREFIX = "toolu_scripted_"
MAX_BREAKPOINTS = 4
MAX_STRICT_TOOLS = 20
MAX_IMAGE_BYTES = 5 * 1024 * 1024
MAX_IMAGE_SIDE = 2_000
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def problems(body: Json, context_window: int) -> Iterator[str]:
    yield from _options(body)
    yield from _tools(body.get("tools", []))
    yield from _messages(body["messages"])
    prefixes = Prefixes(body)
    for n, block in enumerate(prefixes.blocks):
        yield from _block(block)
        if block.get("type") == "thinking" and block["signature"] != prefixes.signature(
            n, block["thinking"]
        ):
            yield "invalid `signature` in `thinking` block: it, or something before it, was changed"
    if len(prefixes.breakpoints) > MAX_BREAKPOINTS:
        yield f"at most {MAX_BREAKPOINTS} blocks may have cache_control"
    if prefixes.tokens[-1] > context_window:
        yield f"prompt is too long: {prefixes.tokens[-1]} tokens > {context_window} maximum"


def _options(body: Json) -> Iterator[str]:
    for name in ("model", "max_tokens", "messages"):
        if not body.get(name):
            yield f"{name}: field required"
    for name in ("temperature", "top_p", "top_k"):
        if name in body:
            yield f"{name}: not supported by this model"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: this model cannot be forced to use a tool"
    if body.get("thinking", {}).get("type") == "disabled":
        yield "thinking: cannot be turned off for this model"


def _tools(tools: list[Json]) -> Iterator[str]:
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "tools: names must be unique"
    if sum(bool(tool.get("strict")) for tool in tools) > MAX_STRICT_TOOLS:
        yield f"tools: at most {MAX_STRICT_TOOLS} may be strict"
    for tool in tools:
        schema = tool["input_schema"]
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]):
            yield f"tools: {tool['name']!r} is not a valid name"
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield f"tools: the input_schema of {tool['name']} must be a plain object at its root"
        for name in schema.get("properties", {}):
            if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name):
                yield f"tools: {name!r} is not a valid name for an argument"


def _messages(messages: list[Json]) -> Iterator[str]:
    waiting: list[str] = []
    seen: set[str] = set()
    for n, message in enumerate(messages):
        blocks = blocks_of(message["content"])
        if message["role"] not in ("user", "assistant"):
            yield f"messages.{n}: unknown role"
        if not blocks:
            yield f"messages.{n}: content must not be empty"
        leading = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        if waiting and (message["role"] != "user" or set(leading) != set(waiting)):
            yield f"messages.{n}: each `tool_use` needs its `tool_result` at the start: {waiting}"
        if any(block["type"] == "tool_result" for block in blocks[len(waiting) :]):
            yield f"messages.{n}: a `tool_result` has no `tool_use` in the previous message"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if len(seen | set(waiting)) < len(seen) + len(waiting):
            yield f"messages.{n}: `tool_use` ids must be unique"
        seen.update(waiting)
        # Every scripted reply begins with thinking, so its absence means that it was dropped.
        if waiting and waiting[0].startswith(CALL_ID_PREFIX) and blocks[0]["type"] != "thinking":
            yield f"messages.{n}: the `thinking` block before a `tool_use` must be passed back"
        if message["role"] == "assistant" and blocks[-1]["type"] == "thinking":
            yield f"messages.{n}: the final block of an assistant message cannot be `thinking`"
    if messages[-1]["role"] != "user":
        yield "this model does not support prefill: the last message must be the user's"


def _block(block: Json) -> Iterator[str]:
    match block.get("type"):
        case "text":
            if not block["text"].strip():
                yield "text content blocks must not be empty"
        case "thinking":
            if "cache_control" in block:
                yield "a `thinking` block cannot have cache_control"
        case "image":
            yield from _image(block["source"])
        case "tool_result":
            for inner in blocks_of(block.get("content") or []):
                if block.get("is_error") and inner["type"] != "text":
                    yield "tool_result: all content must be text if `is_error` is true"
                yield from _block(inner)


def image_problems(messages: list[Json]) -> Iterator[str]:
    """Check the images of the other wire formats, whose limits on size are far looser."""
    blocks = [block for message in messages for block in message["content"]]
    for block in [*blocks, *(inner for each in blocks for inner in each.get("content") or [])]:
        if block["type"] == "image":
            yield from _image(block["source"], limited=False)


def _image(source: Json, limited: bool = True) -> Iterator[str]:
    from PIL import Image

    if source["media_type"] not in IMAGE_TYPES:
        yield f"image: media_type must be one of {IMAGE_TYPES}"
    if limited and len(source["data"]) > MAX_IMAGE_BYTES:
        yield "image: exceeds 5 MB"
    with Image.open(io.BytesIO(base64.b64decode(source["data"], validate=True))) as image:
        if image.get_format_mimetype() != source["media_type"]:
            yield f"image: the data is not {source['media_type']}"
        if limited and max(image.size) > MAX_IMAGE_SIDE:
            yield f"image: a side exceeds {MAX_IMAGE_SIDE} pixels"
