"""The registry of optimisers, and the plan of one run. Free of NumPy, so `--help` is quick."""

import math

from gpuseg.errors import UsageError
from gpuseg.system.structs import frozen

TOPOLOGIES = ("von-neumann", "ring", "global")  # As in kernels/optimisers/population.cuh.


@frozen()
class Optimiser:
    """An optimiser. The name `ga-binary` means `GaBinary`, in kernels/optimisers/ga_binary.cuh."""

    name: str
    population: int  # The default on functions.
    own_arrays: int = 0  # Values that it keeps for each gene, besides the gene.
    topologies: tuple[str, ...] = ()  # The first is the default.
    ranked: bool = False  # It needs to know the fittest individual.
    genetic: bool = False  # It narrows its windows on mixed-integer problems.
    synchronous: bool = True  # And so repeatable.
    cells_per_child: int = 1
    most_individuals: int = 1 << 20

    @property
    def stem(self) -> str:
        return self.name.replace("-", "_")

    @property
    def type_name(self) -> str:
        return self.name.title().replace("-", "")

    @property
    def macros(self) -> tuple[str, ...]:
        """Return the macros that select this optimiser in kernels/optimisers/trials.cuh."""
        return f"OPTIMISER_STEM={self.stem}", f"OPTIMISER={self.type_name}"

    def breeders(self, population: int) -> int:
        """Return the number of evaluations in each generation after the first."""
        return -(-population // self.cells_per_child)


# setup.py reads the names from here, to compile each optimiser for the host.
OPTIMISERS = {
    optimiser.name: optimiser
    for optimiser in (
        Optimiser("pso", 64, own_arrays=2, topologies=TOPOLOGIES),
        Optimiser("pso-async", 64, own_arrays=2, topologies=TOPOLOGIES[:2], synchronous=False),
        Optimiser("cga", 64, genetic=True),
        Optimiser("ga", 64, genetic=True, ranked=True),
        Optimiser("ga-binary", 64, genetic=True, ranked=True),
        Optimiser("ssga", 128, genetic=True, cells_per_child=4),
        Optimiser("cfo", 256, own_arrays=2, ranked=True, most_individuals=4096),
        Optimiser("de", 64, ranked=True),
    )
}


@frozen()
class Plan:
    """One run: the start, which is generation 0, and `generations` more."""

    optimiser: Optimiser
    population: int
    generations: int
    seed: int = 0
    topology: str | None = None  # The optimiser's default.

    def __post_init__(self) -> None:
        name, topologies = self.optimiser.name, self.optimiser.topologies
        if self.topology is None:
            object.__setattr__(self, "topology", (topologies or TOPOLOGIES)[0])
        elif self.topology not in (topologies or TOPOLOGIES[:1]):
            choices = f"takes {' or '.join(topologies)}" if topologies else "has no choice of them"
            raise UsageError(f"topology cannot be {self.topology!r}: {name} {choices}")
        if self.population > (most := self.optimiser.most_individuals):
            raise UsageError(f"{name} takes at most {most} individuals, not {self.population}")

    @property
    def breeders(self) -> int:
        return self.optimiser.breeders(self.population)

    @property
    def evaluations(self) -> int:
        return self.population + self.generations * self.breeders

    @property
    def torus_width(self) -> int:
        return math.isqrt(self.population)

    @property
    def ranked(self) -> bool:
        return self.optimiser.ranked or self.topology == "global"

    def arguments(self) -> tuple[int, ...]:
        """Return the values for the fields of the kernels' `Plan`."""
        shape = self.population, self.generations, self.breeders, self.torus_width
        place = list(OPTIMISERS).index(self.optimiser.name)
        return self.seed, *shape, TOPOLOGIES.index(self.topology), self.ranked, place

    def memory_bytes(
        self, dimensions: int, gene_bytes: int = 8, lanes: int = 1, *, on_host: bool
    ) -> int:
        """Return the size of the kernels' `Population`, which is a multiple of 16."""
        row = dimensions if lanes == 1 else -(-dimensions // 8) * 8
        genes = (2 + on_host + self.optimiser.own_arrays) * self.population * row * gene_bytes
        return 16 + 32 * self.population + -(-genes // 16) * 16
