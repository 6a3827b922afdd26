"""Removing credentials from text."""

import os
import re
from collections.abc import Mapping
from typing import Any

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
_NOT_THE_SECRET = re.compile(r"^PWD$|_(?:FILE|PATH|DIR|SOCK|URL|TYPE|METHOD|NAME)$", re.IGNORECASE)
# Narrower, because an analyst's `group_key` or `pat` names a column or holds a pattern.
_SECRET_IN_A_NOTEBOOK = re.compile(
    r"passw|passphrase|secret|token|pwd|(?:api|access|private|auth|openai|anthropic)_?key",
    re.IGNORECASE,
)

# No shape takes in spaces, quotes or substitutions, so that none hides code from an approval.
_KEY_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{12,}|sk-[A-Za-z0-9]{32,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"
    r"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|(?:AKIA|ASIA)(?=[A-Z0-9]{0,15}\d)[A-Z0-9]{16}(?![A-Z0-9])|AKIA[A-Z]{16}(?![A-Z0-9])"
    r"|AIza[\w-]{35}|ya29\.[\w-]{30,}"
    r"|xox[abeprs]-[\w-]{10,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{30,}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
    r")"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?:\s|\\n)*[A-Za-z0-9+/=]{16,})+"
    r"(?:(?:\s|\\n)*[A-Za-z0-9+/=]*(?:\s|\\n)*-----END [A-Z ]*PRIVATE KEY-----)?",
    re.ASCII,
)
_AFTER_A_LABEL = re.compile(
    r"""(://[^\s/:@"']{0,200}:)(?:(?!\$[({])[^\s/"'`<>{}]){1,500}(?=@)"""
    r"|(\bAuthorization['\"]?: ?['\"]?(?:Bearer|Basic|token) )[\w.~+/=-]{12,}"
    r"|([?&](?:password|access_token|api_key|apikey|token|X-Amz-Signature)=)[\w.~%+/=-]{8,}"
    r"|(aws_secret_access_key['\"]? ?[=:] ?['\"]?)[A-Za-z0-9+/]{40}",
    re.IGNORECASE,
)


def looks_secret(name: str) -> bool:
    """Whether a variable's name says that its value is a credential."""
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET.search(name)


class Redactor:
    """Removes the values of secret-looking variables, well-known keys, and passwords in URLs."""

    def __init__(self, settings: Settings, notebook: Mapping[str, Any] | None = None) -> None:
        variables = [*os.environ.items()]
        variables += (
            (name, value)
            for name, value in list((notebook or {}).items())
            if type(value) is str and _SECRET_IN_A_NOTEBOOK.search(name) and " " not in value
        )
        for spec in settings.specs.values():
            variables += spec.variables.items()
        secrets = {
            value.strip()
            for name, value in variables
            if len(value.strip()) >= SHORTEST_SECRET
            and looks_secret(name)
            and not (value.startswith("/") and os.path.exists(value))  # noqa: PTH110
        }
        # The longest first, since one may hold another.
        self._secrets = sorted(secrets, key=len, reverse=True)

    def text(self, text: str) -> str:
        if isinstance(text, Quoting):
            return Quoting(self.text(str(text)), self.text(text.discreet))
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        text = _KEY_SHAPES.sub(REDACTED, text)
        return _AFTER_A_LABEL.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)

    def value(self, value: Any) -> Any:
        """A copy of JSON-like data, with every string redacted."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            if "data" in value and str(value.get("media_type")).startswith("image/"):
                return dict(value)  # base64 may hold a key's shape by chance
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value
