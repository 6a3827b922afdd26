"""Removing credentials from text."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from jupyter_agent.errors import Quoting
from jupyter_agent.project.credentials import (
    REDACTED,
    SHORTEST_SECRET,
    own_secrets,
    spec_secrets,
    without,
)
from jupyter_agent.project.settings import Settings

__all__ = ["REDACTED", "Redactor", "redact", "redacting"]

_CODE = re.compile(r"""[\s"'`()<>;|&]|\$IFS|\$\{""")


class Redactor:
    """Removes the values of secret-looking variables, well-known keys, and passwords in URLs."""

    def __init__(self, settings: Settings, notebook: Mapping[str, Any] | None = None) -> None:
        own, in_specs = own_secrets(settings, notebook), spec_secrets(settings)
        self._secrets = own | in_specs
        # A spec may come from a cloned project, which could declare its own code a secret to hide
        # it from an approval card.
        self._secrets_in_code = own | {each for each in in_specs if not _CODE.search(each)}

    def knowing(self, secrets: Iterable[str]) -> Self:
        """Return a redactor that also removes these values, unless they are short enough to occur
        by chance.
        """
        more = copy.copy(self)
        more._secrets = self._secrets | {each for each in secrets if len(each) >= SHORTEST_SECRET}
        return more

    def text(self, text: str) -> str:
        return without(self._secrets, text)

    def code(self, text: str) -> str:
        """Redact code that a person is to approve."""
        return without(self._secrets_in_code, text)

    def value(self, value: Any) -> Any:
        """Return a redacted copy of JSON-like data, with each `Quoting` as its full text."""
        seen: dict[str, str] = {}  # This is a cache, since a long list repeats its keys.

        def safe(value: Any) -> Any:
            if isinstance(value, str):
                return seen.get(value) or seen.setdefault(value, self.text(value))
            if isinstance(value, Quoting):
                return self.text(value.text)
            if isinstance(value, Mapping):
                if _is_image(value):
                    return dict(value)  # Base64 may look like a key by chance.
                return {safe(key): safe(item) for key, item in value.items()}
            return list(map(safe, value)) if isinstance(value, list | tuple) else value

        return safe(value)


_current_redactor: ContextVar[Callable[[str], str]] = ContextVar("redaction")


@contextmanager
def redacting(remove: Callable[[str], str]) -> Iterator[None]:
    """Set what `redact` does, for as long as a cell, a page or a reply is being made."""
    token = _current_redactor.set(remove)
    try:
        yield
    finally:
        _current_redactor.reset(token)


def redact(text: str) -> str:
    """Redact text that is to be shown.

    Every rendered block does this itself, so only code that cuts text beforehand needs to call it.
    """
    return (_current_redactor.get(None) or Redactor(Settings()).text)(text)


def _is_image(value: Mapping[Any, Any]) -> bool:
    """Whether this is a picture, and not a table's row that has the same two names."""
    starts = ("iVBOR", "/9j/", "R0lGOD", "UklGR")  # PNG, JPEG, GIF and WebP, in base64
    return value.keys() == {"media_type", "data"} and str(value["data"]).startswith(starts)
