"""The relief that splitting climbs: each pixel's distance from the background, blurred."""

import math
from collections.abc import Sequence

import numpy as np

from gpuseg.cpu.objects.labels import neighbours
from gpuseg.method.splitting import FARTHEST, RELIEF_BITS
from gpuseg.system.compiled import compiled


def along(block: np.ndarray, axis: int) -> np.ndarray:
    """A view with that axis in the middle of three."""
    return block.reshape(math.prod(block.shape[:axis]), block.shape[axis], -1)


def distances(is_object: np.ndarray, weights: Sequence[int]) -> np.ndarray:
    """Exact and Euclidean, with steps of these lengths. The frame is not background."""
    squares = is_object * np.uint32(FARTHEST**2)
    for axis in reversed(range(squares.ndim)):
        if squares.shape[axis] > 1:
            spread_distances(along(squares, axis), weights[axis])
    take_roots(squares.reshape(-1, squares.shape[-1]))
    return squares


@compiled
def spread_distances(squares: np.ndarray, weight: int) -> None:
    """Each square becomes the least, over its line, of a square and the squared way to it."""
    given = squares.astype(np.int64)
    for step in range(1, squares.shape[1]):
        if (way := (step * weight) ** 2) >= squares.max():
            break
        squares[:, step:] = np.minimum(squares[:, step:], given[:, :-step] + way)
        squares[:, :-step] = np.minimum(squares[:, :-step], given[:, step:] + way)


@compiled
def take_roots(squares: np.ndarray) -> None:
    squares[:] = np.sqrt(squares, dtype=np.float64).astype(np.uint32) << RELIEF_BITS


@compiled
def blur_relief(relief: np.ndarray, half: int) -> None:
    """The mean along each line, rounded down. A line's ends repeat."""
    side = 2 * half + 1
    running = np.pad(relief, ((0, 0), (half + 1, half), (0, 0)), "edge").cumsum(1, np.int64)
    relief[:] = (running[:, side:] - running[:, :-side]) // side


@compiled
def find_saddles(basins: np.ndarray, relief: np.ndarray, table: np.ndarray) -> int:
    """Each pair of basins that touch, with its highest pass, in any order.

    Returns how many there are, which may be more than `table` holds.
    """
    pairs, heights = [], []
    for own, other in neighbours(corners=True):
        lower = np.minimum(basins[own], basins[other])
        higher = np.maximum(basins[own], basins[other])
        meet = (lower > 0) & (lower < higher)
        pairs.append(lower[meet].astype(np.int64) << 32 | higher[meet])
        heights.append(np.minimum(relief[own][meet], relief[other][meet]))
    distinct, rows = np.unique(np.concatenate(pairs), return_inverse=True)
    if len(distinct) <= len(table):
        table[: len(distinct), 0], table[:, 1] = distinct, 0
        np.maximum.at(table[:, 1], rows, np.concatenate(heights))
    return len(distinct)
