"""Decoding, encoding, metadata and atomic writes.

Names load on first use, so that checking options and scanning folders never wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuseg.images.atomic import atomic_write, discard_leftover
    from gpuseg.images.encoder import Mask
    from gpuseg.images.formats import (
        IMAGE_SUFFIXES,
        OUTPUT_FORMATS,
        TIFF_COMPRESSIONS,
        looks_like_image,
        output_format,
    )
    from gpuseg.images.frames import split_frames
    from gpuseg.images.limits import DEFAULT_MAX_PIXELS, available_memory
    from gpuseg.images.metadata import Metadata, PageInfo, Resolution, Series
    from gpuseg.images.reader import ImageFile, open_image, written_by_gpuseg
    from gpuseg.images.writer import MaskWriter

_MODULE_OF = {
    "DEFAULT_MAX_PIXELS": "limits",
    "IMAGE_SUFFIXES": "formats",
    "OUTPUT_FORMATS": "formats",
    "TIFF_COMPRESSIONS": "formats",
    "ImageFile": "reader",
    "Mask": "encoder",
    "MaskWriter": "writer",
    "Metadata": "metadata",
    "PageInfo": "metadata",
    "Resolution": "metadata",
    "Series": "metadata",
    "atomic_write": "atomic",
    "available_memory": "limits",
    "discard_leftover": "atomic",
    "looks_like_image": "formats",
    "open_image": "reader",
    "output_format": "formats",
    "split_frames": "frames",
    "written_by_gpuseg": "reader",
}

__all__ = [
    "DEFAULT_MAX_PIXELS",
    "IMAGE_SUFFIXES",
    "OUTPUT_FORMATS",
    "TIFF_COMPRESSIONS",
    "ImageFile",
    "Mask",
    "MaskWriter",
    "Metadata",
    "PageInfo",
    "Resolution",
    "Series",
    "atomic_write",
    "available_memory",
    "discard_leftover",
    "looks_like_image",
    "open_image",
    "output_format",
    "split_frames",
    "written_by_gpuseg",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return value
