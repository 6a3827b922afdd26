"""The scripted Messages API, served on loopback."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from jupyter_agent.testing import _wire
from jupyter_agent.testing._prefix import Cache, Prefixes
from jupyter_agent.testing._rules import rejection
from jupyter_agent.testing._script import Call, Entry, Fault, Json, Reply, Request

MAX_REQUEST_BYTES = 32 * 1024 * 1024


class ScriptedModel:
    """Answers each request with the next entry of a script, from the moment that it is made.

    An entry is text, a `Call`, a `Reply`, a `Fault`, or a function that makes one of those from
    the `Request`. Once the script is used up, `default` answers; without one, the answer is 400.
    `delay` is the pause, in seconds, between the events of a stream.
    """

    def __init__(
        self,
        *script: Entry,
        default: Entry | None = None,
        context_window: int = 1_000_000,
        delay: float = 0,
    ) -> None:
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
        return {
            "ANTHROPIC_API_KEY": "scripted-model-key",
            "ANTHROPIC_BASE_URL": self.url,
            # Beats a `base_url` in the user's settings, which would send a test to a real model.
            "JUPYTER_AGENT_BASE_URL": self.url,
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

    def _answer(self, request: Request) -> Reply | Fault:
        with self._lock:
            self.requests.append(request)
            request.rejection = rejection(request.body, self.context_window)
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

    def _message(self, reply: Reply, request: Request) -> Json:
        prefixes = Prefixes(request.body)
        with self._lock:
            request.usage = self._cache.use(prefixes)
        return _wire.message(reply, request, prefixes)


class _Server(ThreadingHTTPServer):
    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self._send_error(404, "Only POST /v1/messages is served")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.do_GET()
        if len(data) > MAX_REQUEST_BYTES:
            return self._send_error(413, "Request exceeds 32 MB")
        try:
            request = Request(json.loads(data))
        except ValueError:
            return self._send_error(400, "The body is not JSON")
        with suppress(ConnectionError):  # An interrupted client hangs up.
            return self._respond(request)

    def _respond(self, request: Request) -> None:
        model = self.server.model
        answer = model._answer(request)
        if isinstance(answer, Reply):
            message = model._message(answer, request)
            if request.body.get("stream"):
                self._stream([*_wire.content_events(message), *_wire.closing_events(message)])
            else:
                self._send(200, message)
        elif answer._kind == "status":
            self._send_error(answer._status, answer._message, answer._retry_after)
        else:
            events = list(_wire.content_events(model._message(Reply(*answer._after), request)))
            if answer._kind == "error":
                events.append(_wire.error(529, "Overloaded"))
            self._stream(events)
            if answer._kind == "stall":
                model._closed.wait()

    def _stream(self, events: Iterable[Json]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
            self.server.model._closed.wait(self.server.model.delay)

    def _send_error(self, status: int, text: str, retry_after: float | None = None) -> None:
        self._send(status, _wire.error(status, text), retry_after)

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
