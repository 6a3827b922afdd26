"""The scripted model's server, on loopback."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from jupyter_agent.testing._chat import Chat
from jupyter_agent.testing._messages import Messages
from jupyter_agent.testing._prefix import Cache, Prefixes
from jupyter_agent.testing._responses import Responses
from jupyter_agent.testing._script import Call, Entry, Fault, Json, Reply, Request
from jupyter_agent.testing._wire import Wire

MAX_REQUEST_BYTES = 32 * 1024 * 1024
_WIRES: dict[str, type[Wire]] = {
    "/v1/messages": Messages,
    "/v1/responses": Responses,
    "/openai/v1/responses": Responses,
    "/v1/chat/completions": Chat,
}
_KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "azure": "AZURE_OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "openai-compatible": "OPENAI_COMPATIBLE_API_KEY",
}


class ScriptedModel:
    """Answers each request with the next entry of a script, from the moment that it is made.

    An entry is text, a `Call`, a `Reply`, a `Fault`, or a function that makes one of those from
    the `Request`. Once the script is used up, `default` answers; without one, the answer is 400.
    `delay` is the pause, in seconds, between the events of a stream. It serves every wire
    format; `provider` says which one `environ` chooses, and whose habits it has.
    """

    def __init__(
        self,
        *script: Entry,
        default: Entry | None = None,
        context_window: int = 1_000_000,
        delay: float = 0,
        provider: str = "anthropic",
    ) -> None:
        if provider not in _KEYS:
            raise ValueError(f"`provider` must be one of {', '.join(_KEYS)}.")
        self.provider = provider
        self.requests: list[Request] = []
        self.default = default
        self.context_window = context_window
        self.delay = delay
        self._script = deque(script)
        self._cache = Cache()
        self._errors: list[Exception] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    @property
    def environ(self) -> dict[str, str]:
        """The variables that point a process, and the kernels that it starts, at this server."""
        is_anthropic = self.provider == "anthropic"
        return {
            _KEYS[self.provider]: "scripted-model-key",
            **({"ANTHROPIC_BASE_URL": self.url} if is_anthropic else {}),
            # These beat the user's settings, which would send a test to a real model.
            "JUPYTER_AGENT_PROVIDER": self.provider,
            "JUPYTER_AGENT_BASE_URL": self.url if is_anthropic else f"{self.url}/v1",
        }

    @property
    def rejections(self) -> list[str]:
        """Why requests were answered with 400, other than by a scripted fault."""
        return [request.rejection for request in self.requests if request.rejection]

    @property
    def remaining(self) -> int:
        """How many entries of the script have not been used."""
        return len(self._script)

    def add(self, *script: Entry) -> None:
        self._script.extend(script)

    def close(self) -> None:
        """Stop, and raise what a function of the script raised, so that its asserts count."""
        if not self._closed.is_set():
            self._closed.set()
            self._server.shutdown()
            self._server.server_close()
        if self._errors:
            raise self._errors.pop(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _answer(self, request: Request, wire: Wire) -> Reply | Fault:
        with self._lock:
            self.requests.append(request)
            try:
                request._translated = wire.read(request.body)
                request.rejection = next(wire.problems(request), None)
            except (AttributeError, LookupError, TypeError, ValueError, OSError) as error:
                request.rejection = f"malformed request: {error!r}"
            if request.rejection:
                return Fault.status(400, request.rejection)
            entry = self._script.popleft() if self._script else self.default
        try:
            scripted = entry(request) if callable(entry) else entry
        except Exception as error:
            self._errors.append(error)
            request.rejection = f"the scripted reply raised {error!r}"
            return Fault.status(400, request.rejection)
        if scripted is None:
            request.rejection = "the script has no reply left"
            return Fault.status(400, request.rejection)
        return Reply(scripted) if isinstance(scripted, str | Call) else scripted

    def _whole(self, reply: Reply, request: Request, wire: Wire) -> Json:
        prefixes = Prefixes(request._as_messages)
        with self._lock:
            request.usage = wire.usage(prefixes, self._cache)
        return wire.whole(reply, request, prefixes)


class _Server(ThreadingHTTPServer):
    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self._send(404, Messages("", 0).error(404, f"Only POST {', '.join(_WIRES)} is served"))

    def do_POST(self) -> None:
        model = self.server.model
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not (kind := _WIRES.get(self.path.partition("?")[0])):
            return self.do_GET()
        wire = kind(model.provider, model.context_window)
        if len(data) > MAX_REQUEST_BYTES:
            return self._send(413, wire.error(413, "Request exceeds 32 MB"))
        try:
            body = json.loads(data)
        except ValueError:
            return self._send(400, wire.error(400, "The body is not JSON"))
        request = Request(body, headers={k.lower(): v for k, v in self.headers.items()})
        with suppress(ConnectionError):  # An interrupted client hangs up.
            return self._respond(request, wire)

    def _respond(self, request: Request, wire: Wire) -> None:
        model = self.server.model
        answer = model._answer(request, wire)
        if isinstance(answer, Reply):
            whole = model._whole(answer, request, wire)
            if request.body.get("stream"):
                self._stream([*wire.events(whole), *wire.closing(whole, request)])
            else:
                self._send(200, whole)
        elif answer._kind == "status":
            error = wire.error(answer._status, answer._message)
            self._send(answer._status, error, answer._retry_after)
        else:
            events = list(wire.events(model._whole(Reply(*answer._after), request, wire)))
            self._stream([*events, wire.error_event()] if answer._kind == "error" else events)
            if answer._kind == "stall":
                model._closed.wait()

    def _stream(self, events: Iterable[Json | str]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = (
                f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            )
            data = event if isinstance(event, str) else json.dumps(event)
            self.wfile.write(f"{name}data: {data}\n\n".encode())
            self.server.model._closed.wait(self.server.model.delay)

    def _send(self, status: int, body: Json, retry_after: float | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if retry_after is not None:
            self.send_header("retry-after", f"{retry_after:g}")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep a notebook's output free of access logs."""
