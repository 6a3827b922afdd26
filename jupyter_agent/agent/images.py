"""Images as the API takes them."""

from __future__ import annotations

import base64
import io

from jupyter_agent.agent.history import note_block
from jupyter_agent.agent.model import Json
from jupyter_agent.tools.images import images_in, read_image

MOST_IMAGES = 6


def split_images(result: Json) -> tuple[Json, list[Json]]:
    """A result without the pictures in its `image` and `images`, and those as blocks."""
    rest, blocks = dict(result), []
    for key, images in images_in(result).items():
        del rest[key]
        blocks += [_block(str(image["data"])) for image in images[:MOST_IMAGES]]
        if len(images) > MOST_IMAGES:
            blocks.append(note_block(f"Only the first {MOST_IMAGES} images are shown."))
    return rest, blocks


def _block(data: str) -> Json:
    """Encoded anew, since one bad image in a history would get every later request refused."""
    try:
        image, _ = read_image(io.BytesIO(base64.b64decode(data)))
    except ValueError:
        return note_block("An image is left out here, because it could not be read.")
    return {"type": "image", "source": {"type": "base64", **image}}
