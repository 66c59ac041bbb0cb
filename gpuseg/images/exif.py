"""EXIF orientation and resolution."""

import numpy as np

from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import Resolution
from gpuseg.images.source import Source

EXIF_PREFIX = b"Exif\0\0"


def read_exif(data: bytes) -> tuple[int, Resolution | None]:
    """Return the orientation and upright resolution. Damaged EXIF is ignored, as in viewers."""
    orientation = 1
    try:
        directory = Directory(Source(data.removeprefix(EXIF_PREFIX)))
        orientation = directory.orientation()
        return orientation, directory.resolution(transposed=orientation > 4)
    except (KeyError, ValueError):
        return orientation, None


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of stored pixels as they should be seen. Orientations above 4 transpose."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
