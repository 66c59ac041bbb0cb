"""Cutting planes into strips that fit a workspace's budget."""

from collections.abc import Iterator

from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray, Encoded, Plane, Tile
from gpuseg.method.values import Pair

# Fine levels, depths, the survey's pyramid, and grids of a quarter of the pixels at worst.
_PREPARING_BYTES = 18
_SIFTING_BYTES = 13  # Classes, and each pixel's link, area and slope.


def bytes_per_pixel(plane: Plane, options: Options, value_range: Pair | None) -> int:
    """Room for the upload, levels and validity, and labels; a device array needs no copies."""
    pixels = plane.pixels
    as_levels = plane.holds_levels(options, value_range)
    extra = _PREPARING_BYTES * options.prepares + _SIFTING_BYTES * options.sifts
    if not isinstance(pixels, DeviceArray):
        sample_bytes = pixels.dtype.itemsize * (pixels.shape[2] if pixels.ndim == 3 else 1)
        return (
            extra
            + sample_bytes * (2 if isinstance(pixels, Encoded) else 1)
            + (1 if as_levels else 4)
        )
    return extra + (0 if as_levels and pixels.strides[1] == 1 else 3)


def strips(
    plane: Plane, rows_that_fit: int, halo: int, unit: int = 1
) -> Iterator[tuple[int, Tile]]:
    """Tiles for slot 0, each with its first own row. They and their halos start on a `unit`.

    A tile is never shorter than its halo, even if that does not fit: the work would multiply.
    """
    height = plane.pixels.shape[0]
    halo = -(-halo // unit) * unit
    step = (
        height if height <= rows_that_fit else max(halo, (rows_that_fit - 2 * halo) // unit * unit)
    )
    for row in range(0, height, step):
        top = min(row, halo)
        yield row, Tile(plane.rows(row - top, row + step + halo), top, min(step, height - row), 0)
