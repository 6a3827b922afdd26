"""Telling a credential from other text: by its name, its shape, or where else it is found."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.settings import Settings

REDACTED = "[redacted]"
# A shorter value would turn up by chance, and be cut out of ordinary data.
SHORTEST_SECRET = 8

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:[A-Z0-9]*(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)|SECRETS|CREDENTIALS?|PASS|PWD"
    r"|PW$|PAT|AUTH|AUTHORIZATION|COOKIE)(?:_|\d*$)",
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
# This pattern is narrower, because in a notebook `group_key` or `pat` is rarely a credential.
_SECRET_IN_A_NOTEBOOK = re.compile(
    r"passw|passphrase|secret|token|pwd|(?:^|_)pw$"
    r"|(?:api|access|private|auth|openai|anthropic)_?key",
    re.IGNORECASE,
)

_PASSWORD = re.compile(r"(?:password|passwd|pwd)$", re.IGNORECASE)

# No pattern matches spaces, quotes or substitutions, so redaction cannot hide code from an
# approval.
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


@lru_cache(maxsize=4096)  # Each tool call checks every variable several times.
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


def own_secrets(settings: Settings, notebook: Mapping[str, Any] | None = None) -> set[str]:
    """Return the secrets in the environment, a notebook's variables and the connections."""
    in_notebook = (
        (name, value)
        for name, value in list((notebook or {}).items())
        if type(value) is str and _SECRET_IN_A_NOTEBOOK.search(name) and " " not in value
    )
    in_process = ((name, os.getenv(name, "")) for name in os.environ if looks_secret(name))
    return _secrets([*in_process, *in_notebook, *_passwords(settings)])


def spec_secrets(settings: Settings) -> set[str]:
    return _secrets(each for spec in settings.specs.values() for each in spec.variables.items())


def named_credentials(name: str, value: Any, root: Path) -> Iterator[str]:
    """Yield the strings in an input's value whose name or key marks them as credentials.

    They may be of any length. A reference, or the name of a file in the project, is none.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            yield from named_credentials(str(key), item, root)
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, dict):
                yield from named_credentials(name, item, root)
    elif type(value) is int and _PASSWORD.search(name):  # Typed digits are read as a number.
        yield str(value)
    elif (
        isinstance(value, str)
        and _SECRET_IN_A_NOTEBOOK.search(name)
        and looks_secret(name)
        and not _ORDINARY.fullmatch(f"{name}={value}")
        and not parse_reference(value)
        and not os.path.exists(root / value)  # noqa: PTH110 (never raises)
    ):
        yield value


def holds_credential(secrets: Set[str], value: Any) -> bool:
    """Whether `without` would change any text in JSON-like data."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(holds_credential(secrets, item) for item in items)
    return isinstance(value, str) and without(secrets, value) != value


def _passwords(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the passwords of the named connections, whatever their variables are called."""
    for each in settings.connections.values():
        yield "password", os.getenv(each.password_variable or "", "")
        if in_url := re.search(r"://[^:/]*:(.+)@", each.url.get_secret_value()):
            yield "password", unquote(in_url[1])


def _secrets(variables: Iterable[tuple[str, str]]) -> set[str]:
    return {value.strip() for name, value in variables if is_secret(name, value)}


def without(secrets: Set[str], text: str) -> str:
    """The text with these values, well-known keys and passwords in URLs taken out."""
    # The longest secret goes first, since one may contain another.
    for secret in sorted((each for each in secrets if each in text), key=len, reverse=True):
        # A password such as `postgres` is not cut out of `postgresql` or `postgres_version`.
        ending = "(?![a-z_])" if re.fullmatch(r"[a-z]{,10}", secret) else ""
        text = re.sub(re.escape(secret) + ending, REDACTED, text)
    text = _KEY_SHAPES.sub(REDACTED, text)
    if ":" not in text and "=" not in text:  # Every label has one, and the search is slow.
        return text
    return _AFTER_A_LABEL.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)
