"""CCITT Group 4, for TIFF and PDF masks."""

import io

import numpy as np
from PIL import Image

from gpuseg.images.formats.tiff import tags
from gpuseg.images.source import Source


def encode_group4(rows: np.ndarray, width: int) -> bytes:
    """One strip, cut out of the TIFF that Pillow's libtiff makes of it. 0 is white, as in a fax."""
    file = io.BytesIO()
    image = Image.frombytes("1", (width, len(rows)), rows.tobytes(), "raw", "1;I")
    image.save(file, "TIFF", compression="group4", strip_size=rows.nbytes)
    source = Source(file.getvalue())
    directory = tags.Directory(source)
    (offset,) = directory.values(tags.STRIP_OFFSETS)
    return source.read(offset, directory.value(tags.STRIP_BYTE_COUNTS))
