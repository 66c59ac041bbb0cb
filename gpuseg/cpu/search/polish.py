"""The local search that follows an optimiser."""

import numpy as np

from gpuseg.cpu.search.chain import Choices, trace_chain
from gpuseg.cpu.search.score import Found, Scorer

PATCH = 16
PAIR_ROUNDS = 8
CHOICES = 128
CHAIN_ROUNDS = 16
SIDE = 11

_DOWN, _ACROSS = np.divmod(np.arange(SIDE * SIDE), SIDE)
_NEAR = np.arange(SIDE) - SIDE // 2
_FAR = np.array([-32, -16, -9, -5, -2, 0, 2, 5, 9, 16, 32])
_LEVELS = np.arange(256)
_PATCH_S, _PATCH_T = _LEVELS // PATCH - PATCH // 2, _LEVELS % PATCH - PATCH // 2


def polish_pair(scorer: Scorer, best: Found) -> Found:
    """Scan the best pair's row, its column and the patch around it, until it stays put."""
    evaluations = best.evaluations
    for _ in range(PAIR_ROUNDS):
        before = best.pairs
        s, t = divmod(before[0], 256)
        patch = (s + _PATCH_S) % 256 * 256 + (t + _PATCH_T) % 256
        best = scorer.best_pair(np.concatenate([patch, s * 256 + _LEVELS, _LEVELS * 256 + t]))
        evaluations += best.evaluations
        if best.pairs == before:
            break
    return best._replace(evaluations=evaluations)


def polish_chain(scorer: Scorer, found: Found) -> Found:
    """Offer every pair some choices and take the best chain through them, until no move helps."""
    tables, classes = scorer.tables, len(found.pairs) + 1
    greys, means = tables.occupied_greys, tables.occupied_means
    top = np.array([len(greys) - 1, len(means) - 1])[:, None, None]
    score, pairs, rounds, idle = found.score, found.pairs, 0, 0
    while rounds < CHAIN_ROUNDS and idle < len(_MOVES):
        s, t = np.divmod(pairs, 256)
        ranks = np.array([greys.searchsorted(s), means.searchsorted(t)])[:, :, None]
        corners = np.concatenate([np.zeros_like(top), ranks, top], axis=1)
        s, t = np.clip(_MOVES[rounds % len(_MOVES)](corners), 0, top)
        score, chain = _best_chain(scorer, greys[s] * 256 + means[t])
        chain = tuple(map(tables.tighten, chain))
        pairs, rounds, idle = chain, rounds + 1, idle + 1 if chain == pairs else 0
    terms = rounds * (2 * CHOICES + (classes - 2) * CHOICES**2)
    return Found(score, pairs, found.evaluations + terms // classes)


# A move takes the chain with both ends of the axes, as ranks among the occupied levels, in shape
# (2, classes + 1, 1). It gives each pair's choices, among them the pair itself.


def _along_chain(corners: np.ndarray) -> np.ndarray:
    """Anywhere on the line through all the pairs, so that a pair can pass to another class."""
    classes = corners.shape[1] - 1
    per_class = CHOICES // classes
    below, step = np.divmod(np.arange(classes * per_class), per_class)
    low, high = corners[:, below, 0], corners[:, below + 1, 0]
    return (low + (high - low) * step // per_class)[:, None].repeat(classes - 1, axis=1)


def _between_neighbours(corners: np.ndarray) -> np.ndarray:
    low, high = corners[:, :-2], corners[:, 2:]
    grid = low + (high - low) * np.array([_DOWN, _ACROSS])[:, None] // (SIDE - 1)
    return np.concatenate([grid, corners[:, 1:-1]], axis=2)


def _far_patch(corners: np.ndarray) -> np.ndarray:
    return corners[:, 1:-1] + np.array([_FAR[_DOWN], _FAR[_ACROSS]])[:, None]


def _near_patch(corners: np.ndarray) -> np.ndarray:
    return corners[:, 1:-1] + np.array([_NEAR[_DOWN], _NEAR[_ACROSS]])[:, None]


_MOVES = _along_chain, _between_neighbours, _far_patch, _near_patch


def _best_chain(scorer: Scorer, choices: np.ndarray) -> tuple[float, tuple[int, ...]]:
    """The best chain that takes its pair `j` from row `j` of `choices`."""
    layers: list[Choices] = []
    for pairs in map(np.unique, choices[::-1]):
        moments = scorer.moments(pairs)
        if layers:
            outer_pairs, outer, outer_above = layers[-1]
            terms = scorer.terms(*(outer[:, None] - moments[:, :, None]))
            encloses = (outer_pairs >= pairs[:, None]) & (outer_pairs % 256 >= pairs[:, None] % 256)
            sums = np.where(encloses, terms, -np.inf) + outer_above
            above = np.fmax.reduce(sums, axis=1, initial=-np.inf)
        else:
            above = np.fmax(scorer.top_terms(moments), -np.inf)
        layers.append((pairs, moments, above))
    return trace_chain(scorer, layers[::-1])
