"""Reads GIF through Pillow, after checking its blocks: Pillow takes a truncated file for whole."""

import struct

import numpy as np
from PIL.GifImagePlugin import GifImageFile

from gpuseg.images.colour import is_grey
from gpuseg.images.decoder import UINT8
from gpuseg.images.formats.pillow import PillowDecoder
from gpuseg.images.source import cut_off

_EXTENSION, _IMAGE, _TRAILER = b"!", b",", b";"
_GRAPHIC_CONTROL = b"\xf9"


class GifDecoder(PillowDecoder):
    format_name = "GIF"
    plugin = GifImageFile

    def read_header(self) -> None:
        self._file = self.source.file(6)
        width, height, flags = struct.unpack("<HHB2x", self._take(7))
        self.admit(width or 1, height or 1, UINT8)
        grey, transparent, count = self._palette_is_grey(flags), False, 0
        while (block := self._take(1)) != _TRAILER:
            if block == _EXTENSION:
                label = self._take(1)
                data = self._skip_sub_blocks()
                if label == _GRAPHIC_CONTROL and data and not count:
                    transparent = bool(data[0] & 1)  # later frames only show what is under them
            elif block == _IMAGE:
                left, top, columns, rows, flags = struct.unpack("<HHHHB", self._take(9))
                if count and (left + columns > width or top + rows > height):
                    raise ValueError("a frame lies outside the picture")
                width, height = max(width, left + columns), max(height, top + rows)
                grey &= self._palette_is_grey(flags)
                self._take(1)
                self._skip_sub_blocks()
                count += 1
            elif block != b"\0":
                raise ValueError("a block has no valid type")
        if not count:
            raise ValueError("it holds no frames")
        self.refuse_more_images(self._file.tell())
        self.pages = (self.admit(width, height, UINT8, (1 if grey else 3) + transparent),) * count

    def _take(self, count: int) -> bytes:
        data = self._file.read(count)
        if len(data) < count:
            raise cut_off()
        return data

    def _palette_is_grey(self, flags: int) -> bool:
        if not flags & 0x80:
            return True
        return is_grey(np.frombuffer(self._take(6 << (flags & 7)), np.uint8).reshape(-1, 3))

    def _skip_sub_blocks(self) -> bytes:
        """Pass over a run of sub-blocks, and return the first."""
        first = data = self._take(self._take(1)[0])
        while data:
            data = self._take(self._take(1)[0])
        return first
