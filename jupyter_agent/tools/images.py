"""Images in results, as `{media_type, data}` under `image` or in a list under `images`."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL import Image

IMAGE_FIELDS = ("image", "images")
# The API's limits are 2,000 pixels and 5 MB. Every later request carries the image again, and a
# figure is as legible at this size.
LONGEST_SIDE = 1_568
LARGEST_PNG = 1_000_000


def images_in(result: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Return a result's images by field.

    A field with one of these names is skipped if it holds anything else, as a user's tool might.
    """
    found = {}
    for key in IMAGE_FIELDS:
        value: Any = result.get(key)
        items = value if isinstance(value, list) else [value]
        if all(isinstance(each, dict) and {"media_type", "data"} <= each.keys() for each in items):
            found[key] = items
    return found


def without_images(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return a result without its images, which are too large for a record or a log."""
    return {key: value for key, value in result.items() if key not in IMAGE_FIELDS}


def read_image(file: Path | IO[bytes]) -> tuple[dict[str, str], tuple[int, int]]:
    """Return an image, upright, shrunk and without metadata, and its original size.

    Raises ValueError if it cannot be read.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as original:
            upright = ImageOps.exif_transpose(original)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from error
    if upright.mode.startswith(("I", "F")):
        upright = _stretched(upright)
    image = upright.convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    # Black labels on a clear background are invisible if the model is shown it on black.
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    for kind in ("png", "jpeg"):
        encoded = io.BytesIO()
        flat.save(encoded, kind)
        if encoded.tell() <= LARGEST_PNG:
            break
    data = base64.b64encode(encoded.getvalue()).decode()
    return {"media_type": f"image/{kind}", "data": data}, upright.size


def _stretched(image: "Image.Image") -> "Image.Image":
    """Scale 16-bit or 32-bit greys to 8 bits. Pillow's own conversion would clip them to white."""
    import numpy as np
    from PIL import Image

    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    darkest, lightest = values.min(), values.max()
    if darkest == lightest:
        darkest, lightest = 0, max(lightest, 2**16 - 1)
    return Image.fromarray(((values - darkest) / (lightest - darkest) * 255).astype(np.uint8))
