"""The definitions in docs/method.md, written plainly and apart from the product's code."""

import math
from fractions import Fraction
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import ndimage


def means(levels, window, valid=None):
    valid = np.ones(levels.shape, bool) if valid is None else valid
    radius = window // 2

    def window_sums(values):
        padded = np.pad(values.astype(np.int64), radius, mode="edge")
        for axis in 0, 1:
            padded = np.lib.stride_tricks.sliding_window_view(padded, window, axis).sum(axis=2)
        return padded

    counted = np.maximum(window_sums(valid), 1)
    return (window_sums(levels * valid) + counted // 2) // counted


def histogram(levels, window, valid=None):
    valid = np.ones(levels.shape, bool) if valid is None else valid
    counts = np.zeros((256, 256), np.int64)
    np.add.at(counts, (levels[valid], means(levels, window, valid)[valid]), 1)
    return counts


def score(cells, s, t, criterion):
    """In exact fractions, for `cells` of (g, m, count); None if a class is empty."""

    def moments(part):
        count = sum(n for _, _, n in part)
        grey, mean = (Fraction(sum(cell[i] * cell[2] for cell in part), count) for i in (0, 1))
        return count, grey, mean

    low = [cell for cell in cells if cell[0] <= s and cell[1] <= t]
    high = [cell for cell in cells if cell[0] > s or cell[1] > t]
    if not low or not high:
        return None
    total, total_grey, total_mean = moments(cells)
    result = 0
    for count, grey, mean in map(moments, (low, high)):
        a, b = grey - total_grey, mean - total_mean
        term = {"robust": abs(a * b) + a * a / 16, "trace": a * a + b * b, "mean": b * b}
        result += Fraction(count, total) * term[criterion]
    return result


def brute_force(counts, criterion):
    """The best (s, t) and its score. Only occupied levels can be the smallest of a tie."""
    cells = [(int(g), int(m), int(counts[g, m])) for g, m in np.argwhere(counts)]
    best = None, -1
    for s in sorted({g for g, _, _ in cells}):
        for t in sorted({m for _, m, _ in cells}):
            found = score(cells, s, t, criterion)
            if found is not None and found > best[1]:
                best = (s, t), found
    return best


def grey_values(plane, options):
    """As float64, with NaN for each pixel that is left out."""
    pixels = plane.pixels
    with np.errstate(invalid="ignore", over="ignore"):
        grey = pixels.astype(np.float64)
        if plane.channel is not None:
            grey = grey[..., plane.channel]
        elif grey.ndim == 3 and (options.mix or options.rules.surveys):
            grey = (np.ptp if options.mix else np.max)(grey[..., :3], axis=2)
        elif grey.ndim == 3 and (pixels.dtype.kind == "f" or pixels.itemsize == 8):
            grey = 0.299 * grey[..., 0] + 0.587 * grey[..., 1] + 0.114 * grey[..., 2]
        elif grey.ndim == 3:
            grey = (grey[..., :3] @ [19595, 38470, 7471] + 32768) // 65536
    valid = np.isfinite(grey) & ~np.isin(grey, options.ignore or ())
    valid &= True if plane.alpha is None else pixels[..., plane.alpha] != 0
    valid &= True if plane.roi is None else plane.roi != 0
    return np.where(valid, grey, np.nan)


def value_range(values, valid):
    def supported(sign):
        own, ring = np.where(valid, sign * values.astype(np.float64), -np.inf), np.ones((3, 3))
        ring[1, 1] = 0
        around = ndimage.maximum_filter(own, footprint=ring, mode="constant", cval=-np.inf)
        return sign * float(np.minimum(own, around).max())

    low, high = supported(-1), supported(1)
    return (low, high) if low < high else (float(values[valid].min()), float(values[valid].max()))


def levels(values, low, high):
    """How many edges lie below each value."""
    edges = [low + (high - low) * ((i + 1) / 256) for i in range(255)]
    return np.searchsorted(edges, values.astype(np.float64))


def classes_of(levels, window_means, pairs):
    return sum(((levels > s) | (window_means > t)).astype(np.uint8) for s, t in pairs)


def chain_score(cells, pairs, criterion):
    """As `score`, for any number of pairs."""
    parts = [[0, 0, 0] for _ in range(len(pairs) + 1)]
    for g, m, count in cells:
        part = parts[sum(g > s or m > t for s, t in pairs)]
        part[:] = part[0] + count, part[1] + g * count, part[2] + m * count
    if not all(count for count, _, _ in parts):
        return None
    total, total_grey, total_mean = map(sum, zip(*parts, strict=True))
    result = 0
    for count, grey, mean in parts:
        a = Fraction(grey, count) - Fraction(total_grey, total)
        b = Fraction(mean, count) - Fraction(total_mean, total)
        term = {"robust": abs(a * b) + a * a / 16, "trace": a * a + b * b, "mean": b * b}
        result += Fraction(count, total) * term[criterion]
    return result


def entropy_score(cells, pairs, criterion):
    """The score of a chain by an entropy criterion, or -infinity if a class is empty."""
    parts = [[] for _ in range(len(pairs) + 1)]
    for cell in cells:
        parts[sum(cell[0] > s or cell[1] > t for s, t in pairs)].append(cell)
    if not all(parts):
        return -math.inf

    def pixels(part):
        return sum(count for _, _, count in part)

    def cross_entropy(part, axis):
        mean = sum((cell[axis] + 1) * cell[2] for cell in part) / pixels(part)
        terms = ((cell[axis] + 1) * cell[2] * math.log((cell[axis] + 1) / mean) for cell in part)
        return math.fsum(terms) / pixels(cells)

    if criterion == "cross-entropy":
        left = sum(cross_entropy(part, axis) for part in parts for axis in (0, 1))
        return cross_entropy(cells, 0) + cross_entropy(cells, 1) - left
    shares = [np.array([count for _, _, count in part]) / pixels(part) for part in parts]
    if criterion == "kapur":
        return -sum(math.fsum(own * np.log(own)) for own in shares)
    q = float(criterion.partition(":")[2] or 0.8)
    entropies = [(1 - math.fsum(own**q)) / (q - 1) for own in shares]
    return (math.prod(1 + (1 - q) * own for own in entropies) - 1) / (1 - q)


def best_chain(counts, classes, criterion):
    """The best pairs and their score, from trying every chain on the occupied levels."""
    cells = [(int(g), int(m), int(counts[g, m])) for g, m in np.argwhere(counts)]
    along = [
        list(combinations_with_replacement(sorted({cell[axis] for cell in cells}), classes - 1))
        for axis in (0, 1)
    ]
    best = None, -1
    for pairs in sorted(tuple(zip(s, t, strict=True)) for s, t in product(*along)):
        found = chain_score(cells, pairs, criterion)
        if found is not None and found > best[1]:
            best = pairs, found
    return best
