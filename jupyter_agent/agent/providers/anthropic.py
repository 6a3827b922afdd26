"""The Messages API: Anthropic's own, its three clouds', and that of any server that speaks it."""

from __future__ import annotations

import os
import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from jupyter_agent.agent.messages import (
    Image,
    Json,
    Message,
    Part,
    ReplyPart,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from jupyter_agent.agent.model import ModelError, Reply, Request
from jupyter_agent.agent.providers.base import Draft, Model, read_arguments
from jupyter_agent.agent.providers.vendors import no_key
from jupyter_agent.agent.turn import Listener
from jupyter_agent.agent.usage import Usage
from jupyter_agent.project.settings import Settings

if TYPE_CHECKING:
    import httpx2

OWN_ADDRESS = "https://api.anthropic.com"
# Each cloud has a client class, a module that its sign-in needs, and variables that say where it
# is.
_CLOUDS = {
    "bedrock": ("AnthropicBedrock", "boto3", "AWS_REGION"),
    "vertex": ("AnthropicVertex", "google.auth", "CLOUD_ML_REGION and ANTHROPIC_VERTEX_PROJECT_ID"),
    "foundry": ("AnthropicFoundry", "anthropic", "ANTHROPIC_FOUNDRY_RESOURCE"),
}


class _Draft(Draft):
    def __init__(self, request: Request, listener: Listener) -> None:
        super().__init__(request, listener)
        self._blocks: dict[int, Json] = {}
        self._stop: Json = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self.id, self.model = message.get("id") or "", message.get("model") or ""
                self._count(message.get("usage"))
            case {"type": "content_block_start", "index": index, "content_block": block}:
                if block["type"] == "tool_use":
                    self.listener.on_drafting(block["name"])
                elif block["type"] == "text" and any(b.get("text") for b in self._blocks.values()):
                    self.listener.on_text("\n\n")
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                block = self._blocks[index]
                for key in delta.keys() & {"text", "thinking", "partial_json"}:
                    block[key] = (block.get(key) or "") + delta[key]
                if "signature" in delta:  # A signature arrives whole, not in pieces.
                    block["signature"] = delta["signature"]
                if delta.get("text"):
                    self.listener.on_text(delta["text"])
                if delta.get("thinking"):
                    self.listener.on_thinking(delta["thinking"])
            case {"type": "message_delta", "delta": delta}:
                self._stop = delta
                self._count(event.get("usage"))

    def _count(self, counts: Json | None) -> None:
        self._counts |= {key: count for key, count in (counts or {}).items() if count}
        self.usage = Usage(
            input_tokens=self._counts.get("input_tokens", 0),
            output_tokens=self._counts.get("output_tokens", 0),
            cache_read_tokens=self._counts.get("cache_read_input_tokens", 0),
            cache_write_tokens=self._counts.get("cache_creation_input_tokens", 0),
        )

    def finish(self) -> Reply | None:
        if not (reason := self._stop.get("stop_reason")):
            return None
        for block in self._blocks.values():
            if written := block.pop("partial_json", ""):
                block["input"] = read_arguments(written)
        content = [{k: v for k, v in b.items() if v is not None} for b in self._blocks.values()]
        explanation = (self._stop.get("stop_details") or {}).get("explanation") or ""
        return Reply([*map(_read_part, content)], reason, explanation=explanation)


class AnthropicModel(Model):
    sdk = "anthropic"
    draft = _Draft

    def is_set_up(self) -> bool:
        signs_in = os.getenv("ANTHROPIC_PROFILE") or os.getenv("ANTHROPIC_FEDERATION_RULE_ID")
        return bool(signs_in) or super().is_set_up()

    def _make_client(self, http_client: httpx2.Client) -> Any:
        import anthropic

        options: Json = {"base_url": self.address or None, "http_client": http_client}
        if not self.address and self.vendor.address_variable in os.environ:
            del os.environ[self.vendor.address_variable]  # The SDK takes "" for an address.
        if self.vendor.key_variable.endswith("_API_KEY"):
            options["api_key"] = self.vendor.key
        if self.settings.provider in _CLOUDS:
            return self._cloud_client(options)
        if not self.vendor.key_variable and self.address.rstrip("/") not in ("", OWN_ADDRESS):
            # Without a key, the SDK would find the user's login and send its tokens to that other
            # server.
            options["api_key"] = "none"
        try:
            client = anthropic.Anthropic(max_retries=0, **options)
        except anthropic.AnthropicError as error:
            raise ModelError(f"Your Anthropic credentials could not be loaded: {error}") from None
        if not (client.api_key or client.auth_token or client.credentials):
            raise no_key("anthropic")
        return client

    def _cloud_client(self, options: Json) -> Any:
        import anthropic

        provider = self.settings.provider
        client, module, variables = _CLOUDS[provider]
        if not (find_spec(module.partition(".")[0]) and find_spec(module)):
            raise ModelError(
                f"The provider {provider} needs more packages.",
                hint=f'Run `pip install "jupyter-agent[{provider}]"`.',
            )
        if provider == "foundry" and not self.vendor.key_variable:
            raise no_key(provider)
        try:
            return getattr(anthropic, client)(max_retries=0, **options)
        except Exception as error:  # Each cloud's library has errors of its own.
            hint = f"Set {variables} before starting Jupyter."
            raise ModelError(f"{provider} is not set up: {error}", hint=hint) from None

    def _send(self, request: Request, timeout: httpx2.Timeout) -> Any:
        import anthropic

        body = _body(request, self.settings)
        try:
            return self._client.messages.create(stream=True, timeout=timeout, **body)
        except anthropic.APIError:
            raise
        except Exception as error:  # Signing in happens here, in each cloud's own library.
            raise ModelError(f"{self.settings.provider} could not be asked: {error}") from None


def read_message(message: Json) -> Message:
    """Read a message that was stored in the API's own form."""
    return Message(message["role"], [*map(_read_stored, message["content"])])


def _read_stored(block: Json) -> Part:
    if block["type"] != "tool_result":
        return _read_part(block)
    content = [
        Image(each["source"]["media_type"], each["source"]["data"])
        if each["type"] == "image"
        else Text(each["text"])
        for each in block["content"]
    ]
    return ToolResult(block["tool_use_id"], content, block.get("is_error", False))


def _read_part(block: Json) -> ReplyPart:
    match block["type"]:
        case "text":
            return Text(block["text"], block)
        case "tool_use":
            return ToolCall(block["id"], block["name"], block["input"], block)
        case _:
            return Thinking(block.get("thinking", ""), block)


def _block(part: Part | Image) -> Json:
    match part:
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}
        case ToolResult():
            content = [*map(_block, part.content)]
            block = {"type": "tool_result", "tool_use_id": part.call_id, "content": content}
            # The API takes only text in a result that is marked as an error.
            return block | {"is_error": True} if part.is_error and len(content) == 1 else block
        case Text() if not part.raw:
            return {"type": "text", "text": part.text}
        case _:
            return part.raw


