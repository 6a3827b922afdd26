"""Chat Completions, as Gemini, Ollama, vLLM, llama.cpp and gateways each speak it."""

from __future__ import annotations

import json
import re
import secrets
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
    note,
)
from jupyter_agent.agent.model import Reply, Request
from jupyter_agent.agent.providers.base import Draft, read_arguments
from jupyter_agent.agent.providers.failures import Rejection
from jupyter_agent.agent.providers.openai import OpenAIModel, data_url, usage_of
from jupyter_agent.agent.turn import Listener, Notice

if TYPE_CHECKING:
    import httpx2

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
# Where servers put reasoning. Each goes back under the name that it came with.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_NO_IMAGES = re.compile(r"image|vision|multimodal", re.IGNORECASE)
_CALL_AS_TEXT = re.compile(r'(?:<tool_call>|\A(?:```(?:json)?)?)\s*\{\s*"name":\s*"([\w-]+)"')
_WRAPPING = re.compile(r"\A(<tool_call>|```(json)?)|(</tool_call>|```)\Z")
EMPTY_REPLY_TOKENS = 10  # At most: an end mark, and perhaps an empty pair of thinking tags.
# Without one, Ollama's Chat Completions uses 1.0, whatever the model's own file says.
OLLAMA_TEMPERATURE = 0.2


class _Draft(Draft):
    def __init__(self, request: Request, listener: Listener) -> None:
        super().__init__(request, listener)
        self._text = self._refusal = self._reason = ""
        self._reasoning: Json = {}
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}

    def add(self, event: Json) -> None:
        self.id, self.model = event.get("id") or self.id, event.get("model") or self.model or ""
        if counts := event.get("usage"):
            prompt = counts.get("prompt_tokens") or 0
            # Gemini counts its thinking, which is paid for as output, only in the total.
            output = max(
                counts.get("completion_tokens") or 0, (counts.get("total_tokens") or 0) - prompt
            )
            self.usage = usage_of(prompt, counts.get("prompt_tokens_details"), output)
        for choice in event.get("choices") or []:
            self._reason = choice.get("finish_reason") or self._reason
            delta = choice.get("delta") or {}
            for key in _REASONING:
                if piece := delta.get(key):
                    joins = key in self._reasoning and isinstance(piece, str | list)
                    self._reasoning[key] = self._reasoning[key] + piece if joins else piece
            if thought := _thought(delta):
                self.listener.on_thinking(thought)
            if text := delta.get("content"):
                self._text += text
                self.listener.on_text(text)
            self._refusal += delta.get("refusal") or ""
            for piece in delta.get("tool_calls") or []:
                self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        """Gemini gives its calls no index, and some servers give every call the same one."""
        index, call_id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        call, name = self._by_index.get(index), function.get("name") or ""
        if call is None or (name and (call_id != call["id"] if call_id else index is None)):
            call = {"id": call_id, "type": "function", "function": {"name": "", "arguments": ""}}
            self._by_index[index] = call
            self._calls.append(call)
            self.listener.on_drafting(name)
        written = function.get("arguments") or ""
        call["function"]["name"] = name or call["function"]["name"]
        call["function"]["arguments"] += (
            written if isinstance(written, str) else json.dumps(written)
        )
        if signed := piece.get("extra_content"):
            call["extra_content"] = signed

    def finish(self) -> Reply | None:
        if not self._reason:
            return None
        if self._reason == "stop" and not self._calls:
            self._take_call_from_text()
        parts: list[ReplyPart] = []
        if self._reasoning:
            parts.append(Thinking(_thought(self._reasoning), self._reasoning))
        if self._text:
            parts.append(Text(self._text))
        reason = "refusal" if self._refusal else _STOP_REASONS.get(self._reason, self._reason)
        if "MALFORMED_FUNCTION_CALL" in reason or (reason == "end_turn" and self._lost_a_call()):
            reason = "unreadable_call"
            self.listener.on_discard()
        return Reply([*parts, *self._whole_calls()], reason, explanation=self._refusal)

    def _take_call_from_text(self) -> None:
        """Take a reply that is nothing but one whole call. Small models often write one as text."""
        written = _WRAPPING.sub("", self._text.strip())
        match read_arguments(written):
            case {"name": str(name), "arguments": dict(arguments)} if any(
                tool.name == name for tool in self.request.tools
            ):
                self._text = ""
                self.listener.on_discard()
                self._add_to_call({"function": {"name": name, "arguments": arguments or "{}"}})

    def _whole_calls(self) -> Iterator[ToolCall]:
        earlier = (part for message in self.request.messages for part in message.parts)
        taken = {part.id for part in earlier if isinstance(part, ToolCall)}
        for call in self._calls:
            if not call["id"] or call["id"] in taken:
                call["id"] = secrets.token_hex(5)[:9]  # Mistral's templates take no other length.
            taken.add(call["id"])
            function = call["function"]
            arguments = read_arguments(function["arguments"])
            # Servers parse the calls of a history, so one that is cut or broken goes back mended.
            function["arguments"] = json.dumps(arguments, ensure_ascii=False)
            yield ToolCall(call["id"], function["name"], arguments, call)

    def _lost_a_call(self) -> bool:
        """A call that the server cannot parse comes as text or, from Ollama, not at all."""
        if self._calls or not self.request.tools:
            return False
        if written := _CALL_AS_TEXT.search(self._text.strip()):
            return any(tool.name == written[1] for tool in self.request.tools)
        is_empty = not (self._text.strip() or _thought(self._reasoning))
        return is_empty and self.usage.output_tokens > EMPTY_REPLY_TOKENS


