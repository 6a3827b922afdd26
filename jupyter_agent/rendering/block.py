"""A piece of output, and the templates that it is made from. Credentials are removed here."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from markupsafe import Markup

from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering import jinja

_HERE = Path(__file__).parent
# These characters could move a terminal's cursor, or reorder the text around them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Link:
    """Text that opens a file. Without an address it is plain text."""

    text: str
    href: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Block:
    html: str
    text: str
    # A figure's media type and base64 are saved in place of HTML, as every exporter supports them.
    image: tuple[str, str] | None = None
    width: int = 0  # This is the figure's width on screen. 0 means its own width in pixels.

    @classmethod
    def join(cls, blocks: Iterable["Block"]) -> Self:
        parts = list(blocks)
        text = "\n".join(part.text for part in parts if part.text)
        return cls("".join(part.html for part in parts), text)

    def styled(self) -> Self:
        """Return the block with the stylesheet, which one block of each cell must carry."""
        return dataclasses.replace(self, html=f"<style>{stylesheet()}</style>{self.html}")

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        if self.image:
            media_type, data = self.image
            shown = {"alt": self.text} | ({"width": self.width} if self.width else {})
            metadata = {"needs_background": "light", media_type: shown}
            return {media_type: data, "text/plain": self.text}, metadata
        return {"text/html": self.html, "text/plain": self.text}, {}


def render(macro: str, twin: str, /, **values: Any) -> Block:
    """Render a macro of `blocks.html.j2` as a block, with `twin` as its plain text."""
    return Block(plain(str(_macros().frame(fragment(macro, **values)))), plain(redact(twin)))


def fragment(macro: str, /, **values: Any) -> Markup:
    """Render a macro as HTML for use inside a block. All values but `Markup` are redacted."""
    return Markup(getattr(_macros(), macro)(**redacted(values)))


def redacted(value: Any) -> Any:
    """Remove credentials from a template's value. Escaping is left to the template."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return redact(value)
    if isinstance(value, Link):
        return Link(redact(value.text), value.href)
    if isinstance(value, dict):
        return {name: redacted(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item) for item in value]
    return value


def plain(text: str) -> str:
    """Spell out the control characters in text. For code, `wording.visible` shows more."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


@cache
def stylesheet() -> str:
    css = re.sub(r"/\*.*?\*/", "", (_HERE / "style.css").read_text("utf-8"), flags=re.DOTALL)
    return re.sub(r" ?([{};,]) ?|(:) ", r"\1\2", " ".join(css.split()))


@cache
def _macros() -> Any:
    environment = jinja.environment(_HERE, html=True)
    environment.tests["link"] = lambda value: isinstance(value, Link) and bool(value.href)
    return environment.get_template("blocks.html.j2").module
