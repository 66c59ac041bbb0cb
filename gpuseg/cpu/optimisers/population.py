"""What an optimiser works on. Optimisers maximise over the unit cube."""

import abc
from typing import Protocol

import numpy as np

from gpuseg.cpu.optimisers.random import Random
from gpuseg.optimisation.registry import Plan


class Objective(Protocol):
    @property
    def starts(self) -> np.ndarray:
        """Where the first few individuals start: shape (few, dimensions), and few may be 0.

        Its width and dtype, float64 or float32, are those of all points.
        """

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The float64 fitness of each row. NaN counts as -infinity."""


class Search(abc.ABC):
    """One run. An optimiser derives from this, and adds `step`."""

    points: np.ndarray  # (population, dimensions); for a swarm, its best positions.
    fitness: np.ndarray
    trace: np.ndarray  # The best fitness up to each generation; empty unless asked for.

    def __init__(self, objective: Objective, plan: Plan) -> None:
        self._objective = objective
        self._starts = objective.starts[: plan.population]
        self.plan = plan
        self.size, self.dimensions = plan.population, self._starts.shape[1]
        self.dtype = self._starts.dtype
        self.everyone = np.arange(self.size)

    def populate(self, random: Random) -> None:
        self.points = self.scatter(random)
        self.points[: len(self._starts)] = self._starts
        self.start(random)
        self.fitness = self.evaluate(self.points)

    def scatter(self, random: Random) -> np.ndarray:
        """Choose where the individuals start."""
        return random.pairs(self.size, self.dimensions, self.dtype)[0].copy()

    def start(self, random: Random) -> None:  # noqa: B027
        """Fill the optimiser's own arrays."""

    @abc.abstractmethod
    def step(self, random: Random, generation: int) -> None:
        """Make a generation with `plan.breeders` evaluations, never losing the best point."""

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        return np.fmax(self._objective(points), -np.inf)

    def neighbours(self) -> np.ndarray:
        """Two on a ring; else four, on a torus wound as a helix, so that any size fits."""
        width = self.plan.torus_width
        offsets = [-1, 1] if self.plan.topology == "ring" else [-1, 1, -width, width]
        return (self.everyone[:, None] + offsets) % self.size

    def replace_where(self, wanted: np.ndarray, points: np.ndarray, fitness: np.ndarray) -> None:
        np.copyto(self.points, points, where=wanted[:, None])
        np.copyto(self.fitness, fitness, where=wanted)


def confine(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """`np.clip`, at a third of its cost on small arrays."""
    return np.minimum(np.maximum(values, low), high)
