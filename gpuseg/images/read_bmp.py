"""BMP, through Pillow."""

import struct

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from gpuseg.images.colour import is_grey
from gpuseg.images.decoder import UINT8, Allocate, Decoder
from gpuseg.images.metadata import Metadata, metric_resolution
from gpuseg.images.pillow_pixels import pillow_pixels

_INFO_HEADER_BYTES = 40


class BmpDecoder(Decoder):
    format_name = "BMP"

    def read_header(self) -> None:
        source = self.source
        data_offset, header_bytes = struct.unpack("<II", source.read(10, 8))
        source.require(max(data_offset, 14 + header_bytes))
        image = BmpImageFile(source.stream())
        samples = len(image.getbands())
        if image.mode == "P" and image.palette:
            entries = np.frombuffer(bytes(image.palette.palette), np.uint8)
            samples = 1 if is_grey(entries.reshape(-1, len(image.palette.rawmode or "RGB"))) else 3
        self.pages = (self.admit(*image.size, UINT8, samples),)
        if header_bytes >= _INFO_HEADER_BYTES:
            compression, data_bytes, x, y = struct.unpack("<IIii", source.read(30, 16))
            if compression in (1, 2):  # run lengths, where Pillow can take a cut for the end
                source.require(data_offset + data_bytes)
            self.metadata = Metadata(metric_resolution(x, y))

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        return pillow_pixels(BmpImageFile(self.source.stream()), self.pages[0].samples, allocate)
