"""Selection, crossover and mutation, bit for bit as in kernels/optimisers/genetics.cuh."""

import numpy as np

from gpuseg.cpu.optimisers.population import Search, confine
from gpuseg.cpu.optimisers.random import Random, below, high, low

CROSSOVER_BELOW = int(0.9 * 2**32)
MOTHER_SLOT, FATHER_SLOT, CROSSOVER_SLOT, MUTATION_SLOTS = range(4)

_THIRDS = np.array([0, 21, 42], np.uint64)[:, None, None]


class Genetic(Search):
    def draw(self, random: Random, slot: int) -> np.ndarray:
        """64 bits for each breeder."""
        return random.bits(self.everyone[: self.plan.breeders], self.dimensions + slot)

    def fitter(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(self.fitness[other] > self.fitness[one], other, one)

    def tournament(self, random: Random, slot: int) -> np.ndarray:
        bits = self.draw(random, slot)
        return self.fitter(below(high(bits), self.size), below(low(bits), self.size))

    def mutates(self, bits: np.ndarray) -> np.ndarray:
        return bits & 0xFFFFFF < 0x1000000 // self.dimensions

    def mate(self, random: Random, mothers: np.ndarray, fathers: np.ndarray) -> np.ndarray:
        """Simulated binary crossover of index 2 on half of the genes, then polynomial mutation."""
        bits = random.gene_bits(len(mothers), self.dimensions)
        flags = (bits >> 24).astype(np.uint8)
        most = np.maximum(np.maximum(bits >> 28 & 4095, bits >> 40 & 4095), bits >> 52)
        root = (most.astype(self.dtype) + 0.5) * 2.0**-12
        one, other = self.points[mothers], self.points[fathers]
        offset = np.where(flags & 8, 1 / root, root) * np.where(flags & 4, one - other, other - one)
        crossing = low(self.draw(random, CROSSOVER_SLOT)) < CROSSOVER_BELOW
        children = np.where(crossing[:, None] & (flags & 2 > 0), (one + other + offset) * 0.5, one)

        child, gene = mutants = np.nonzero(self.mutates(bits))
        slots = self.dimensions + MUTATION_SLOTS + 7 * gene + np.arange(7)[:, None]
        least = (random.bits(child, slots) >> _THIRDS & 2**21 - 1).min(axis=(0, 1))
        size = (least.astype(self.dtype) + 0.5) * 2.0**-21
        children[mutants] += np.where(flags[mutants] & 1, size, -size)
        return confine(children, 0.0, 1.0)

    def succeed(self, children: np.ndarray) -> None:
        """Children take every cell, but the leader gives way only to one that is not worse."""
        fitness = self.evaluate(children)
        taken = (self.everyone != self.fitness.argmax()) | (fitness >= self.fitness)
        self.replace_where(taken, children, fitness)
