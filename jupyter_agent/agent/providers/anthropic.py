"""The model behind Anthropic's Messages API, or any server that speaks it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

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
from jupyter_agent.agent.model import (
    Model,
    ModelError,
    NoKey,
    Reply,
    Request,
    TooLong,
    Transient,
    Unsigned,
)
from jupyter_agent.agent.turn import Listener
from jupyter_agent.agent.usage import Usage
from jupyter_agent.project.settings import Settings

if TYPE_CHECKING:
    import anthropic

# An error event in mid-stream comes with status 200, so only its type tells what it is.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
# The API has no error code for these, and other servers have their own words.
_TOO_LONG = re.compile(
    r"prompt is too long|exceeds?\b.*\bcontext|too (much media|many images)", re.IGNORECASE
)
_ADDRESS = re.compile(r"https?://([^\s/]*@)?(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?(/\S*)?", re.I)
_TOO_LARGE_CODES = ("request_body_too_large_after_decoding", "request_json_values_limit_exceeded")


class AnthropicModel(Model):
    _client: anthropic.Anthropic | None = None

    def is_set_up(self) -> bool:
        names = ("API_KEY", "AUTH_TOKEN", "BASE_URL", "PROFILE", "FEDERATION_RULE_ID")
        return bool(self.settings.base_url) or any(os.getenv(f"ANTHROPIC_{n}") for n in names)

    def connect(self) -> None:
        if self._client:
            return
        import anthropic

        base_url = self.settings.base_url or None
        address = base_url or os.environ.get("ANTHROPIC_BASE_URL")
        if address and not _ADDRESS.fullmatch(address):
            raise ModelError(
                f"{'`base_url`' if base_url else 'ANTHROPIC_BASE_URL'} is not a web address.",
                hint="Write it as in http://127.0.0.1:8080, without /v1.",
            )
        try:
            sdk = anthropic.Anthropic(base_url=base_url, max_retries=0)
        except anthropic.AnthropicError as error:
            raise ModelError(f"Your Anthropic credentials could not be loaded: {error}") from None
        if not (sdk.api_key or sdk.auth_token or sdk.credentials):
            sdk.close()
            if not address:
                raise NoKey(
                    "No API key: set ANTHROPIC_API_KEY before starting Jupyter,",
                    hint="or try the demo, which needs none: jupyter-agent demo DIR",
                )
            # A local server wants no key, but the SDK insists on one.
            sdk = anthropic.Anthropic(api_key="none", base_url=base_url, max_retries=0)
        self._client = sdk

    def close(self) -> None:
        if self._client:
            self._client.close()

    def reply(self, request: Request, listener: Listener, spend: Callable[[Usage], None]) -> Reply:
        import anthropic

        self.connect()
        assert self._client
        body, draft = _body(request, self.settings), _Draft(listener)
        timeout = anthropic.Timeout(request.silence, connect=min(10, request.silence / 5))
        try:
            with self._client.messages.create(stream=True, timeout=timeout, **body) as events:
                for event in events:
                    draft.add(event.to_dict(warnings=False))
            return draft.finish()
        except anthropic.APIStatusError as error:
            raise _explain(error, self.settings.model) from None
        except anthropic.APITimeoutError:
            raise Transient("The model went silent") from None
        except anthropic.APIConnectionError:
            raise Transient(f"The connection to {self._client.base_url.host} failed") from None
        except anthropic.AnthropicError as error:
            raise ModelError(f"The model could not be asked: {error}") from None
        except json.JSONDecodeError:
            raise Transient("The model's reply was garbled") from None
        finally:
            if draft.model is not None:
                spend(draft.usage)


class _Draft:
    """A reply being put together.

    The SDK's own accumulator parses a call's arguments leniently, so a broken call would look
    whole. Here they must be complete JSON before the call can run.
    """

    def __init__(self, listener: Listener) -> None:
        self.model: str | None = None
        self._scripted = False
        self._listener = listener
        self._blocks: dict[int, Json] = {}
        self._stop: Json = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self.model = message.get("model") or ""
                self._scripted = str(message.get("id")).startswith("msg_scripted_")
                self._counts = message.get("usage") or {}
            case {"type": "content_block_start", "index": index, "content_block": block}:
                if block["type"] == "tool_use":
                    self._listener.on_drafting(block["name"])
                elif block["type"] == "text" and any(b.get("text") for b in self._blocks.values()):
                    self._listener.on_text("\n\n")
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                block = self._blocks[index]
                for key in delta.keys() & {"text", "thinking", "partial_json"}:
                    block[key] = (block.get(key) or "") + delta[key]
                if "signature" in delta:  # It comes whole.
                    block["signature"] = delta["signature"]
                if delta.get("text"):
                    self._listener.on_text(delta["text"])
                if delta.get("thinking"):
                    self._listener.on_thinking(delta["thinking"])
            case {"type": "message_delta", "delta": delta}:
                self._stop = delta
                self._counts |= {key: n for key, n in (event.get("usage") or {}).items() if n}

    @property
    def usage(self) -> Usage:
        # Priced by the model that answered: a local server answers to any name.
        return Usage(
            requests=1,
            input_tokens=self._counts.get("input_tokens") or 0,
            output_tokens=self._counts.get("output_tokens") or 0,
            cache_read_tokens=self._counts.get("cache_read_input_tokens") or 0,
            cache_write_tokens=self._counts.get("cache_creation_input_tokens") or 0,
        ).priced(self.model or "")

    def finish(self) -> Reply:
        reason = self._stop.get("stop_reason")
        if not reason:
            raise Transient("The model's reply broke off")
        if reason == "model_context_window_exceeded":
            self._listener.on_discard()
            raise TooLong(
                "The model's window filled up before its reply was whole.",
                hint="Ask for less at once, or choose a model with a larger window.",
            )
        for block in self._blocks.values():
            written = block.pop("partial_json", "")
            if block["type"] == "tool_use":
                # Under any other stop reason the call never runs, and its JSON may be cut.
                whole = written if reason in ("tool_use", "end_turn") else ""
                # A NaN could never be sent back.
                block["input"] = json.loads(whole or "{}", parse_constant=str)
                if not isinstance(block["input"], dict):
                    raise Transient("The model's reply was garbled")
        content = [{k: v for k, v in b.items() if v is not None} for b in self._blocks.values()]
        explanation = (self._stop.get("stop_details") or {}).get("explanation") or ""
        return Reply([*map(_read_part, content)], reason, self.usage, explanation, self._scripted)


def read_message(message: Json) -> Message:
    """A message that was stored in the API's own form."""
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
        # The four breakpoints: tools, system, the end of the previous request and of this one.
        # The third keeps the cache in reach after a reply with more calls than one can look back.
        tools, system = _marked(tools), _marked(system)
        replies = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        for n in {len(messages) - 1, *(n - 1 for n in replies[-1:])}:
            messages[n]["content"] = _marked(messages[n]["content"])
    body: Json = {"model": settings.model, "max_tokens": request.max_tokens, "messages": messages}
    optional = {
        "system": system,
        "tools": tools,
        "thinking": _thinks(settings.model) and {"type": "adaptive", "display": "summarized"},
        "output_config": settings.effort and {"effort": settings.effort},
    }
    return body | {key: value for key, value in optional.items() if value}


