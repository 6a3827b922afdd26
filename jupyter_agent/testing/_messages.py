"""A scripted reply as the Messages API would send it."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator

from jupyter_agent.testing._prefix import Cache, Prefixes, count_tokens
from jupyter_agent.testing._rules import CALL_ID_PREFIX, problems
from jupyter_agent.testing._script import Call, Json, Reply, Request
from jupyter_agent.testing._wire import Wire, pieces

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages(Wire):
    def read(self, body: Json) -> Json:
        return body

    def problems(self, request: Request) -> Iterator[str]:
        return problems(request.body, self.context_window)

    def usage(self, prefixes: Prefixes, cache: Cache) -> dict[str, int]:
        return cache.use(prefixes)

    def error(self, status: int, text: str) -> Json:
        kind = ERROR_TYPES.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": text}}

    def error_event(self) -> Json:
        return self.error(529, "Overloaded")

    def whole(self, reply: Reply, request: Request, prefixes: Prefixes) -> Json:
        shown = request.body.get("thinking", {}).get("display") == "summarized"
        thinking = reply.thinking if shown else ""
        # Even a reply with nothing to think about is signed, so that every history is checked.
        signature = prefixes.signature(len(prefixes.blocks), thinking)
        content: list[Json] = [{"type": "thinking", "thinking": thinking, "signature": signature}]
        content += map(_block, reply.parts)
        if reply.stop_reason == "max_tokens" and content[-1]["type"] == "tool_use":
            content[-1]["input"] = dict(list(content[-1]["input"].items())[:-1])
        return {
            "id": f"msg_scripted_{secrets.token_hex(8)}",
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": content,
            "stop_reason": reply.stop_reason,
            "stop_sequence": None,
            "usage": {**request.usage, "output_tokens": sum(map(count_tokens, content))},
        }

    def events(self, whole: Json) -> Iterator[Json]:
        usage = {**whole["usage"], "output_tokens": 1}
        start: Json = {"content": [], "stop_reason": None, "usage": usage}
        yield {"type": "message_start", "message": whole | start}
        yield {"type": "ping"}
        for index, block in enumerate(whole["content"]):
            cut = whole["stop_reason"] == "max_tokens" and block is whole["content"][-1]
            empty, deltas = _deltas(block, cut)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}

    def closing(self, whole: Json, request: Request) -> Iterator[Json]:
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
            "usage": {"output_tokens": whole["usage"]["output_tokens"]},
        }
        yield {"type": "message_stop"}


def _block(part: str | Call) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    call_id = CALL_ID_PREFIX + secrets.token_hex(8)
    return {"type": "tool_use", "id": call_id, "name": part.tool, "input": part.arguments}


def _deltas(block: Json, cut: bool) -> tuple[Json, list[Json]]:
    """Return a block's fields as they are when it starts, and the deltas that fill them."""
    if block["type"] == "text":
        return {"text": ""}, _pieces("text_delta", "text", block["text"])
    if block["type"] == "thinking":
        signed = {"type": "signature_delta", "signature": block["signature"]}
        pieces = _pieces("thinking_delta", "thinking", block["thinking"])
        return {"thinking": "", "signature": ""}, [*pieces, signed]
    written = json.dumps(block["input"])
    return {"input": {}}, _pieces(
        "input_json_delta", "partial_json", written[:-1] if cut else written
    )


def _pieces(kind: str, key: str, text: str) -> list[Json]:
    return [{"type": kind, key: piece} for piece in pieces(text)]
