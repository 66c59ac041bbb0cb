"""The generational genetic algorithm over Gray-coded bit strings, stored as their points."""

import numpy as np

from gpuseg.cpu.optimisers import genetics
from gpuseg.cpu.optimisers.population import confine
from gpuseg.cpu.optimisers.random import Random, below, high, low

BITS = 20
STEPS = 1 << BITS


class GaBinary(genetics.Genetic):
    def step(self, random: Random, generation: int) -> None:
        strings = _encode(self.points)
        mothers = strings[self.tournament(random, genetics.MOTHER_SLOT)]
        fathers = strings[self.tournament(random, genetics.FATHER_SLOT)]
        length = self.dimensions * BITS
        crossover = self.draw(random, genetics.CROSSOVER_SLOT)
        crossing = low(crossover) < genetics.CROSSOVER_BELOW
        cut = np.where(crossing, below(high(crossover), length), length)

        ends = np.arange(1, self.dimensions + 1) * BITS
        paternal = (1 << confine(ends - cut[:, None], 0, BITS)) - 1
        bits = random.gene_bits(self.size, self.dimensions)
        flips = self.mutates(bits) << below(high(bits), BITS)
        self.succeed(_decode((mothers & ~paternal | fathers & paternal) ^ flips, self.dtype))


def _encode(points: np.ndarray) -> np.ndarray:
    steps = np.minimum((points * STEPS).astype(np.int32), STEPS - 1)
    return steps ^ steps >> 1


def _decode(gray: np.ndarray, dtype: np.dtype) -> np.ndarray:
    for doubling in range(BITS.bit_length()):
        gray ^= gray >> (1 << doubling)
    return (gray.astype(dtype) + 0.5) / STEPS
