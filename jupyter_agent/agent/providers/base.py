"""What every wire format shares: the address, the HTTP client, and one streamed attempt."""

from __future__ import annotations

import ipaddress
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from jupyter_agent.agent.messages import Json
from jupyter_agent.agent.model import ModelError, Reply, Request, TooLong, Transient
from jupyter_agent.agent.providers.failures import Rejection, connection_failure
from jupyter_agent.agent.providers.prices import priced
from jupyter_agent.agent.providers.vendors import VENDORS
from jupyter_agent.agent.turn import Listener
from jupyter_agent.agent.usage import Usage
from jupyter_agent.project.settings import Settings
from jupyter_agent.tools.calls import UNREADABLE

if TYPE_CHECKING:
    import httpx2

SILENCE = 300  # Seconds without a word after which a hosted model is asked again.
_ADDRESS = re.compile(r"https?://([^\s/]*@)?(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?(/\S*)?", re.I)


class Draft(ABC):
    """A reply being put together from the events of a stream.

    The SDKs' own accumulators parse a call's arguments leniently, so a broken call would look
    whole. Here they must be complete JSON before the call can run.
    """

    def __init__(self, request: Request, listener: Listener) -> None:
        self.request, self.listener = request, listener
        self.id = ""
        self.model: str | None = None
        """The model's name as the server reports it, or None before the reply has begun."""
        self.usage = Usage()

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def finish(self) -> Reply | None:
        """Return the reply, or None if the stream ended before its stop reason."""


class Model(ABC):
    """A client for one turn's model.

    Each turn makes its own, so that a newly set key is used and no socket stays open.

    The SDK is imported only on connecting, which a replay never does.
    """

    sdk: ClassVar[str]
    draft: ClassVar[type[Draft]]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.vendor = VENDORS[settings.provider]
        self._client: Any = None

    @abstractmethod
    def _make_client(self, http_client: httpx2.Client) -> Any: ...

    @abstractmethod
    def _send(self, request: Request, timeout: httpx2.Timeout) -> Any:
        """Send a request, and return the SDK's stream of events."""

    def _adapt(self, rejection: Rejection, listener: Listener) -> bool:
        """Stop sending an optional parameter that the server rejected.

        Return whether there was one, and so whether to try again.
        """
        return False

    @property
    def address(self) -> str:
        """The server address that the user set, or ""."""
        return self.settings.base_url or os.environ.get(self.vendor.address_variable, "").strip()

    @property
    def is_local(self) -> bool:
        """Whether the server is on this machine or its own network, and so may be slow."""
        host = _host(self.address)
        if ip := _ip(host):
            return ip.is_private
        return bool(host) and ("." not in host or host.endswith((".local", ".internal")))

    def is_set_up(self) -> bool:
        """Whether the user has named a vendor, a key or a server. It does not connect."""
        chosen = self.settings.provider != "anthropic"
        return chosen or bool(self.address or self.vendor.key_variable)

    def connect(self) -> None:
        """Make the client if there is none yet, or raise what is wrong with the set-up."""
        if self._client:
            return
        self._check_settings()
        http_client = _http_client(_host(self.address))
        try:
            self._client = self._make_client(http_client)
        except BaseException:
            http_client.close()
            raise

    def close(self) -> None:
        if self._client:
            self._client.close()

    def reply(self, request: Request, listener: Listener, spend: Callable[[Usage], None]) -> Reply:
        """Make one attempt. `spend` gets the usage even if the reply fails or is interrupted."""
        self.connect()
        draft = self.draft(request, listener)
        try:
            self._read(request, draft)
        except Rejection as rejection:
            if draft.model is None and self._adapt(rejection, listener):
                return self.reply(request, listener, spend)
            raise rejection.explained(self.settings) from None
        finally:
            if draft.model is not None:
                usage = draft.usage + Usage(requests=1)
                draft.usage = priced(usage, self.settings, draft.model or self.settings.model)
                spend(draft.usage)
        reply = draft.finish()
        if reply is None:
            raise Transient("The model's reply broke off")
        if reply.stop_reason == "model_context_window_exceeded":
            listener.on_discard()
            raise TooLong(
                "The model's window filled up before its reply was whole.",
                hint="Ask for less at once, or choose a model with a larger window.",
            )
        # The Responses API and many gateways end calls this way.
        if reply.calls and reply.stop_reason == "end_turn":
            reply.stop_reason = "tool_use"
        reply.usage, reply.scripted = draft.usage, "_scripted_" in draft.id
        return reply

    def _read(self, request: Request, draft: Draft) -> None:
        import httpx2

        sdk = import_module(self.sdk)  # The two SDKs name their errors alike.
        silence = request.silence or (None if self.is_local else SILENCE)
        timeout = httpx2.Timeout(silence, connect=min(10, (silence or SILENCE) / 5))
        try:
            with self._send(request, timeout) as events:
                for event in events:
                    draft.add(event.to_dict(warnings=False))
        except sdk.APIStatusError as error:
            raise Rejection(error.status_code, error.body, error.response.headers) from None
        except sdk.APITimeoutError:
            raise Transient("The model went silent") from None
        except sdk.APIConnectionError as error:
            raise connection_failure(error, error.request.url.host) from None
        except sdk.APIError as error:
            raise Rejection(200, error.body) from None
        except json.JSONDecodeError:
            raise Transient("The model's reply was garbled") from None

    def _check_settings(self) -> None:
        settings, vendor = self.settings, self.vendor
        if self.address and not _host(self.address):
            source = "`base_url`" if settings.base_url else vendor.address_variable
            raise ModelError(
                f"{source} is not a web address.", hint=f"Write it as in {vendor.example_address}."
            )
        if settings.provider != "vertex" and not (
            vendor.key.isascii() and vendor.key.isprintable()
        ):
            raise ModelError(
                f"{vendor.key_variable} holds a character that no key has, such as a curly quote.",
                hint="Copy the key again.",
            )
        # A gateway at `base_url` may well serve the default model.
        if vendor.example_model and not (settings.base_url or "model" in settings.model_fields_set):
            raise ModelError(
                f"`provider` is {settings.provider}, but `model` is not set.",
                hint=f'Set it too, as in model = "{vendor.example_model}".',
            )


def read_arguments(written: str) -> Json:
    """Parse a call's arguments.

    Text that is not a JSON object is kept under `UNREADABLE`, so that the call fails with a clear
    error.
    """
    try:
        arguments = json.loads(written or "{}", parse_constant=str)  # A NaN could not be sent back.
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {UNREADABLE: written}


def _http_client(host: str) -> httpx2.Client:
    """Make the HTTP client. Anthropic's default one fails on an IPv6 address in NO_PROXY."""
    import httpx2

    try:
        # A client with its own transport ignores proxies, which could not reach this machine
        # anyway.
        ip = _ip(host)
        direct = httpx2.HTTPTransport() if ip and (ip.is_loopback or ip.is_unspecified) else None
        return httpx2.Client(transport=direct, follow_redirects=True)
    except (ValueError, httpx2.InvalidURL):
        raise ModelError(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used.",
            hint="Write it as in http://proxy:3128 or socks5://proxy:1080.",
        ) from None
    except OSError as error:
        raise ModelError(
            f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read ({error})."
        ) from None


def _host(address: str) -> str:
    """Return the host of a web address, or "" if it is not one."""
    with suppress(ValueError):
        if _ADDRESS.fullmatch(address):
            return urlsplit(address).hostname or ""
    return ""


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return None
