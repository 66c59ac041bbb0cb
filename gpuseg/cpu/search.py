"""The searches for the best threshold pair."""

import numpy as np

from gpuseg.cpu import pso
from gpuseg.cpu.exact import exact
from gpuseg.cpu.objective import ThresholdObjective
from gpuseg.cpu.score import Found, Scorer
from gpuseg.options import Options
from gpuseg.results import Trace
from gpuseg.searches import effort

PATCH = 16
POLISH_ROUNDS = 8

_LEVELS = np.arange(256)
_PATCH_S, _PATCH_T = _LEVELS // PATCH - PATCH // 2, _LEVELS % PATCH - PATCH // 2


def search(scorer: Scorer, options: Options) -> tuple[Found, Trace | None]:
    if options.classes > 2:
        return exact(scorer, options.classes), None
    objective = ThresholdObjective(scorer)
    particles, steps = effort(options.particles, options.steps)
    points, _ = pso.fly(objective, particles, steps, options.seed)
    best = scorer.best_pair(objective.decode(points))._replace(evaluations=particles * (steps + 1))
    return polish(scorer, best), None


def polish(scorer: Scorer, best: Found) -> Found:
    """Scan the best pair's row, its column and the patch around it, until it stays put."""
    evaluations = best.evaluations
    for _ in range(POLISH_ROUNDS):
        before = best.pairs
        s, t = divmod(before[0], 256)
        patch = (s + _PATCH_S) % 256 * 256 + (t + _PATCH_T) % 256
        best = scorer.best_pair(np.concatenate([patch, s * 256 + _LEVELS, _LEVELS * 256 + t]))
        evaluations += best.evaluations
        if best.pairs == before:
            break
    return best._replace(evaluations=evaluations)
