"""Chat Completions, with the habits of Gemini, of Ollama, or else of vLLM."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator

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

CALL_ID_PREFIX = "call_scripted_"
_FINISH_REASONS = {
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}


class Chat(Wire):
    @property
    def _reasoning(self) -> str:
        return "reasoning" if self.provider == "ollama" else "reasoning_content"

    def read(self, body: Json) -> Json:
        system: list[Json] = []
        messages: list[Json] = []
        for message in body["messages"]:
            blocks, role = _blocks(message.get("content") or []), message["role"]
            if role in ("system", "developer"):
                system += blocks
                continue
            if role == "tool":
                result = {"tool_use_id": message["tool_call_id"], "content": blocks}
                blocks, role = [{"type": "tool_result", **result}], "user"
            if thinking := message.get(self._reasoning):
                blocks.insert(0, {"type": "thinking", "thinking": thinking})
            for call in message.get("tool_calls", []):
                name, arguments = (
                    call["function"]["name"],
                    json.loads(call["function"]["arguments"]),
                )
                blocks.append(
                    {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}
                )
            add_block(messages, role, blocks[0])
            messages[-1]["content"] += blocks[1:]
        tools = as_tools(_functions(body))
        return {"model": body["model"], "system": system, "tools": tools, "messages": messages}

    def problems(self, request: Request) -> Iterator[str]:
        body = request.body
        if body.get("tools") == []:
            yield "tools: must not be empty"
        if "stream_options" in body and not body.get("stream"):
            yield "stream_options: only allowed with `stream`"
        yield from function_problems(_functions(body))
        yield from self._message_problems(body["messages"])
        yield from image_problems(request.messages)
        tokens, window = Prefixes(request._as_messages).tokens[-1], self.context_window
        if self.provider == "gemini":
            if tokens > window:
                yield f"Input is too long: {tokens} exceeds the maximum number of tokens."
        elif self.provider != "ollama" and (total := tokens + body.get("max_tokens", 0)) > window:
            yield f"This model's maximum context length is {window} tokens: {total} is too long."

    def _message_problems(self, messages: list[Json]) -> Iterator[str]:
        waiting: set[str] = set()
        for n, message in enumerate(messages):
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    yield f"messages.{n}: a `tool` message must answer one of the last `tool_calls`"
                waiting.discard(message["tool_call_id"])
                if any(block["type"] != "text" for block in _blocks(message["content"])):
                    yield f"messages.{n}: only a user's message may hold an image"
                continue
            if waiting:
                break
            calls = message.get("tool_calls", [])
            waiting = {call["id"] for call in calls}
            scripted = calls and calls[0]["id"].startswith(CALL_ID_PREFIX)
            if (
                scripted
                and self.provider == "gemini"
                and calls[0].get("extra_content") != _signed(calls[0]["id"])
            ):
                yield f"messages.{n}: the function call is missing its thought_signature"
        if waiting:
            yield f"each of `tool_calls` must be followed by its `tool` message: {sorted(waiting)}"

    def usage(self, prefixes: Prefixes, cache: Cache) -> dict[str, int]:
        # Only Ollama gets here with too many: it cuts the prompt, and says nothing.
        tokens = min(prefixes.tokens[-1], self.context_window)
        return {"prompt_tokens": tokens, "cached_tokens": min(tokens, cache.longest(prefixes))}

    def whole(self, reply: Reply, request: Request, prefixes: Prefixes) -> Json:
        text = "\n\n".join(part for part in reply.parts if isinstance(part, str))
        message: Json = {"role": "assistant", "content": text or None}
        if reply.thinking:
            message[self._reasoning] = reply.thinking
        reason = _FINISH_REASONS.get(reply.stop_reason, reply.stop_reason)
        if calls := [_call(part, reply) for part in reply.parts if isinstance(part, Call)]:
            message["tool_calls"] = calls
            if self.provider == "gemini":
                calls[0]["extra_content"] = _signed(calls[0]["id"])
                reason = "stop" if reason == "tool_calls" else reason
        prompt, output = request.usage["prompt_tokens"], count_tokens(message) if reply.parts else 1
        return {
            "id": f"chatcmpl_scripted_{secrets.token_hex(8)}",
            "object": "chat.completion",
            "created": 0,
            "model": request.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": prompt,
                "prompt_tokens_details": {"cached_tokens": request.usage["cached_tokens"]},
                "completion_tokens": output,
                "total_tokens": prompt + output,
            },
        }

    def events(self, whole: Json) -> Iterator[Json]:
        message = whole["choices"][0]["message"]
        yield _chunk(whole, {"role": "assistant", "content": ""})
        for key in (self._reasoning, "content"):
            yield from (_chunk(whole, {key: piece}) for piece in pieces(message.get(key) or ""))
        for index, call in enumerate(message.get("tool_calls", [])):
            if self.provider == "gemini":  # It sends each call whole, and with no index.
                yield _chunk(whole, {"tool_calls": [call]})
                continue
            begun = {"index": index, **call, "function": call["function"] | {"arguments": ""}}
            yield _chunk(whole, {"tool_calls": [begun]})
            for piece in pieces(call["function"]["arguments"]):
                more = {"index": index, "function": {"arguments": piece}}
                yield _chunk(whole, {"tool_calls": [more]})

    def closing(self, whole: Json, request: Request) -> Iterator[Json | str]:
        yield _chunk(whole, {}, whole["choices"][0]["finish_reason"])
        if request.body.get("stream_options", {}).get("include_usage"):
            yield _chunk(whole, {}) | {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"


def _functions(body: Json) -> list[Json]:
    return [tool["function"] for tool in body.get("tools", [])]


def _blocks(content: str | list[Json]) -> list[Json]:
    parts: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [image_block(p["image_url"]["url"]) if p["type"] == "image_url" else p for p in parts]


def _call(call: Call, reply: Reply) -> Json:
    function = {"name": call.tool, "arguments": written(call, reply)}
    return {"id": CALL_ID_PREFIX + secrets.token_hex(8), "type": "function", "function": function}


def _signed(call_id: str) -> Json:
    return {"google": {"thought_signature": call_id[::-1]}}


def _chunk(whole: Json, delta: Json, reason: str | None = None) -> Json:
    choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
    return whole | {"object": "chat.completion.chunk", "choices": choices, "usage": None}
