"""Reads AVIF through Pillow, or through imagecodecs where it has more than Pillow's 8 bits."""

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from gpuseg.images.decoder import UINT8, UINT16, Allocate
from gpuseg.images.formats.pillow import PillowDecoder

_HIGH_BIT_DEPTH = 0x40  # In the third byte of the codec's settings, which neither library shows.


class AvifDecoder(PillowDecoder):
    format_name = "AVIF"
    plugin = AvifImageFile

    def read_header(self) -> None:
        settings = self.source.head.partition(b"av1C")[2]
        self.dtype = UINT16 if settings and settings[2] & _HIGH_BIT_DEPTH else UINT8
        super().read_header()

    def read_frame(self, index: int, allocate: Allocate) -> np.ndarray:
        if self.dtype == UINT8:
            return super().read_frame(index, allocate)
        return imagecodecs.avif_decode(self.source.read_all(), index=index)
