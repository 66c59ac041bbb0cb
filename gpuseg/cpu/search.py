"""The searches for the best threshold pair."""

import numpy as np

from gpuseg.cpu import pso
from gpuseg.cpu.objective import Candidate, ThresholdObjective, best_candidate
from gpuseg.options import Options

PATCH = 16
POLISH_ROUNDS = 8

_LEVELS = np.arange(256)
_PATCH_S, _PATCH_T = _LEVELS // PATCH - PATCH // 2, _LEVELS % PATCH - PATCH // 2


def search(objective: ThresholdObjective, options: Options) -> Candidate:
    if options.search == "exact":
        return objective.best_of(np.arange(256 * 256))
    points, scores = pso.fly(objective, options.particles, options.steps, options.seed)
    return polish(objective, best_candidate(scores, objective.decode(points)))


def polish(objective: ThresholdObjective, best: Candidate) -> Candidate:
    """Scan the best pair's row, its column and the patch around it, until it stays put."""
    for _ in range(POLISH_ROUNDS):
        before = best.pair
        s, t = divmod(before, 256)
        patch = (s + _PATCH_S) % 256 * 256 + (t + _PATCH_T) % 256
        best = objective.best_of(np.concatenate([patch, s * 256 + _LEVELS, _LEVELS * 256 + t]))
        if best.pair == before:
            break
    return best
