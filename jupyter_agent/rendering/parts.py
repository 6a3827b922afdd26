"""The small blocks: a step, a heading, a quiet line, a warning, code, a figure."""

import base64
import dataclasses
import io
import textwrap
from collections.abc import Sequence
from typing import Literal

from markupsafe import Markup

from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering.block import Block, Link, render
from jupyter_agent.rendering.code import highlighted

SCREEN_DPI = 100  # as matplotlib draws in a notebook
MAX_DPI = 600  # A higher value means a scan or a micrograph, whose true size is tiny.

State = Literal["running", "done", "failed", "stopped", "aside"]
_MARKS: dict[State, str] = {
    "running": "●",
    "done": "✓",
    "failed": "✗",
    "stopped": "■",
    "aside": "·",
}


def step_block(
    state: State,
    summary: str,
    notes: Sequence[str | Link] = (),
    *,
    remarks: Sequence[str] = (),
    folded: Sequence[Preview] = (),
    shown: Sequence[Preview] = (),
    whole_twin: bool = False,
) -> Block:
    """Return one line, with `notes` beside it, and `remarks` and `shown` under it.

    `folded` opens on a click. Plain text cannot fold, so it includes `folded` only with
    `whole_twin`.
    """
    notes, remarks = list(filter(None, notes)), list(filter(None, remarks))
    line = f"{_MARKS[state]} {summary}" + (f" ({_listed(notes)})" if notes else "")
    under = "\n".join([*remarks, *(each.text for each in (folded if whole_twin else shown))])
    return render(
        "step",
        f"{line}\n{textwrap.indent(redact(under), '  ')}".rstrip(),
        state=state,
        mark=_MARKS[state],
        summary=summary,
        notes=notes,
        remarks=remarks,
        folded=_listings(folded),
        shown=_listings(shown),
    )


def folded_block(summary: str, notes: Sequence[str | Link], blocks: Sequence[Block]) -> Block:
    """Fold blocks behind one line. Plain text cannot fold, so there they come above the line."""
    inside, notes = Block.join(blocks), list(filter(None, notes))
    twin = f"\n{inside.text}\n{_listed([summary, *notes])}"
    return render("folded", twin, summary=summary, notes=notes, body=Markup(inside.html))


def heading_block(title: str | Link, *notes: str | Link) -> Block:
    given = list(filter(None, notes))
    twin = f"\n{title}" + (f" ({_listed(given)})" if given else "")
    return render("heading", twin, title=title, notes=given)


def quiet_block(*items: str | Link) -> Block:
    given = list(filter(None, items))
    return render("quiet", _listed(given), items=given)


def warning_block(text: str) -> Block:
    return render("warning", f"Warning: {text}", text=text)


def code_block(title: str | Link, text: str, language: str = "text") -> Block:
    items = [(title, highlighted(text, language))]
    return render("listings", f"--- {title}\n{text}" if title else text, items=items)


def figure_block(name: str, media_type: str, content: bytes) -> Block:
    source = data_address(media_type, content)
    block = render("image", f"[figure: {name}]", source=source, alt=name)
    # Inside <img>, an SVG runs no script and fetches nothing.
    if media_type not in ("image/png", "image/jpeg"):
        return block
    image = (media_type, str(source).partition(",")[2])
    return dataclasses.replace(block, image=image, width=_screen_width(content))


def data_address(media_type: str, content: bytes) -> Markup:
    """Return a `data:` URL. It is `Markup` to skip redaction, as base64 may look like a key."""
    if media_type == "image/svg+xml":
        content = redact(content.decode(errors="replace")).encode()
    return Markup("data:{};base64,{}").format(media_type, base64.b64encode(content).decode())


def _screen_width(content: bytes) -> int:
    """Return the screen width of an image that was saved for print, or 0 for any other.

    The image then looks sharper, and not larger.
    """
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content)) as image:
            dpi = round(image.info.get("dpi", (0,))[0])
            return round(image.width * SCREEN_DPI / dpi) if SCREEN_DPI < dpi <= MAX_DPI else 0
    except (OSError, ValueError, Image.DecompressionBombError):
        return 0


def _listed(items: Sequence[str | Link]) -> str:
    return " · ".join(map(str, items))


def _listings(previews: Sequence[Preview]) -> list[tuple[str, Markup]]:
    return [(each.title, highlighted(each.text, each.language)) for each in previews if each.text]
