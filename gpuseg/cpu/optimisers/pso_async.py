"""The swarm without barriers. NumPy has no races, so interleaved groups take turns instead."""

from gpuseg.cpu.optimisers.pso import Pso
from gpuseg.cpu.optimisers.random import Random

GROUPS = 3


class PsoAsync(Pso):
    def step(self, random: Random, generation: int) -> None:
        draws = random.pairs(self.size, self.dimensions, self.dtype)
        for group in range(min(GROUPS, self.size)):
            self.move(slice(group, None, GROUPS), draws)
