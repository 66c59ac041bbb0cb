"""Encodes CCITT Group 4, for TIFF and PDF masks."""

import imagecodecs
import numpy as np

from gpuseg.images.formats.tiff import tags
from gpuseg.images.source import Source


def encode_group4(rows: np.ndarray, width: int) -> bytes:
    """Encode packed rows, in which 1 is white, as one strip in which 0 is, as in a fax."""
    black = np.unpackbits(~rows, axis=1, count=width).view(bool)
    # The encoder is only offered inside a TIFF.
    tiff = Source(imagecodecs.tiff_encode(black, compression=4, rowsperstrip=len(rows)))
    directory = tags.Directory(tiff)
    (offset,) = directory.values(tags.STRIP_OFFSETS)
    return tiff.read(offset, directory.value(tags.STRIP_BYTE_COUNTS))
