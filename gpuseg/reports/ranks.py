"""Friedman's test and Wilcoxon's rank-sum test, as SciPy has them. It takes a second to import."""

import math

import numpy as np


def _ranks(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the ranks from 1, shared among equals, and the sum of t^3 - t over the ties."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places], float((counts**3.0 - counts).sum())


def rank_sum_test(one: np.ndarray, other: np.ndarray) -> tuple[float, bool]:
    """Return the two-sided p by the normal approximation, and whether `one` tends to be lower."""
    ranks, ties = _ranks(np.concatenate([one, other]))
    count = len(ranks)
    excess = ranks[: len(one)].sum() - len(one) * (count + 1) / 2
    variance = len(one) * len(other) / 12 * (count + 1 - ties / (count * (count - 1)))
    if abs(excess) <= 0.5:
        return 1.0, False
    return math.erfc((abs(excess) - 0.5) / math.sqrt(2 * variance)), bool(excess < 0)


def friedman_test(table: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each column's mean rank within the rows, 1 for the lowest, and the test's p."""
    rows, columns = table.shape
    ranks, ties = zip(*map(_ranks, table), strict=True)
    means = np.mean(ranks, axis=0)
    if not (spread := float(((means - (columns + 1) / 2) ** 2).sum())):
        return means, 1.0
    untied = 1 - sum(ties) / (rows * columns * (columns**2 - 1))
    return means, _chi_square_tail(
        12 * rows * spread / (columns * (columns + 1)) / untied, columns - 1
    )


def _chi_square_tail(value: float, freedom: int) -> float:
    half, is_odd = value / 2, freedom % 2
    powers = (step + is_odd / 2 for step in range(freedom // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return sum(terms) + is_odd * math.erfc(math.sqrt(half))
