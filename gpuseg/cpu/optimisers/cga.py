"""A cellular genetic algorithm: each cell of a torus mates with the fitter of two neighbours."""

from gpuseg.cpu.optimisers.genetics import FATHER_SLOT, Genetic
from gpuseg.cpu.optimisers.random import Random, below, high, low


class Cga(Genetic):
    def start(self, random: Random) -> None:
        self._around = self.neighbours()

    def step(self, random: Random, generation: int) -> None:
        bits = self.draw(random, FATHER_SLOT)
        one = below(high(bits), 4)
        other = (one + 1 + below(low(bits), 3)) % 4
        cells = self.everyone
        fathers = self.fitter(self._around[cells, one], self._around[cells, other])
        children = self.mate(random, cells, fathers)
        fitness = self.evaluate(children)
        self.replace_where(fitness >= self.fitness, children, fitness)