def _marked(blocks: list[Json]) -> list[Json]:
    return blocks[:-1] + [{**last, "cache_control": {"type": "ephemeral"}} for last in blocks[-1:]]


def _thinks(model: str) -> bool:
    """Whether it takes adaptive thinking, as Claude does from 4.6 on."""
    version = re.search(r"claude-[a-z]+-(\d+)(?:-(\d\d?)\b)?", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (4, 6)


def _explain(error: anthropic.APIStatusError, model: str) -> ModelError:
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_TYPE.get(str(error.type), 500)
    said = " ".join(str(error.api_message or error.message).split())[:300].rstrip(".")
    code = error.error_code or ""
    # A rate limit may speak of exceeding and of context too, and a summary would not cure it.
    if status == 413 or code in _TOO_LARGE_CODES or (status != 429 and _TOO_LONG.search(said)):
        return TooLong(
            f"The conversation does not fit in the model's window ({said}).",
            hint="Start another with --new, or choose a model with a larger window.",
        )
    if status == 400 and "signature" in said and "thinking" in said:
        return Unsigned(
            f"The model's server does not accept this conversation ({said}).",
            hint="Start another with --new.",
        )
    headers = error.response.headers
    lasts = headers.get("x-should-retry") == "false" or code.endswith("spend_limit_reached")
    if (status in (408, 409, 429) or status >= 500) and not lasts:
        reasons = {429: "The model's rate limit was reached", 529: "The model is overloaded"}
        asked = re.fullmatch(r"\d+(\.\d+)?", headers.get("retry-after", ""))
        reason = reasons.get(status, f"The model's server failed ({status}: {said})")
        return Transient(reason, float(asked[0]) if asked else None)
    hints = {
        400: "" if lasts else "If this goes on, start another conversation with --new.",
        401: "Check ANTHROPIC_API_KEY.",
        404: f"Check the settings `model` ({model}) and `base_url`, which goes without /v1.",
    }
    return ModelError(
        f"The model's server refused the request ({status}: {said}).", hint=hints.get(status, "")
    )
