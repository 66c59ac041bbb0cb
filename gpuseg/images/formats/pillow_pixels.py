"""The formats that are left to Pillow are all 8-bit; this takes their pixels from it."""

import numpy as np
from PIL import Image

from gpuseg.images.colour import row_bands
from gpuseg.images.decoder import UINT8, Allocate, pixel_shape

# --max-pixels has been checked by then; Pillow's own guard would warn about an A2 scan.
Image.MAX_IMAGE_PIXELS = None

_RGBA_SAMPLES: dict[int, int | slice] = {1: 0, 2: slice(0, 4, 3), 3: slice(3), 4: slice(4)}


def pillow_pixels(image: Image.Image, samples: int, allocate: Allocate) -> np.ndarray:
    """The current frame. With 1 or 2 `samples` its colours must all be grey."""
    image.load()
    width, height = image.size
    pixels = allocate(pixel_shape(height, width, samples), UINT8)
    for rows in row_bands(height, width):
        band = image.crop((0, rows.start, width, rows.stop))
        if samples == 1 and image.mode == "L":
            pixels[rows] = np.asarray(band)
        else:
            pixels[rows] = np.asarray(band.convert("RGBA"))[..., _RGBA_SAMPLES[samples]]
    return pixels
