"""The Responses API, for OpenAI and Azure. Nothing is stored there: each request holds it all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jupyter_agent.agent.messages import (
    Image,
    Json,
    Message,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from jupyter_agent.agent.model import Reply, Request
from jupyter_agent.agent.providers.base import Draft, read_arguments
from jupyter_agent.agent.providers.failures import Rejection
from jupyter_agent.agent.providers.openai import OpenAIModel, data_url, usage_of
from jupyter_agent.agent.turn import Listener

if TYPE_CHECKING:
    import httpx2

_STOP_REASONS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


class _Draft(Draft):
    def __init__(self, request: Request, listener: Listener) -> None:
        super().__init__(request, listener)
        self._items: list[Json] = []
        self._reason = ""
        self._places: dict[str, object] = {}

    def add(self, event: Json) -> None:
        if response := event.get("response"):
            self.id, self.model = response.get("id") or "", response.get("model") or ""
            if counts := response.get("usage"):
                details = counts.get("input_tokens_details")
                self.usage = usage_of(counts["input_tokens"], details, counts["output_tokens"])
        match event:
            case {"type": "response.output_item.added", "item": {"type": "function_call"} as item}:
                self.listener.on_drafting(item["name"])
            case {"type": "response.output_text.delta"}:
                self.listener.on_text(self._separated(event, "output_index"))
            case {"type": "response.reasoning_summary_text.delta"}:
                self.listener.on_thinking(self._separated(event, "summary_index"))
            case {"type": "response.output_item.done", "item": item}:
                self._items.append(item)  # Only now is its encrypted content whole.
            case {"type": "response.completed"}:
                self._reason = "end_turn"
            case {"type": "response.incomplete", "response": response}:
                reason = (response.get("incomplete_details") or {}).get("reason") or "incomplete"
                self._reason = _STOP_REASONS.get(reason, reason)
            case {"type": "response.failed", "response": response}:
                raise Rejection(200, response.get("error"))
            case {"type": "error"}:
                raise Rejection(200, event)

    def finish(self) -> Reply | None:
        if not self._reason:
            return None
        reply = Reply([*map(_read_item, self._items)], self._reason)
        contents = (each for item in self._items for each in item.get("content") or [])
        if refusal := " ".join(each["refusal"] for each in contents if each.get("refusal")):
            reply.stop_reason, reply.explanation = "refusal", refusal
        return reply

    def _separated(self, event: Json, index: str) -> str:
        """Return an event's text, preceded by a blank line if it begins a new paragraph."""
        place = event.get("output_index"), event.get(index)
        before, self._places[index] = self._places.get(index, place), place
        return ("" if place == before else "\n\n") + str(event["delta"])


class ResponsesModel(OpenAIModel):
    draft = _Draft
    # These optional parameters are dropped if the server rejects them. Models that do not reason
    # reject both, and an unverified organization gets no summaries.
    _extras = frozenset({"reasoning.summary", "include"})

    def _send(self, request: Request, timeout: httpx2.Timeout) -> Any:
        reasoning = {
            "effort": self.settings.effort,
            "summary": "reasoning.summary" in self._extras and "auto",
        }
        optional = {
            "instructions": "\n\n".join(request.system),
            "reasoning": {key: value for key, value in reasoning.items() if value},
            "include": "include" in self._extras and ["reasoning.encrypted_content"],
            "tools": [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.input_schema,
                    "strict": False,  # Strict mode makes every argument a required one.
                }
                for tool in request.tools
            ],
        }
        return self._client.responses.create(
            model=self.settings.model,
            input=[item for message in request.messages for item in _items(message)],
            max_output_tokens=request.max_tokens,
            store=False,
            stream=True,
            timeout=timeout,
            **{key: value for key, value in optional.items() if value},
        )

    def _adapt(self, rejection: Rejection, listener: Listener) -> bool:
        parameter = rejection.get("param")
        refused = {extra for extra in self._extras if parameter and extra.startswith(parameter)}
        self._extras -= refused
        return bool(refused)


def _read_item(item: Json) -> ReplyPart:
    match item["type"]:
        case "message":
            return Text("".join(each.get("text") or "" for each in item["content"]), item)
        case "function_call":
            arguments = read_arguments(item["arguments"])
            return ToolCall(item["call_id"], item["name"], arguments, item)
        case _:
            return Thinking("\n\n".join(each["text"] for each in item.get("summary") or []), item)


def _items(message: Message) -> Iterator[Json]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"type": "function_call_output", "call_id": part.call_id, "output": _output(part)}
        elif part.raw:
            yield part.raw
    if message.role == "user" and (texts := [p for p in message.parts if isinstance(p, Text)]):
        yield {"role": "user", "content": [*map(_content, texts)]}


def _output(result: ToolResult) -> str | list[Json]:
    match result.content:
        case [Text(text)]:
            return text
        case _:
            return [*map(_content, result.content)]


def _content(part: Text | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_text", "text": part.text}
