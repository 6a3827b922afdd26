"""The Responses API: the requests that OpenAI rejects, and a scripted reply as it would send it."""

from __future__ import annotations

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress

from jupyter_agent.testing._prefix import Cache, Prefixes, count_tokens
from jupyter_agent.testing._rules import image_problems
from jupyter_agent.testing._script import Call, Json, Reply, Request
from jupyter_agent.testing._wire import (
    Wire,
    add_block,
    as_tools,
    function_problems,
    image_block,
    pieces,
    written,
)

FEWEST_OUTPUT_TOKENS = 16
_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


class Responses(Wire):
    def read(self, body: Json) -> Json:
        messages: list[Json] = []
        for item in _input(body):
            match item.get("type", "message"):
                case "reasoning":
                    add_block(messages, "assistant", {"type": "thinking", **_without_type(item)})
                case "function_call":
                    arguments = item["arguments"]
                    with suppress(ValueError):  # A call that was cut off may come back as it was.
                        arguments = json.loads(arguments)
                    call = {"id": item["call_id"], "name": item["name"], "input": arguments}
                    add_block(messages, "assistant", {"type": "tool_use", **call})
                case "function_call_output":
                    result = {"tool_use_id": item["call_id"], "content": _blocks(item["output"])}
                    add_block(messages, "user", {"type": "tool_result", **result})
                case _:
                    first, *rest = _blocks(item["content"])
                    add_block(messages, item["role"], first)
                    messages[-1]["content"] += rest
        tools = as_tools(body.get("tools", []))
        system = body.get("instructions") or []
        return {"model": body["model"], "system": system, "tools": tools, "messages": messages}

    def problems(self, request: Request) -> Iterator[str]:
        body = request.body
        for name in ("messages", "max_tokens", "temperature", "top_p", "reasoning_effort"):
            if name in body:
                yield f"Unsupported parameter: '{name}'"
        if body.get("max_output_tokens", FEWEST_OUTPUT_TOKENS) < FEWEST_OUTPUT_TOKENS:
            yield f"max_output_tokens: expected a value >= {FEWEST_OUTPUT_TOKENS}"
        yield from function_problems(body.get("tools", []))
        for tool in body.get("tools", []):
            schema = tool["parameters"]
            if tool.get("strict") and {*schema.get("properties", [])} - {
                *schema.get("required", [])
            }:
                yield f"tools: {tool['name']} is strict, so every argument must be required"
        yield from _item_problems(_input(body))
        yield from image_problems(request.messages)
        if Prefixes(request._as_messages).tokens[-1] > self.context_window:
            yield "Your input is too long: it exceeds the context window of this model."

    def usage(self, prefixes: Prefixes, cache: Cache) -> dict[str, int]:
        return {"input_tokens": prefixes.tokens[-1], "cached_tokens": cache.longest(prefixes)}

    def whole(self, reply: Reply, request: Request, prefixes: Prefixes) -> Json:
        mark = f"scripted_{secrets.token_hex(8)}"
        shown = reply.thinking if request.body.get("reasoning", {}).get("summary") else ""
        reasoning = {
            "id": f"rs_{mark}",
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": shown}] if shown else [],
            "encrypted_content": _encrypted(f"rs_{mark}"),
        }
        output = [reasoning, *(_item(p, reply, f"{mark}_{n}") for n, p in enumerate(reply.parts))]
        ended = reply.stop_reason in ("end_turn", "tool_use")
        reason = _INCOMPLETE.get(reply.stop_reason, reply.stop_reason)
        input_tokens, output_tokens = request.usage["input_tokens"], sum(map(count_tokens, output))
        return {
            "id": f"resp_{mark}",
            "object": "response",
            "model": request.body["model"],
            "status": "completed" if ended else "incomplete",
            "incomplete_details": None if ended else {"reason": reason},
            "output": output,
            "usage": {
                "input_tokens": input_tokens,
                "input_tokens_details": {"cached_tokens": request.usage["cached_tokens"]},
                "output_tokens": output_tokens,
                "total_tokens": input_tokens + output_tokens,
            },
        }

    def events(self, whole: Json) -> Iterator[Json]:
        start: Json = {"status": "in_progress", "output": [], "usage": None}
        yield {"type": "response.created", "response": whole | start}
        for index, item in enumerate(whole["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty: Json
            if item["type"] == "reasoning":
                empty = {"summary": [], "encrypted_content": None}
                kind, text = "reasoning_summary_text", "".join(s["text"] for s in item["summary"])
                place["summary_index"] = 0
            elif item["type"] == "message":
                empty, kind, text = {"content": []}, "output_text", item["content"][0]["text"]
                place["content_index"] = 0
            else:
                empty, kind, text = {"arguments": ""}, "function_call_arguments", item["arguments"]
            yield {
                "type": "response.output_item.added",
                "output_index": index,
                "item": item | empty,
            }
            if item["type"] == "message":
                part = item["content"][0] | {"text": ""}
                yield {"type": "response.content_part.added", **place, "part": part}
            for piece in pieces(text):
                yield {"type": f"response.{kind}.delta", **place, "delta": piece}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}

    def closing(self, whole: Json, request: Request) -> Iterator[Json]:
        yield {"type": f"response.{whole['status']}", "response": whole}

    def error_event(self) -> Json:
        return {"type": "error", "code": "server_error", "message": "The model is overloaded"}


def _input(body: Json) -> list[Json]:
    given = body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _without_type(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "type"}


def _blocks(content: str | list[Json]) -> list[Json]:
    parts = [{"text": content}] if isinstance(content, str) else content
    return [
        image_block(p["image_url"]) if "image_url" in p else {"type": "text", "text": p["text"]}
        for p in parts
    ]


def _item_problems(items: list[Json]) -> Iterator[str]:
    waiting: set[str] = set()
    ids = [item.get("id") or "" for item in items]
    for n, item in enumerate(items):
        kind, item_id = item.get("type", "message"), ids[n]
        if item_id and item_id in ids[:n]:
            yield f"Duplicate item found with id {item_id}"
        if kind == "reasoning":
            if item.get("encrypted_content") != _encrypted(item_id):
                yield f"invalid_encrypted_content: that of item {item_id} could not be verified"
            if n + 1 == len(items) or item_id.removeprefix("rs_") not in ids[n + 1]:
                yield f"Item {item_id} of type reasoning was provided without its following item"
        elif "_scripted_" in item_id and f"rs_scripted_{item_id.split('_')[2]}" not in ids[:n]:
            yield f"Item {item_id} was provided without its required reasoning item"
        if kind == "function_call":
            waiting.add(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] not in waiting:
                yield f"No tool call found for function call output with call_id {item['call_id']}"
            waiting.discard(item["call_id"])
        elif kind == "message" and not isinstance(item["content"], str):
            allowed = ("output_", "refusal") if item["role"] == "assistant" else ("input_",)
            if not all(part["type"].startswith(allowed) for part in item["content"]):
                yield f"input.{n}: a part's type does not suit the role {item['role']}"
    if waiting:
        yield f"No tool output found for function call {min(waiting)}"


def _item(part: str | Call, reply: Reply, mark: str) -> Json:
    if isinstance(part, str):
        content = [{"type": "output_text", "text": part, "annotations": []}]
        message = {"id": f"msg_{mark}", "type": "message", "role": "assistant", "content": content}
        return message | {"status": "completed"}
    return {
        "id": f"fc_{mark}",
        "type": "function_call",
        "call_id": f"call_{mark}",
        "name": part.tool,
        "arguments": written(part, reply),
    }


def _encrypted(item_id: str) -> str:
    return hashlib.sha256(item_id.encode()).hexdigest()
