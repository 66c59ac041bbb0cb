"""Reads the formats that are left to Pillow, whose pixels are all 8-bit."""

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from gpuseg.images.colour import row_strips
from gpuseg.images.decoder import UINT8, Allocate, Decoder, Request, pixel_shape
from gpuseg.images.exif import read_exif, upright
from gpuseg.images.metadata import Metadata

# --max-pixels is checked before any decoding; Pillow's own guard would warn about an A2 scan.
Image.MAX_IMAGE_PIXELS = None

_RGBA_SAMPLES: dict[int, int | slice] = {1: 0, 2: slice(0, 4, 3), 3: slice(3), 4: slice(4)}


class PillowDecoder(Decoder):
    """Reads each frame of a file as a page, through one of Pillow's plugins."""

    plugin: type[ImageFile]
    dtype = UINT8
    is_sequential = True
    _orientation = 1
    _image: ImageFile | None = None

    def read_header(self) -> None:
        image = self.plugin(self.source.file())
        self._orientation, resolution = read_exif(image.info.get("exif", b""))
        self.metadata = Metadata(resolution)
        samples = len(image.getbands())
        self.stored_shape = pixel_shape(image.height, image.width, samples)
        page = self.admit(*image.size, self.dtype, samples, self._orientation)
        self.pages = (page,) * getattr(image, "n_frames", 1)

    def read(self, index: int, request: Request) -> np.ndarray:
        return upright(self.read_frame(index, request.allocate), self._orientation)

    def read_frame(self, index: int, allocate: Allocate) -> np.ndarray:
        """Decode a frame as it is stored, going on from the last one if that came before it."""
        # Taken while it changes, so that after a failure the next read starts afresh.
        image, self._image = self._image, None
        if image is None or index < image.tell():
            image = self.plugin(self.source.file())
        image.seek(index)
        pixels = pillow_pixels(image, self.pages[index].samples, allocate)
        if index + 1 < len(self.pages):
            self._image = image
        return pixels


def pillow_pixels(image: Image.Image, samples: int, allocate: Allocate) -> np.ndarray:
    """Return the current frame. With 1 or 2 `samples` its colours must all be grey."""
    image.load()
    width, height = image.size
    pixels = allocate(pixel_shape(height, width, samples), UINT8)
    for rows in row_strips(height, width):
        band = image.crop((0, rows.start, width, rows.stop))
        if samples == 1 and image.mode == "L":
            pixels[rows] = np.asarray(band)
        else:
            pixels[rows] = np.asarray(band.convert("RGBA"))[..., _RGBA_SAMPLES[samples]]
    return pixels
