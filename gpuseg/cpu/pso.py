"""A synchronous constriction swarm on a von Neumann torus, maximising over the unit cube."""

import functools
import math
from typing import Protocol

import numpy as np

from gpuseg.cpu.random import uniform_pairs

INERTIA = 0.72984
PULL = 1.49618
TOP_SPEED = 0.5

# Every image of a batch draws the same numbers.
_draws = functools.lru_cache(maxsize=256)(uniform_pairs)


class Objective(Protocol):
    dimensions: int

    def __call__(self, points: np.ndarray) -> np.ndarray: ...

    def safe_point(self) -> np.ndarray: ...


def fly(
    objective: Objective, particles: int, steps: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's best position and its score, after `steps` moves."""
    own = np.arange(particles)
    width = math.isqrt(particles)
    neighbours = (own[:, None] + np.array([0, -1, 1, -width, width])) % particles

    position, aim = _draws(seed, 0, particles, objective.dimensions).copy()
    position[0] = objective.safe_point()
    velocity = (aim - position) * 0.5
    best, best_score = position.copy(), objective(position)
    for step in range(1, steps + 1):
        leader = best[neighbours[own, best_score[neighbours].argmax(axis=1)]]
        r1, r2 = _draws(seed, step, particles, objective.dimensions)
        velocity = INERTIA * velocity + PULL * (r1 * (best - position) + r2 * (leader - position))
        velocity = np.minimum(np.maximum(velocity, -TOP_SPEED), TOP_SPEED)
        position = np.minimum(np.maximum(position + velocity, 0.0), 1.0)
        score = objective(position)
        better = score > best_score
        np.copyto(best, position, where=better[:, None])
        np.copyto(best_score, score, where=better)
    return best, best_score
