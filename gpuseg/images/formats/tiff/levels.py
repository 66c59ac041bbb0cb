"""`--level`: the smaller copies of a TIFF's pictures, and the scale that they have."""

from dataclasses import replace

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.chain import is_mask
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import Resolution, Series, TiffTag
from gpuseg.images.source import Source

Shrinking = tuple[float, float]  # Along the upright X and Y.

_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _SENSOR_MODEL = 33550, 33922, 34264, 50844


def smaller_copies(source: Source, full: Directory, others: list[Directory]) -> list[Directory]:
    """Largest first, of its own subdirectories or else of `others`, such as those that follow it.

    A label has another shape, and the thumbnail of a tiled picture is not tiled.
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
    factors = {
        _PIXEL_SCALE: (x, y, 1),
        _TIE_POINTS: (1 / x, 1 / y, 1, 1, 1, 1),
        _MATRIX: (x, y, 1, 1),
    }
    scaled = []
    for code, kind, values in geo_tags:
        if cycle := factors.get(code):
            values = tuple(value * cycle[at % len(cycle)] for at, value in enumerate(values))
        if code != _SENSOR_MODEL:
            scaled.append((code, kind, values))
    return tuple(scaled)
