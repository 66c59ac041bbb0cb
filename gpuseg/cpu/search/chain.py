"""The last step of a dynamic programme over pairs: reading off the best chain."""

from collections.abc import Sequence

import numpy as np

from gpuseg.cpu.search.score import Scorer
from gpuseg.method.criteria import TIE

# The choices for one pair: their numbers, their moments, and the most that can be added above each.
Choices = tuple[np.ndarray, np.ndarray, np.ndarray]


def trace_chain(scorer: Scorer, layers: Sequence[Choices]) -> tuple[float, tuple[int, ...]]:
    """The best score, and of the chains that tie for it the smallest, first pair first."""
    chain: list[int] = []
    best = slack = 0.0
    lower, previous = np.zeros((3, 1)), 0
    for pairs, moments, above in layers:
        encloses = (pairs >= previous) & (pairs % 256 >= previous % 256)
        scores = np.where(encloses, scorer.terms(*(moments - lower)), -np.inf) + above
        top = float(np.fmax.reduce(scores))
        if not chain:
            best, slack = top, top * TIE
        tied = np.flatnonzero(scores >= top - slack)
        index = tied[pairs[tied].argmin()]
        lower, previous = moments[:, index, None], int(pairs[index])
        chain.append(previous)
    return best, tuple(chain)
