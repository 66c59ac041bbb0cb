"""`--level`: the smaller copies of a TIFF's pictures, and the scale that they have."""

import operator
from dataclasses import replace

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.chain import is_mask
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import Resolution, Series, TiffTag
from gpuseg.images.source import Source

Shrinking = tuple[float, float]  # Along the upright X and Y.

_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _SENSOR_MODEL = 33550, 33922, 34264, 50844
_GEO_KEYS, _PIXEL_IS_POINT = 34735, (1025, 0, 1, 2)


def smaller_copies(source: Source, full: Directory, others: list[Directory]) -> list[Directory]:
    """List a picture's smaller copies, largest first, from its subdirectories or else `others`.

    Those may be the directories after it. A label, which has another shape, is left out, and so is
    a tiled picture's thumbnail, which is not tiled.
    """
    own = [Directory(source, offset) for offset in full.values(tags.SUB_DIRECTORIES)]
    (width, height), is_tiled = _size(full), tags.TILE_WIDTH in full.entries
    copies: dict[int, Directory] = {}
    for copy in own or others:
        across, down = _size(copy)
        is_alike = abs(across * height - down * width) <= 2 * (width + height)
        is_thumbnail = is_tiled and not own and tags.TILE_WIDTH not in copy.entries
        if across < width and is_alike and not (is_thumbnail or is_mask(copy)):
            copies.setdefault(across, copy)
    return [copies[across] for across in sorted(copies, reverse=True)]


def mask_of(copy: Directory, others: list[Directory]) -> Directory | None:
    return next((other for other in others if is_mask(other) and _size(other) == _size(copy)), None)


def _size(directory: Directory) -> tuple[int, int]:
    return directory.value(tags.WIDTH), directory.value(tags.HEIGHT)


def scaled_resolution(resolution: Resolution | None, by: Shrinking) -> Resolution | None:
    return resolution and replace(resolution, x=resolution.x / by[0], y=resolution.y / by[1])


def scaled_series(series: Series, by: Shrinking) -> Series:
    x, y, z = series.voxel_size
    return replace(series, voxel_size=(x and x * by[0], y and y * by[1], z), origin=())


def scaled_geo_tags(geo_tags: tuple[TiffTag, ...], by: Shrinking) -> tuple[TiffTag, ...]:
    x, y = by
    # Where places are those of pixels' centres, the first one moves as its pixel grows.
    right, down = ((x - 1) / 2, (y - 1) / 2) if _places_centres(geo_tags) else (0, 0)
    scaled = []
    for code, kind, stored in geo_tags:
        values = list(stored)
        if code == _PIXEL_SCALE:
            values[:2] = map(operator.mul, values, by)
        elif code == _TIE_POINTS:
            values[0::6] = [(column - right) / x for column in values[0::6]]
            values[1::6] = [(row - down) / y for row in values[1::6]]
        elif code == _MATRIX:
            for at in range(0, len(values) - 3, 4):
                a, b, c, start = values[at : at + 4]
                values[at : at + 4] = a * x, b * y, c, start + a * right + b * down
        if code != _SENSOR_MODEL:
            scaled.append((code, kind, tuple(values)))
    return tuple(scaled)


def _places_centres(geo_tags: tuple[TiffTag, ...]) -> bool:
    keys = next((values for code, _, values in geo_tags if code == _GEO_KEYS), ())
    return any(tuple(keys[at : at + 4]) == _PIXEL_IS_POINT for at in range(4, len(keys), 4))
