"""The messages of a history, in a form that belongs to no vendor.

Each part of a reply keeps, in `raw`, the form in which its vendor sent it, with whatever is signed
or encrypted. Only that vendor's module in `providers` reads it, to send it back untouched.
"""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from jupyter_agent.tools.images import images_in, read_image

Json: TypeAlias = dict[str, Any]

MOST_IMAGES = 6


@dataclass
class Text:
    text: str
    raw: Json = field(default_factory=dict)
    kind: Literal["text"] = "text"

    def __post_init__(self) -> None:
        # A file's name or a pasted prompt can hold a lone surrogate, which no request can carry.
        self.text = self.text.encode(errors="replace").decode()


@dataclass
class Image:
    media_type: str
    data: str
    """The image in base64."""
    kind: Literal["image"] = "image"


@dataclass
class Thinking:
    """Reasoning, or anything else in a reply that only its vendor can read."""

    text: str
    """What a person may see of it, which is often a summary or nothing."""
    raw: Json = field(default_factory=dict)
    kind: Literal["thinking"] = "thinking"


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: Json
    raw: Json = field(default_factory=dict)
    kind: Literal["call"] = "call"


@dataclass
class ToolResult:
    call_id: str
    content: list[Text | Image]
    is_error: bool = False
    kind: Literal["result"] = "result"


ReplyPart: TypeAlias = Text | Thinking | ToolCall
Part: TypeAlias = ReplyPart | ToolResult


@dataclass
class Message:
    """One message. A user's has tool results and then text, and an assistant's has one reply."""

    role: Literal["user", "assistant"]
    parts: list[Annotated[Part, Field(discriminator="kind")]]


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    input_schema: Json


def note(text: str) -> Text:
    """Mark a text as coming from the program, and not from the person."""
    return Text(f"<note>{text}</note>")


def tool_result(call: ToolCall, result: Json) -> ToolResult:
    rest, images = split_images(result)
    text = json.dumps(rest, ensure_ascii=False, separators=(",", ":"), default=str)
    return ToolResult(call.id, [Text(text), *images], is_error="error" in rest)


def split_images(result: Json) -> tuple[Json, Sequence[Text | Image]]:
    """Split a result into its other fields and the pictures in its `image` and `images`."""
    rest = dict(result)
    parts: list[Text | Image] = []
    for key, images in images_in(result).items():
        del rest[key]
        parts += [_image(str(image["data"])) for image in images[:MOST_IMAGES]]
        if len(images) > MOST_IMAGES:
            parts.append(note(f"Only the first {MOST_IMAGES} images are shown."))
    return rest, parts


def _image(data: str) -> Text | Image:
    """Re-encode an image, since one bad image in a history would fail every later request."""
    try:
        image, _ = read_image(io.BytesIO(base64.b64decode(data)))
    except ValueError:
        return note("An image is left out here, because it could not be read.")
    return Image(image["media_type"], image["data"])
