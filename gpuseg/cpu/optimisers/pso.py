"""A synchronous constriction swarm. The population holds each particle's best position."""

import numpy as np

from gpuseg.cpu.optimisers.population import Search, confine
from gpuseg.cpu.optimisers.random import Random

INERTIA = 0.72984
PULL = 1.49618
TOP_SPEED = 0.5
REBOUND = -0.5  # Without it, in many dimensions some always stick to a wall.


class Pso(Search):
    def start(self, random: Random) -> None:
        self._position = self.points.copy()
        self._velocity = (random.pairs(self.size, self.dimensions, self.dtype)[1] - self.points) / 2
        self._circles = np.column_stack([self.everyone, self.neighbours()])

    def step(self, random: Random, generation: int) -> None:
        self.move(slice(None), random.pairs(self.size, self.dimensions, self.dtype))

    def move(self, particles: slice, draws: np.ndarray) -> None:
        best, best_fitness = self.points[particles], self.fitness[particles]
        position = self._position[particles]
        guide = self.points.take(self._guides(particles), axis=0)
        pull = draws[0, particles] * (best - position) + draws[1, particles] * (guide - position)
        velocity = confine(INERTIA * self._velocity[particles] + PULL * pull, -TOP_SPEED, TOP_SPEED)
        free = position + velocity
        position = confine(free, 0.0, 1.0)
        velocity[position != free] *= REBOUND
        self._position[particles], self._velocity[particles] = position, velocity

        fitness = self.evaluate(position)
        better = fitness > best_fitness
        np.copyto(best, position, where=better[:, None])
        np.copyto(best_fitness, fitness, where=better)

    def _guides(self, particles: slice) -> np.ndarray:
        if self.plan.topology == "global":
            leader = self.fitness.argmax()
            behind = self.fitness[particles] < self.fitness[leader]
            return np.where(behind, leader, self.everyone[particles])
        circles = self._circles[particles]
        return circles[self.everyone[: len(circles)], self.fitness[circles].argmax(axis=1)]
