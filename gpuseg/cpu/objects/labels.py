"""Numbers a block's components, and its basins, in raster order. Blocks have three axes."""

import itertools
from collections.abc import Iterator

import numpy as np

from gpuseg.method.objects import numbered, smallest_joined
from gpuseg.system.compiled import compiled

Part = tuple[slice, ...]
_SHIFTED = {-1: np.s_[:-1], 0: np.s_[:], 1: np.s_[1:]}


def neighbours(corners: bool) -> Iterator[tuple[Part, Part]]:
    """Each direction once: the pixels that have an earlier neighbour there, and those."""
    for steps in itertools.product((-1, 0, 1), repeat=3):
        if steps < (0, 0, 0) and (corners or steps.count(0) == 2):
            yield tuple(_SHIFTED[-step] for step in steps), tuple(_SHIFTED[step] for step in steps)


def _number(is_object: np.ndarray, pairs: np.ndarray, labels: np.ndarray) -> int:
    """`pairs` joins object pixels, which it counts from 0."""
    labels[:] = 0
    labels[is_object] = numbered(smallest_joined(int(is_object.sum()), *pairs)) + 1
    return int(labels.max())


@compiled
def number_components(is_object: np.ndarray, corners: bool, labels: np.ndarray) -> int:
    ranks, pairs = is_object.cumsum().reshape(labels.shape) - 1, []
    for own, other in neighbours(corners):
        both = is_object[own] & is_object[other]
        pairs.append([ranks[own][both], ranks[other][both]])
    return _number(is_object, np.concatenate(pairs, axis=1), labels)


@compiled
def number_basins(labels: np.ndarray, relief: np.ndarray, basins: np.ndarray) -> int:
    """Each object pixel joins the highest of itself and those that share a face with it.

    Of equals, that is the last. `basins` must hold zeros.
    """
    is_object = labels > 0
    ranks = is_object.cumsum().reshape(labels.shape) - 1
    keys = np.where(is_object, relief.astype(np.int64) << 32 | ranks, -1)
    best = keys.copy()
    for own, other in neighbours(corners=False):
        np.maximum(best[own], keys[other], out=best[own])
        np.maximum(best[other], keys[own], out=best[other])
    return _number(is_object, np.stack([ranks[is_object], best[is_object] & 0xFFFFFFFF]), basins)


@compiled
def look_up_labels(labels: np.ndarray, numbers: np.ndarray, target: np.ndarray) -> None:
    target[:] = numbers[labels]


@compiled
def paint_labels(
    labels: np.ndarray, chosen: np.ndarray, value: int, classes: np.ndarray, counts: np.ndarray
) -> None:
    """`counts` gains the classes that were painted over. What is left out stays so."""
    painted = chosen[labels] & (classes < len(counts))
    counts += np.bincount(classes[painted], minlength=len(counts))
    classes[painted] = value