def _body(request: Request, settings: Settings) -> Json:
    system: list[Json] = [{"type": "text", "text": layer} for layer in request.system]
    tools = [vars(tool) for tool in request.tools]
    messages: list[Json] = [
        {"role": message.role, "content": [*map(_block, message.parts)]}
        for message in request.messages
    ]
    if request.cache:
        # The four cache breakpoints are the tools, the system prompt, and the ends of the previous
        # request and of this one. The API looks back only a few blocks from a breakpoint, so the
        # third is needed after a reply with many calls.
        tools, system = _with_breakpoint(tools), _with_breakpoint(system)
        replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        for n in {len(messages) - 1, *(n - 1 for n in replies[-1:])}:
            messages[n]["content"] = _with_breakpoint(messages[n]["content"])
    body: Json = {"model": settings.model, "max_tokens": request.max_tokens, "messages": messages}
    optional = {
        "system": system,
        "tools": tools,
        "thinking": _has_adaptive_thinking(settings.model)
        and {"type": "adaptive", "display": "summarized"},
        "output_config": settings.effort and {"effort": settings.effort},
    }
    return body | {key: value for key, value in optional.items() if value}


def _with_breakpoint(blocks: list[Json]) -> list[Json]:
    return blocks[:-1] + [{**last, "cache_control": {"type": "ephemeral"}} for last in blocks[-1:]]


def _has_adaptive_thinking(model: str) -> bool:
    """Return whether a model supports adaptive thinking, as Claude does from 4.6 on."""
    version = re.search(r"claude-[a-z]+-(\d+)(?:-(\d\d?)\b)?", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (4, 6)
