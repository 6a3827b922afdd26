"""Images as the API takes them."""

from __future__ import annotations

import base64
import io

from jupyter_agent.agent.history import note_block
from jupyter_agent.agent.model import Json

# The API's limits are 2,000 pixels and 5 MB. Every later request carries the image again, and a
# figure is as legible at this size.
LONGEST_SIDE = 1_568
LARGEST_PNG = 1_000_000
MOST_IMAGES = 6


def split_images(result: Json) -> tuple[Json, list[Json]]:
    """A result without the pictures in its `image` and `images`, and those as blocks."""
    rest, blocks = dict(result), []
    for key in result.keys() & {"image", "images"}:
        images = result[key] if isinstance(result[key], list) else [result[key]]
        if all(isinstance(each, dict) and {"media_type", "data"} <= set(each) for each in images):
            del rest[key]
            blocks += [_block(str(image["data"])) for image in images[:MOST_IMAGES]]
            if len(images) > MOST_IMAGES:
                blocks.append(note_block(f"Only the first {MOST_IMAGES} images are shown."))
    return rest, blocks


def _block(data: str) -> Json:
    """Re-encode an image within the limits, which also leaves its metadata behind.

    One bad image in a history would get every later request refused.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(base64.b64decode(data))) as original:
            image = ImageOps.exif_transpose(original).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return note_block("An image is left out here, because it could not be read.")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    # Black labels on a clear background are invisible if the model is shown it on black.
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    for kind in ("png", "jpeg"):
        encoded = io.BytesIO()
        flat.save(encoded, kind)
        if encoded.tell() <= LARGEST_PNG:
            break
    source = {"media_type": f"image/{kind}", "data": base64.b64encode(encoded.getvalue()).decode()}
    return {"type": "image", "source": {"type": "base64", **source}}
