"""Reads WebP through Pillow. imagecodecs decodes a still, in a third of the time."""

import imagecodecs
import numpy as np
from PIL.WebPImagePlugin import WebPImageFile

from gpuseg.images.decoder import UINT8, Allocate
from gpuseg.images.formats.pillow import PillowDecoder


class WebpDecoder(PillowDecoder):
    format_name = "WebP"
    plugin = WebPImageFile

    def read_header(self) -> None:
        end = 8 + int.from_bytes(self.source.read(4, 4), "little")
        self.source.require(end)
        self.refuse_more_images(end)
        super().read_header()

    def read_frame(self, index: int, allocate: Allocate) -> np.ndarray:
        if len(self.pages) > 1:
            return super().read_frame(index, allocate)
        pixels = allocate(self.stored_shape, UINT8)
        imagecodecs.webp_decode(self.source.read_all(), hasalpha=pixels.shape[2] == 4, out=pixels)
        return pixels
