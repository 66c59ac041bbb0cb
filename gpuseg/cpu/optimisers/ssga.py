"""A steady-state genetic algorithm. A child may replace the worst of its breeder's four cells."""

import numpy as np

from gpuseg.cpu.optimisers.genetics import FATHER_SLOT, MOTHER_SLOT, Genetic
from gpuseg.cpu.optimisers.random import Random


class Ssga(Genetic):
    def start(self, random: Random) -> None:
        self._breeders = self.everyone[: self.plan.breeders]
        rounds = np.arange(self.plan.optimiser.cells_per_child)[:, None]
        cells = self._breeders + rounds * self.plan.breeders
        self._cells = np.where(cells < self.size, cells, self._breeders)

    def step(self, random: Random, generation: int) -> None:
        parents = self.tournament(random, MOTHER_SLOT), self.tournament(random, FATHER_SLOT)
        children = self.mate(random, *parents)
        fitness = self.evaluate(children)
        losers = self._cells[self.fitness[self._cells].argmin(axis=0), self._breeders]
        won = fitness >= self.fitness[losers]
        self.points[losers[won]], self.fitness[losers[won]] = children[won], fitness[won]
