"""Decoding on the host what a reader left for the GPU."""

from dataclasses import replace
from pkgutil import resolve_name

from gpuseg.method.planes import Encoded, Plane

# Loaded on first use: segmenting an array must not wait for the codecs.
CODECS = {"png": "gpuseg.images.formats.png.scanlines:unfilter"}


class NotDecoded(Exception):
    """The kernels refused a page, or it is too large for them. Its reader must decode it."""


def decoded(plane: Plane) -> Plane:
    if not isinstance(plane.pixels, Encoded):
        return plane
    if plane.pixels.codec not in CODECS:
        raise NotDecoded
    return replace(plane, pixels=resolve_name(CODECS[plane.pixels.codec])(plane.pixels))
