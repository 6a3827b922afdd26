"""Removing credentials from text."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from jupyter_agent.errors import Quoting
from jupyter_agent.project.settings import Settings

REDACTED = "[redacted]"
# A shorter value would turn up by chance, and be cut out of ordinary data.
SHORTEST_SECRET = 8

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:[A-Z0-9]*(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)|SECRETS|CREDENTIALS?|PASS|PWD"
    r"|PAT|AUTH|AUTHORIZATION|COOKIE)(?:_|\d*$)",
    re.IGNORECASE,
)
_NOT_THE_SECRET = re.compile(
    r"^PWD$|_(?:FILE|PATH|DIR|SOCK|URL|TYPE|METHOD|NAME|COL|COLUMN|FIELD|PATTERN|ENDPOINT)$",
    re.IGNORECASE,
)
# These hold a column's name, or a word of a text, as often as a credential: the value decides.
_ORDINARY = re.compile(
    r"(?i:(?:.*_)?(?:sort|primary|foreign|partition|group|join)_key)=[a-z_]+"
    r"|(?:[a-z]+_)?token=<[|/\w]+>|token=[A-Z]?[a-z]{,14}"
)
# Narrower, because an analyst's `group_key` or `pat` names a column or holds a pattern.
_SECRET_IN_A_NOTEBOOK = re.compile(
    r"passw|passphrase|secret|token|pwd|(?:api|access|private|auth|openai|anthropic)_?key",
    re.IGNORECASE,
)

_CODE = re.compile(r"""[\s"'`()<>;|&]|\$IFS|\$\{""")

# No shape takes in spaces, quotes or substitutions, so that none hides code from an approval.
_KEY_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{12,}|sk-[A-Za-z0-9]{32,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA[A-Z0-9]{16}|ASIA(?=[A-Z]{0,15}\d)[A-Z2-7]{16})(?![A-Z0-9])"
    r"|AIza[\w-]{35}|ya29\.[\w-]{30,}"
    r"|xox[abeprs]-[\w-]{10,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{30,}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
    r")"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?:\s|\\n)*[A-Za-z0-9+/=]{16,})+"
    r"(?:(?:\s|\\n)*[A-Za-z0-9+/=]*(?:\s|\\n)*-----END [A-Z ]*PRIVATE KEY-----)?",
    re.ASCII,
)
_AFTER_A_LABEL = re.compile(
    r"""(://[^\s/:@"']{0,200}:)(?:(?!\$(?:[({]|IFS))[^\s/"'`<>{}]){1,500}(?=@)"""
    r"|(\bAuthorization['\"]?: ?['\"]?(?:Bearer|Basic|token) )[\w.~+/=-]{12,}"
    r"|([?&](?:password|access_token|api_key|apikey|token|X-Amz-Signature)=)[\w.~%+/=-]{8,}"
    r"|(aws_secret_access_key['\"]? ?[=:] ?['\"]?)[A-Za-z0-9+/]{40}",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)  # asked of every variable, several times in each call
def looks_secret(name: str) -> bool:
    """Whether a variable's name says that its value is a credential."""
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET.search(name)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable's value is to be removed wherever it turns up."""
    return (
        len(value.strip()) >= SHORTEST_SECRET
        and looks_secret(name)
        and not _ORDINARY.fullmatch(f"{name}={value}")
        and not (value.startswith("/") and os.path.exists(value))  # noqa: PTH110 (never raises)
    )


class Redactor:
    """Removes the values of secret-looking variables, well-known keys, and passwords in URLs."""

    def __init__(self, settings: Settings, notebook: Mapping[str, Any] | None = None) -> None:
        in_notebook = (
            (name, value)
            for name, value in list((notebook or {}).items())
            if type(value) is str and _SECRET_IN_A_NOTEBOOK.search(name) and " " not in value
        )
        in_process = ((name, os.getenv(name, "")) for name in os.environ if looks_secret(name))
        own = _secrets([*in_process, *in_notebook, *_passwords(settings)])
        in_specs = _secrets(
            each for spec in settings.specs.values() for each in spec.variables.items()
        )
        self._secrets = own | in_specs
        # A spec may come with a clone, which could call its code a secret to have it hidden.
        self._secrets_in_code = own | {each for each in in_specs if not _CODE.search(each)}

    def text(self, text: str) -> str:
        return _without(self._secrets, text)

    def code(self, text: str) -> str:
        """Code that a person is to approve."""
        return _without(self._secrets_in_code, text)

    def value(self, value: Any) -> Any:
        """A copy of JSON-like data, with every string redacted and each `Quoting` in full."""
        if isinstance(value, Quoting):
            return self.text(value.text)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            if _is_image(value):
                return dict(value)  # base64 may hold a key's shape by chance
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value


_shown_through: ContextVar[Callable[[str], str]] = ContextVar("redaction")


@contextmanager
def redacting(remove: Callable[[str], str]) -> Iterator[None]:
    """Set what `redact` does, for as long as a cell, a page or a reply is being made."""
    token = _shown_through.set(remove)
    try:
        yield
    finally:
        _shown_through.reset(token)


def redact(text: str) -> str:
    """Text that is to be shown. Every block does this, so only code that cuts text first must."""
    return (_shown_through.get(None) or Redactor(Settings()).text)(text)


def _passwords(settings: Settings) -> Iterator[tuple[str, str]]:
    """Those of the named connections, whatever their variables are called."""
    for each in settings.connections.values():
        yield "password", os.getenv(each.password_variable or "", "")
        if in_url := re.search(r"://[^:/]*:(.+)@", each.url.get_secret_value()):
            yield "password", unquote(in_url[1])


def _secrets(variables: Iterable[tuple[str, str]]) -> set[str]:
    return {value.strip() for name, value in variables if is_secret(name, value)}


def _without(secrets: set[str], text: str) -> str:
    # The longest first, since one may hold another.
    for secret in sorted((each for each in secrets if each in text), key=len, reverse=True):
        # A password such as `postgres` is not cut out of `postgresql` or `postgres_version`.
        ending = "(?![a-z_])" if re.fullmatch(r"[a-z]{,10}", secret) else ""
        text = re.sub(re.escape(secret) + ending, REDACTED, text)
    text = _KEY_SHAPES.sub(REDACTED, text)
    return _AFTER_A_LABEL.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)


def _is_image(value: Mapping[Any, Any]) -> bool:
    """Whether this is a picture, and not a table's row that has the same two names."""
    starts = ("iVBOR", "/9j/", "R0lGOD", "UklGR")  # PNG, JPEG, GIF and WebP, in base64
    return value.keys() == {"media_type", "data"} and str(value["data"]).startswith(starts)
