"""AVIF: through Pillow, or through imagecodecs where it has more than Pillow's 8 bits."""

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from gpuseg.images.decoder import UINT8, UINT16, Allocate, Decoder
from gpuseg.images.exif import read_exif, upright
from gpuseg.images.formats.pillow_pixels import pillow_pixels
from gpuseg.images.metadata import Metadata

_HIGH_BIT_DEPTH = 0x40  # In the third byte of the codec's settings, which neither library shows.


class AvifDecoder(Decoder):
    format_name = "AVIF"

    def read_header(self) -> None:
        self._image = image = AvifImageFile(self.source.stream())
        self._orientation, resolution = read_exif(image.info.get("exif", b""))
        self.metadata = Metadata(resolution)
        settings = self.source.head.partition(b"av1C")[2]
        dtype = UINT16 if settings and settings[2] & _HIGH_BIT_DEPTH else UINT8
        page = self.admit(*image.size, dtype, len(image.getbands()), self._orientation)
        self.pages = (page,) * image.n_frames
        self.is_sequential = True

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        page = self.pages[index]
        if page.dtype == UINT16:
            pixels = imagecodecs.avif_decode(self.source.read_all(), index=index)
        else:
            self._image.seek(index)
            pixels = pillow_pixels(self._image, page.samples, allocate)
        return upright(pixels, self._orientation)
