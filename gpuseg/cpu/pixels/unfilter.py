"""Undoes PNG's row filters on the host, by handing the scanlines back to libpng."""

import zlib
from dataclasses import replace

from gpuseg.method.planes import Plane


def unfiltered(plane: Plane) -> Plane:
    if not plane.filtered:
        return plane
    # Segmenting an array must not wait for the codecs to load.
    import imagecodecs

    from gpuseg.images.formats import PNG_END
    from gpuseg.images.formats.png.chunks import COLOUR_TYPE_OF_SAMPLES, chunk, png_start

    height, width, samples = (*plane.pixels.shape, 1)[:3]
    start = png_start(width, height, 8 * plane.pixels.itemsize, COLOUR_TYPE_OF_SAMPLES[samples])
    stored = chunk(b"IDAT", zlib.compress(plane.scanlines().data, level=0))
    pixels = imagecodecs.png_decode(b"".join((start, stored, PNG_END)))
    return replace(plane, pixels=pixels, filtered=False)
