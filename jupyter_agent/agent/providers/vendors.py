"""What differs between providers that speak the same wire format: addresses, keys and names."""

from __future__ import annotations

import os
from dataclasses import dataclass

from jupyter_agent.agent.model import NoKey
from jupyter_agent.project.home import Home
from jupyter_agent.project.settings import SETTINGS_FILE


@dataclass(frozen=True)
class Vendor:
    keys: tuple[str, ...]
    """The variables that may hold its key. The first is the usual one."""
    address_variable: str
    example_address: str
    example_model: str = ""
    """A model to suggest. It is set only for vendors that do not serve the default model's name."""
    price_list: str = ""
    """Its id in `genai-prices`."""

    @property
    def key_variable(self) -> str:
        """The one of `keys` that is set, or ""."""
        return next((name for name in self.keys if os.environ.get(name, "").strip()), "")

    @property
    def key(self) -> str:
        """The key, without any line break that an environment file left on it."""
        return os.environ.get(self.key_variable, "").strip()


VENDORS = {
    "anthropic": Vendor(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "http://127.0.0.1:8080, without /v1",
        price_list="anthropic",
    ),
    "bedrock": Vendor(
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "ANTHROPIC_BEDROCK_BASE_URL",
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        "global.anthropic.claude-sonnet-5-6",
        "aws",
    ),
    "vertex": Vendor(
        ("GOOGLE_APPLICATION_CREDENTIALS",),
        "ANTHROPIC_VERTEX_BASE_URL",
        "https://aiplatform.googleapis.com/v1",
        price_list="google",
    ),
    "foundry": Vendor(
        ("ANTHROPIC_FOUNDRY_API_KEY",),
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "https://RESOURCE.services.ai.azure.com/anthropic",
        price_list="azure",
    ),
    "openai": Vendor(
        ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1", "gpt-5.6", "openai"
    ),
    "azure": Vendor(
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "AZURE_OPENAI_ENDPOINT",
        "https://RESOURCE.openai.azure.com",
        "YOUR-DEPLOYMENT",
        "azure",
    ),
    "gemini": Vendor(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "gemini-3.8-flash",
        "google",
    ),
    "ollama": Vendor(("OLLAMA_API_KEY",), "OLLAMA_HOST", "http://127.0.0.1:11434", "qwen3:8b"),
    "openai-compatible": Vendor(
        ("OPENAI_COMPATIBLE_API_KEY",), "OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"
    ),
}


def no_key(provider: str) -> NoKey:
    """Return the error for a missing key: what to set, what other keys exist, and how to check."""
    own_file = Home().path / SETTINGS_FILE
    found = {
        name: vendor for name, vendor in VENDORS.items() if vendor.key_variable and name != provider
    }
    other = f"For another vendor or a local model, set `provider` and `model` in {own_file}."
    if found:
        keys = ", ".join(f"{vendor.key_variable} ({name})" for name, vendor in found.items())
        name, vendor = next(iter(found.items()))
        model = f' and model = "{vendor.example_model}"' if vendor.example_model else ""
        other = f'Found {keys}. To use {name}, put provider = "{name}"{model} in {own_file}.'
    return NoKey(
        f"No API key for {provider}: set {VENDORS[provider].keys[0]} before starting Jupyter.\n"
        f"{other}\n"
        "Check it with `jupyter-agent doctor --model`, or try the demo, which needs no key: "
        "jupyter-agent demo DIR"
    )
