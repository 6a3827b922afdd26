"""Every setting, as one typed model."""

import tomllib
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, model_validator

from jupyter_agent.project.templates import Seconds, Section, Spec, Template, VariableName

SETTINGS_FILE = "jupyter-agent.toml"

# Each of these lists its values from the loosest to the tightest.
Mode = Literal["default", "audit", "readonly"]
Role = Literal["admin", "operator", "readonly"]
Share = Literal["sample", "schema"]
Checks = Literal["off", "warn", "fail"]
Override = Literal["allow", "ask", "deny"]

Operation = Literal["read", "write", "execute", "analysis_node", "query", "network", "unisolated"]
Provider = Literal[
    "anthropic",
    "bedrock",
    "vertex",
    "foundry",
    "openai",
    "azure",
    "gemini",
    "ollama",
    "openai-compatible",
]
Grant = Literal[Operation, "recorded"]
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$")]


def _known_role(value: object) -> object:
    return value if value in ("admin", "operator") else "readonly"


def _listed(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [word for part in value.strip("[]").split(",") if (word := part.strip(" '\""))]


def _price_table(value: object) -> object:
    """Parse the prices, which an environment variable or a magic gives as TOML text."""
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"table = {value}")["table"] if isinstance(value, str) else value
    if not isinstance(value, dict | Prices | None):
        raise ValueError("write it as in {input = 3.0, output = 15.0}")
    return value


class Prices(Section):
    """In dollars for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cache_read: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    def __str__(self) -> str:
        return ", ".join(f"{name} = {price:g}" for name, price in self if price is not None)


class Connection(Section):
    url: SecretStr  # as SQLAlchemy writes them; it may hold the password
    password_variable: VariableName | None = None
    description: str = ""
    # The user promises that this login cannot write. It is for databases with no read-only mode.
    read_only_login: bool = False


class Settings(Section):
    format_version: int = 1

    provider: Provider = "anthropic"
    model: str = Field(default="claude-sonnet-5-6", min_length=1)
    base_url: str = ""
    prices: Annotated[Prices | None, BeforeValidator(_price_table)] = None
    effort: Literal["", "low", "medium", "high", "xhigh", "max"] = ""
    max_tokens: int | None = Field(default=None, gt=0)
    context_window: int | None = Field(default=None, gt=0)
    compact_at: float = Field(default=0.8, gt=0, le=1)
    max_steps: int = Field(default=50, gt=0)
    max_cost: float = Field(default=5.0, gt=0)
    toolset: Literal["auto", "full", "core"] = "auto"
    replay: Literal["auto", "only", "off"] = "auto"
    checks: Checks = "warn"

    mode: Mode = "default"
    role: Annotated[Role, BeforeValidator(_known_role)] = "admin"
    allow: Annotated[list[Grant], BeforeValidator(_listed)] = Field(default_factory=list)
    tools: dict[str, Override] = Field(default_factory=dict)
    share: Share = "sample"
    approval_timeout: Seconds = 900

    keep_runs: int = Field(default=10, ge=1)
    keep_size: ByteSize = ByteSize(5 * 10**9)

    query_timeout: Seconds = 600
    max_query_rows: int = Field(default=20_000_000, gt=0)
    max_query_size: ByteSize = ByteSize(4 * 10**9)

    data_roots: dict[Name, str] = Field(default_factory=dict)
    connections: dict[Name, Connection] = Field(default_factory=dict)
    specs: dict[str, Spec] = Field(default_factory=dict)
    templates: dict[str, Template] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _roots_are_absolute(self) -> Self:
        for name, path in self.data_roots.items():
            if not path.startswith(("/", "~")):
                raise ValueError(f"the data root `{name}` needs a path that starts with / or ~")
        return self
