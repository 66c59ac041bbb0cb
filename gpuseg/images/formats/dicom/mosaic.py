"""Siemens's mosaics, which hold the slices of a volume as the tiles of one picture."""

import math
import struct
from typing import Any

import numpy as np
import pydicom

from gpuseg.errors import InputError
from gpuseg.images.metadata import SlicePlace
from gpuseg.images.source import Source

_COUNT = 0x0019, 0x0A, "SIEMENS MR HEADER"
_CSA = 0x0029, 0x10, "SIEMENS CSA HEADER"
_CSA_FIELD, _CSA_ITEM = struct.Struct("<64si16x"), struct.Struct("<4xi8x")


class Mosaic:
    def __init__(self, source: Source) -> None:
        data = pydicom.dcmread(source.stream(), stop_before_pixels=True, force=True)
        csa = _private(data, *_CSA) or b""
        counts = _numbers(csa, b"NumberOfImagesInMosaic") or [_private(data, *_COUNT) or 0]
        self.count, self._normal = int(counts[0]), _numbers(csa, b"SliceNormalVector")
        self._across = math.ceil(math.sqrt(self.count))
        if not 0 < self._across <= min(data.Rows, data.Columns):
            raise InputError(
                "it is a Siemens mosaic that no longer says how many slices it has; "
                "export it again with its private fields"
            )
        self.height, self.width = data.Rows // self._across, data.Columns // self._across
        self._margin = (data.Columns - self.width) / 2, (data.Rows - self.height) / 2

    def places(self, whole: SlicePlace, step: float | None) -> list[SlicePlace]:
        """Return each tile's place. The file gives that of a slice as large as all the tiles."""
        if not (whole.corner and step):
            return [whole._replace(corner=(), sides=())] * self.count
        sides = np.reshape(whole.sides, (2, 3))
        first = whole.corner + np.multiply(self._margin, whole.spacing) @ sides
        stride = step * np.array(self._normal if len(self._normal) == 3 else np.cross(*sides))
        corners = first + np.outer(range(self.count), stride)
        return [whole._replace(corner=tuple(corner)) for corner in corners.tolist()]

    def tile(self, pixels: np.ndarray, number: int) -> np.ndarray:
        row, column = divmod(number, self._across)
        return pixels[row * self.height :, column * self.width :][: self.height, : self.width]


def _private(data: Any, group: int, element: int, creator: str) -> Any:
    try:
        return data.get_private_item(group, element, creator).value
    except KeyError:
        return None


def _numbers(csa: bytes, name: bytes) -> list[float]:
    """Return a field of Siemens's own header: after its name come items of text, each padded."""
    if (at := csa.find(name + b"\0")) < 0:
        return []
    count, at, texts = _CSA_FIELD.unpack_from(csa, at)[1], at + _CSA_FIELD.size, []
    for _ in range(min(count, 3)):
        (size,), at = _CSA_ITEM.unpack_from(csa, at), at + _CSA_ITEM.size
        texts.append(csa[at : at + size].partition(b"\0")[0].strip())
        at += size + -size % 4
    return [*map(float, texts)] if all(texts) else []
