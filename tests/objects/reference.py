"""Clean-up and splitting as the docs define them, written plainly and apart from the loops."""

import numpy as np
from scipy import ndimage
from skimage import measure, segmentation

from gpuseg.method import splitting

LEFT_OUT, DOUBTFUL, SURE, LETTERED = 255, 1, 2, 3


def _beside(plane, value):
    """Whether a pixel shares a side with this value. Beyond the frame all is left out."""
    cross = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    return ndimage.binary_dilation(plane == value, cross, border_value=value == LEFT_OUT)


def _totals(labels, values=None):
    """Give each pixel the sum of `values` over its label, or else that label's area."""
    return np.bincount(labels.ravel(), None if values is None else values.ravel())[labels]


def dropped(classes, background, least_size, contrast=None, least_edge=0, sure_slope=0):
    labels = measure.label((classes != background) & (classes != LEFT_OUT))
    goes = _totals(labels) < least_size
    if contrast is not None:
        contrast, counted = contrast.astype(np.int64), classes != LEFT_OUT
        highest = ndimage.maximum_filter(np.where(counted, contrast, 0), 3)
        lowest = ndimage.minimum_filter(np.where(counted, contrast, 65535), 3)
        is_outline = (labels > 0) & _beside(classes, background)
        slopes = (highest - lowest) * is_outline
        if slopes.any():
            needed = min((slopes**2).sum() // slopes.sum() * least_edge, sure_slope * 100)
            goes |= _totals(labels, is_outline & (slopes * 100 >= needed)) == 0
    return goes & (labels > 0)


def solids(classes, background, marks):
    marks = np.where(classes == LEFT_OUT, LEFT_OUT, marks * (classes == background))
    regions = measure.label(np.isin(marks, [DOUBTFUL, SURE, LETTERED]))
    kinds = [_beside(marks, LEFT_OUT), marks == LETTERED, ~_beside(marks, 0), marks == SURE]
    return (regions > 0) & (_totals(regions, np.select(kinds, [-8, 128, 0, 1], -2)) >= 24)


def holes(classes, background):
    is_object = (classes != background) & (classes != LEFT_OUT)
    return ndimage.binary_fill_holes(is_object) & (classes == background)


def distances(mask, weights):
    """Of a block with three axes, in the distance map's unit."""
    exact = (
        np.full(mask.shape, np.inf) if mask.all() else ndimage.distance_transform_edt(mask, weights)
    )
    return np.minimum(exact + 1e-9, 65535).astype(np.int64) * 256


def blurred(distance_map, blurs):
    for axis, half in blurs:
        side = 2 * half + 1
        distance_map = (
            ndimage.correlate1d(distance_map, np.ones(side), axis, mode="nearest") // side
        )
    return distance_map


def basins(mask, distance_map):
    """Each pixel steps to the highest that shares a face with it, or the last of equals."""
    places = np.arange(mask.size).reshape(mask.shape)
    keys = np.where(mask, distance_map * mask.size + places, -1)
    faces = ndimage.generate_binary_structure(3, 1)
    peaks = ndimage.maximum_filter(keys, footprint=faces).ravel() % mask.size
    while (peaks != peaks[peaks]).any():
        peaks = peaks[peaks]
    numbers, labels = {}, np.zeros(mask.shape, np.int64)
    labels[mask] = [numbers.setdefault(peak, len(numbers) + 1) for peak in peaks[mask.ravel()]]
    return labels


def saddles(labels, distance_map):
    """Return `lower << 32 | higher` and the height, for each two basins that touch, in order."""
    found = {}
    windows = [
        np.lib.stride_tricks.sliding_window_view(np.pad(each, 1), (3, 3, 3))
        for each in (labels, distance_map)
    ]
    for step in np.ndindex(3, 3, 3):
        others, heights = (each[(..., *step)] for each in windows)
        meet = (labels > 0) & (labels < others)
        for pair, height in zip(
            (labels << 32 | others)[meet], np.minimum(distance_map, heights)[meet], strict=True
        ):
            found[pair] = max(found.get(pair, 0), height)
    return np.array(sorted(found.items()), np.uint64).reshape(-1, 2)


def extents(labels, distance_map):
    """Return each label's area, whether it is on the frame of a volume, and its peak."""
    numbers = np.arange(1, labels.max() + 1)
    inner = segmentation.clear_border(labels) if min(labels.shape) > 2 else []
    columns = np.bincount(labels.ravel())[1:], ~np.isin(numbers, inner)
    return np.stack([*columns, ndimage.maximum(distance_map, labels, numbers)], 1).astype(np.uint64)


def split(mask, sides=None):
    """The choices between the steps are the product's own, which no device repeats."""
    block, weights = mask.reshape(-1, *mask.shape[-2:]) > 0, splitting.weights_for(sides)
    if not block.any():
        return np.zeros(mask.shape, int)
    distance_map = distances(block, weights)
    radius = splitting.radius_of(extents(measure.label(block), distance_map))
    distance_map = blurred(distance_map, splitting.blurs(radius, weights))
    labels = basins(block, distance_map)
    table, passes = extents(labels, distance_map), saddles(labels, distance_map)
    objects = splitting.merge(table, passes, splitting.radius_of(table), weights, mask.ndim == 3)
    return objects[labels].reshape(mask.shape)
