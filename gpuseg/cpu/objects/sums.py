"""The sums over each label that its measurements come from; see gpuseg/method/objects.py."""

from collections.abc import Sequence

import numpy as np

from gpuseg.method.objects import (
    EXTENTS,
    EXTREMES,
    INTENSITIES,
    LIMB_BITS,
    SHAPES,
    Place,
    Sums,
    ordered,
)
from gpuseg.system.compiled import compiled


def _gather(
    kind: Sums, table: np.ndarray, labels: np.ndarray, columns: Sequence[np.ndarray]
) -> None:
    """`columns` have a value for each labelled pixel."""
    rows = np.stack(columns, axis=1, dtype=np.uint64, casting="unsafe")
    kind.fold(table, labels[labels > 0], rows)


@compiled
def add_extents(
    labels: np.ndarray, where: np.ndarray, relief: np.ndarray | None, table: np.ndarray
) -> None:
    place, (z, y, x) = Place(*where), labels.nonzero()
    heights = np.zeros_like(x) if relief is None else relief[z, y, x]
    on_frame = np.isin(y + place.y, (0, place.height - 1)) | np.isin(x, (0, labels.shape[2] - 1))
    if place.depth:
        on_frame |= np.isin(z + place.z, (0, place.depth - 1))
    _gather(EXTENTS, table, labels, [np.ones_like(x), on_frame, heights])


@compiled
def add_shapes(labels: np.ndarray, where: np.ndarray, table: np.ndarray) -> None:
    place, (z, y, x) = Place(*where), labels.nonzero()
    at = np.stack([z + place.z, y + place.y, x])
    padded = np.pad(labels, ((0, 0), (1, 0), (1, 1)))

    def is_alike(up: int, right: int) -> np.ndarray:
        return (padded[z, y + 1 - up, x + 1 + right] == labels[z, y, x]) * int(not place.depth)

    pairs = is_alike(0, -1) + is_alike(1, 0), is_alike(1, -1) + is_alike(1, 1)
    _gather(SHAPES, table, labels, [*at, *at * at, *at * np.roll(at, -1, 0), *pairs, *~at, *at])


@compiled
def add_extremes(labels: np.ndarray, grey: np.ndarray, table: np.ndarray) -> None:
    values = grey[labels > 0].astype(np.float64)
    _gather(EXTREMES, table, labels, [ordered(-values), ordered(values)])


@compiled
def add_intensities(
    labels: np.ndarray, grey: np.ndarray, rulers: np.ndarray, table: np.ndarray
) -> None:
    lowest, factor = rulers[labels[labels > 0] - 1].T
    with np.errstate(invalid="ignore", over="ignore"):
        above = np.where(factor, (grey[labels > 0].astype(np.float64) - lowest) * factor, 0)
    parts = above.astype(np.int64), (above * above * 2.0 ** (-2 * LIMB_BITS)).astype(np.int64)
    limbs = [limb for part in parts for limb in np.divmod(part, 1 << LIMB_BITS)[::-1]]
    _gather(INTENSITIES, table, labels, limbs)
