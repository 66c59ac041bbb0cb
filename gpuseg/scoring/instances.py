"""Compares label images object by object, as the Data Science Bowl of 2018 did."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuseg.images.masks import labels_in

_TWENTIETHS = np.arange(10, 20)  # The IoUs 0.5 to 0.95. Above a half, a match is unique.


class Matches(NamedTuple):
    f1_50: float
    dsb_score: float
    predicted_objects: int
    true_objects: int


def match_objects(predicted: np.ndarray, truth: np.ndarray) -> Matches:
    return match_slices([(labels_in(predicted[..., None]), labels_in(truth[..., None]))])


def match_slices(slices: Iterable[tuple[np.ndarray, np.ndarray]]) -> Matches:
    """Match predicted to true objects in a page or a volume's slices, as `labels_in` gives them."""
    keys, areas = map(np.concatenate, zip(*itertools.starmap(_overlaps, slices), strict=True))
    pairs, rows = np.unique(keys, return_inverse=True)
    shared = np.bincount(rows, areas)
    union, counts, is_pair = -shared, [], np.ones(len(pairs), bool)
    for labels in np.divmod(pairs, np.uint64(1 << 32)):
        names, objects = np.unique(labels, return_inverse=True)
        union = union + np.bincount(objects, shared)[objects]
        counts.append(int(np.count_nonzero(names)))
        is_pair &= labels > 0
    if not (total := sum(counts)):
        return Matches(100.0, 1.0, 0, 0)
    found = (20 * shared[is_pair] > _TWENTIETHS[:, None] * union[is_pair]).sum(axis=1)
    return Matches(float(200 * found[0] / total), float((found / (total - found)).mean()), *counts)


def _overlaps(predicted: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of labels that meet, and their areas. A run of one is taken at once."""
    ours, theirs = predicted.reshape(-1), truth.reshape(-1)
    is_start = np.ones(len(ours) + 1, bool)
    np.not_equal(ours[1:], ours[:-1], out=is_start[1:-1])
    is_start[1:-1] |= theirs[1:] != theirs[:-1]
    starts = np.flatnonzero(is_start)
    keys = ours[starts[:-1]].astype(np.uint64) << np.uint64(32) | theirs[starts[:-1]]
    pairs, rows = np.unique(keys[keys > 0], return_inverse=True)
    return pairs, np.bincount(rows, np.diff(starts)[keys > 0])
