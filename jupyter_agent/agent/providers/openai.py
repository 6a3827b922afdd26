"""The `openai` SDK's client, and what its two wire formats have in common."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from jupyter_agent.agent.messages import Image, Json
from jupyter_agent.agent.model import ModelError
from jupyter_agent.agent.providers.base import Model
from jupyter_agent.agent.providers.vendors import no_key
from jupyter_agent.agent.usage import Usage

if TYPE_CHECKING:
    import httpx2

_PATHS = {"azure": "/openai/v1", "ollama": "/v1"}


class OpenAIModel(Model):
    sdk = "openai"

    @property
    def address(self) -> str:
        address, provider = super().address, self.settings.provider
        if provider == "ollama" and not self.settings.base_url and "://" not in address:
            # OLLAMA_HOST is written as Ollama reads it: the scheme and the port may be left out.
            host, colon, port = address.rpartition(":")
            host, port = (host, port) if colon and port.isdigit() else (address, "11434")
            return f"http://{host or '127.0.0.1'}:{port}"
        return address

    @property
    def is_local(self) -> bool:
        return self.settings.provider == "ollama" or super().is_local

    def _make_client(self, http_client: httpx2.Client) -> Any:
        import openai

        provider, address = self.settings.provider, self.address.rstrip("/")
        key = self.vendor.key
        # OpenAI's key goes to another server only where its own pair of variables says so.
        if provider == "openai-compatible" and address == _variable("OPENAI_BASE_URL").rstrip("/"):
            key = key or _variable("OPENAI_API_KEY")
        if not address and provider in ("azure", "openai-compatible"):
            raise ModelError(
                f"`provider` is {provider}, but its address is not set.",
                hint=f"Set `base_url` or {self.vendor.address_variable}, "
                f"as in {self.vendor.example_address}.",
            )
        if not key and (provider == "azure" or not address):
            raise no_key(provider)
        if path := _PATHS.get(provider):
            address = address.removesuffix("/v1").removesuffix(path.removesuffix("/v1")) + path
        key = key or "none"  # A local server wants no key, but the SDK insists on one.
        headers: dict[str, Any] = {}
        if provider != "openai":  # Otherwise the SDK would send headers that are meant for OpenAI.
            own = (
                line.partition(":")[0] for line in _variable("OPENAI_CUSTOM_HEADERS").split("\n")
            )
            names = ["OpenAI-Organization", "OpenAI-Project", *filter(None, map(str.strip, own))]
            headers = {name: openai.omit for name in names if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {key}"
        return openai.OpenAI(
            api_key=key,
            base_url=address or self.vendor.example_address,
            default_headers=headers,
            http_client=http_client,
            max_retries=0,
        )


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def usage_of(input_tokens: int, details: Json | None, output_tokens: int) -> Usage:
    """Convert OpenAI's counts, whose input tokens include cache reads and writes."""
    read, written = (
        (details or {}).get(key) or 0 for key in ("cached_tokens", "cache_write_tokens")
    )
    return Usage(
        input_tokens=max(0, input_tokens - read - written),
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output_tokens,
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
