"""Finishes encoded planes with the compiled loops, whose reference is the libraries themselves."""

import math
from dataclasses import replace

import numpy as np

from gpuseg.images.plans import SIZES
from gpuseg.method.planes import Encoded, NotDecoded, Plane
from gpuseg.system.compiled import loops


def decoded(plane: Plane) -> Plane:
    """Return the plane decoded, or raise `NotDecoded` if its reader must do that."""
    if not isinstance(plane.pixels, Encoded):
        return plane
    if plane.pixels.codec not in codecs():
        raise NotDecoded
    return replace(plane, pixels=_CODECS[plane.pixels.codec](plane.pixels))


def codecs() -> frozenset[str]:
    """Return the codecs that the compiled loops decode faster than a library does."""
    return frozenset(_CODECS)


def _unfilter(scanlines: Encoded) -> np.ndarray:
    pixels = np.empty(scanlines.shape, scanlines.dtype)
    rows = pixels.reshape(len(pixels), -1).view(np.uint8)
    loops.unfilter(scanlines.data, rows.shape[1] // pixels.shape[1], rows)
    _from_stored_order(pixels, is_big_endian=True)
    return pixels


def _expand(segments: Encoded) -> np.ndarray:
    plan, expanded = segments.plan, np.empty(segments.plan.expanded_bytes, np.uint8)
    table = segments.data[SIZES["Status"] :][: SIZES["Segment"] * plan.segments].view(np.uint32)
    places = table.reshape(plan.segments, -1)
    if not loops.expand_lzw(segments.data, places, plan.segment_bytes, expanded):
        raise NotDecoded
    pixels = expanded.view(segments.dtype).reshape(-1, plan.segment_width, plan.samples)
    _from_stored_order(pixels, plan.is_big_endian)
    if plan.is_predicted:
        np.cumsum(pixels, axis=1, dtype=pixels.dtype, out=pixels)
    if plan.is_inverted:
        np.invert(pixels, out=pixels)
    if plan.is_tiled:
        across = math.ceil(plan.width / plan.segment_width)
        tiles = pixels.reshape(-1, across, plan.segment_height, *pixels.shape[1:]).swapaxes(1, 2)
        pixels = tiles.reshape(-1, across * plan.segment_width, plan.samples)
    return pixels[: plan.height, : plan.width].reshape(segments.shape)


def _from_stored_order(pixels: np.ndarray, is_big_endian: bool) -> None:
    """Make the byte order native by a flat cast: it needs no copy, and far outruns byteswap()."""
    stored = pixels.dtype.newbyteorder(">" if is_big_endian else "<")
    if not stored.isnative:
        flat = pixels.reshape(-1)
        flat[:] = flat.view(stored)


_CODECS = {"png": _unfilter, "lzw": _expand}