class ChatModel(OpenAIModel):
    draft = _Draft
    _sees_images = True
    _sent_images = False

    def _send(self, request: Request, timeout: httpx2.Timeout) -> Any:
        effort: str = self.settings.effort
        if effort in ("xhigh", "max") and self.settings.provider != "openai-compatible":
            effort = "high"
        tools = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.input_schema,
                },
            }
            for tool in request.tools
        ]
        messages: list[Json] = [{"role": "system", "content": "\n\n".join(request.system)}]
        for message in request.messages:
            messages += self._from_user(message) if message.role == "user" else [_reply(message)]
        optional: Json = {"tools": tools, "reasoning_effort": effort}
        if self.settings.provider == "ollama":
            optional["temperature"] = OLLAMA_TEMPERATURE
        return self._client.chat.completions.create(
            model=self.settings.model,
            messages=messages,
            max_tokens=request.max_tokens,  # Ollama does not know its newer name.
            stream=True,
            stream_options={"include_usage": True},
            timeout=timeout,
            **{key: value for key, value in optional.items() if value},
        )

    def _adapt(self, rejection: Rejection, listener: Listener) -> bool:
        if not (self._sent_images and _NO_IMAGES.search(rejection.get("message"))):
            return False
        self._sees_images = self._sent_images = False
        text = "The model's server does not take the images, so the model cannot see figures."
        listener.on_notice(Notice(kind="warning", text=text))
        return True

    def _from_user(self, message: Message) -> Iterator[Json]:
        """A tool's message holds only text, so its images follow in the user's."""
        rest: list[Text | Image] = []
        for part in message.parts:
            if isinstance(part, Text):
                rest.append(part)
            elif isinstance(part, ToolResult):
                result, *more = part.content
                assert isinstance(result, Text)
                yield {"role": "tool", "tool_call_id": part.call_id, "content": result.text}
                if more and self._sees_images:
                    rest += [note(f"The images in the result of call {part.call_id}:"), *more]
                elif more:
                    rest.append(note(f"You cannot see the images of call {part.call_id}."))
        texts = [part.text for part in rest if isinstance(part, Text)]
        if len(texts) < len(rest):
            self._sent_images = True
            yield {"role": "user", "content": [*map(_content, rest)]}
        elif texts:
            yield {"role": "user", "content": "\n\n".join(texts)}


def _thought(fields: Json) -> str:
    return str(fields.get("reasoning_content") or fields.get("reasoning") or "")


def _reply(message: Message) -> Json:
    sent: Json = {"role": "assistant", "content": ""}
    for part in message.parts:
        match part:
            case Thinking():
                sent |= part.raw
            case Text():
                sent["content"] += part.text
            case ToolCall():
                sent.setdefault("tool_calls", []).append(part.raw)
    return sent


def _content(part: Text | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "text", "text": part.text}
