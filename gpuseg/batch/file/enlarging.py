"""What `--scale` changes in a file's masks: they have more pixels, but the same size on paper."""

from dataclasses import replace

import numpy as np

from gpuseg.errors import OutputError
from gpuseg.images.metadata import DEFAULT_DPI, Metadata, PageInfo, Resolution, Series
from gpuseg.method.options import Options
from gpuseg.method.planes import Outputs

_PAGE_BY_PAGE = "png", "tif", "pbm", "pgm", "pdf"


def check(metadata: Metadata, format: str, count: int, options: Options) -> None:
    """Raise if these `count` pages cannot be enlarged in this format."""
    if format == "pdf":
        return
    if metadata.geo_tags or metadata.place or any(s != s.unplaced() for s in metadata.series):
        raise OutputError("its pixels have stated places, which --scale would make wrong")
    is_one_array = format not in _PAGE_BY_PAGE or metadata.is_scientific_stack
    if options.scale == "auto" and count > 1 and is_one_array:
        raise OutputError("the pages of a stack must have one size, so give --scale a number")


def enlarged_page(page: PageInfo, scale: int, metadata: Metadata, format: str) -> PageInfo:
    stated = page.resolution or metadata.resolution
    if format == "pdf" and not (stated and stated.unit):
        stated = Resolution(DEFAULT_DPI, DEFAULT_DPI * (stated.y / stated.x if stated else 1))
    finer = stated and replace(stated, x=scale * stated.x, y=scale * stated.y)
    return replace(page, width=scale * page.width, height=scale * page.height, resolution=finer)


def enlarged_metadata(metadata: Metadata, scale: int | None) -> Metadata:
    """Return the metadata for smaller pixels or, without a `scale`, for pages that differ."""

    def finer(series: Series, scale: int) -> Series:
        x, y, z = series.voxel_size
        return replace(series, voxel_size=(x and x / scale, y and y / scale, z))

    return replace(metadata, series=tuple(finer(s, scale) for s in metadata.series if scale))


def at_input_size(outputs: Outputs, scale: int, width: int, is_packed: bool) -> Outputs:
    """Return one pixel of the mask for each of the input's, for pictures that show the two."""
    middles = slice(scale // 2, None, scale)

    def reduced(rows: np.ndarray, is_packed: bool) -> np.ndarray:
        if not is_packed:
            return np.ascontiguousarray(rows[middles, middles])
        return np.packbits(np.unpackbits(rows[middles], 1, scale * width)[:, middles], axis=1)

    dropped = None if outputs.dropped is None else reduced(outputs.dropped, True)
    return Outputs(reduced(outputs.mask, is_packed), dropped)
