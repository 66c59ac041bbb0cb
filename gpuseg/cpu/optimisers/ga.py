"""A generational genetic algorithm with binary tournaments and one elite."""

from gpuseg.cpu.optimisers.genetics import FATHER_SLOT, MOTHER_SLOT, Genetic
from gpuseg.cpu.optimisers.random import Random


class Ga(Genetic):
    def step(self, random: Random, generation: int) -> None:
        parents = self.tournament(random, MOTHER_SLOT), self.tournament(random, FATHER_SLOT)
        self.succeed(self.mate(random, *parents))
