"""What goes by the objects' size: splitting them, and telling which are of another size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.errors import InputError
from gpuseg.method import splitting
from gpuseg.method.objects import (
    AREA,
    MOST_SLAB_PIXELS,
)
from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray
from gpuseg.method.slices import likely_step
from gpuseg.pipeline.slabs import ClassImage, Slab
from gpuseg.system.machine import available_memory

_ALWAYS_SPLITS = 1 << 22


class Sizing:
    """Splits the objects of one page or volume, and keeps what that finds out about them."""

    def __init__(self, image: ClassImage, options: Options) -> None:
        self._image, self._options, self._shape = image, options, image.classes.shape
        self.likely_step: float | None = None  # The z step in pixels, if it had to be estimated.
        self.thin: Any = False  # Whether each object is too thin to count.
        if options.split:
            check_splittable(self._shape, on_host=not isinstance(image.classes, DeviceArray))

    def split(self, slab: Slab) -> int:
        """Relabel the slab's components as the objects that they hold, and return how many."""
        labeller, is_volume, options = slab.labeller, len(self._shape) > 2, self._options
        size = self._image.pixel_size
        if is_volume and not (size and size.z):
            self.likely_step = likely_step(slab.layers(), *self._shape[1:])
        weights = splitting.weights_for(self._sides())
        known = options.diameter.typical(size) / 2 if options.diameter else self._image.radius
        given = splitting.in_map_units(known * min(weights[1:]) / splitting.STEP)
        labeller.find_distances(weights)
        radius = given or splitting.radius_of(slab.extents_now())
        labeller.find_basins(splitting.blurs(radius, weights))
        basins, saddles = slab.extents_now(), labeller.saddles()
        radius = given or splitting.radius_of(basins)  # A clump is thicker than its parts.
        objects = splitting.merge(
            basins, saddles, radius, weights, is_volume, options.rules.surveys
        )
        labeller.renumber(objects)
        if options.rules.surveys and options.min_size == "auto" and not options.sorts_by_size:
            self.thin = splitting.are_thin(objects, basins, radius, options.rules.seeks_nuclei)
            if options.rules.seeks_particles and not is_volume and self.thin.any():
                shapes, areas = labeller.shapes(slab.place), slab.extents_now()[:, AREA]
                self.thin &= ~splitting.are_small_discs(areas, shapes, self._image.radius)
        return int(objects.max())

    def are_other_sizes(self, areas: np.ndarray) -> Any:
        """Tell of each object whether its equivalent diameter is outside a pair that was given."""
        if not (self._options.diameter and self._options.sorts_by_size):
            return False
        least, most = self._options.diameter.in_pixels(self._image.pixel_size)
        sides = self._sides()
        each = math.prod(sides) / min(sides[-2:]) ** len(sides) * 2 * len(sides) / math.pi
        diameters = (areas * each) ** (1 / len(sides))
        return (diameters < least) | (diameters > most)

    def _sides(self) -> tuple[float, ...]:
        """Return a pixel's or a voxel's sides, as far as they are known or likely."""
        size, is_volume = self._image.pixel_size, len(self._shape) > 2
        y, x = (size.y, size.x) if size else (1.0, 1.0)
        z = (size and size.z) or (self.likely_step or 1) * math.sqrt(y * x)
        return (z, y, x) if is_volume else (y, x)


def check_splittable(
    shape: Sequence[int], held_bytes: int = 0, on_host: bool = True, option: str = "--split"
) -> None:
    """Raise if the image is too large for a distance map, with `held_bytes` more for each pixel."""
    most, cause = MOST_SLAB_PIXELS, "its limit"
    if on_host and math.prod(shape) > _ALWAYS_SPLITS:
        memory = available_memory()
        if (fitting := memory // (splitting.BYTES_PER_PIXEL + held_bytes)) < most:
            most, cause = fitting, f"the {memory / 1e9:.1f} GB of free memory"
    if math.prod(shape) > most:
        whole, parts = ("volume", "slices") if len(shape) == 3 else ("page", "rows")
        remedy = "crop or bin it" + ", or count with --no-split" * (option == "--split")
        raise InputError(
            f"{option} needs the whole {whole} at once, but only {most // math.prod(shape[1:]):,} "
            f"of its {shape[0]:,} {parts} fit {cause}: {remedy}"
        )
