"""Central Force Optimization, after Formato: each probe falls toward all the fitter ones."""

import numpy as np

from gpuseg.cpu.optimisers.population import Search, confine
from gpuseg.cpu.optimisers.random import Random

SHRINK_EVERY = 20
GRAVITY = 2
NEAREST = 2.0**-100

_PAIRED_GENES = 1 << 16  # Differences held at a time.


class Cfo(Search):
    def scatter(self, random: Random) -> np.ndarray:
        """Along lines parallel to the axes, which cross at the run's only random point."""
        points = random.pairs(1, self.dimensions, self.dtype)[0].repeat(self.size, axis=0)
        along = (self.everyone.astype(self.dtype) + 0.5) / self.size
        points[self.everyone, self.everyone % self.dimensions] = along
        return points

    def start(self, random: Random) -> None:
        self._low = np.zeros(self.dimensions, self.dtype)
        self._high = self._low + 1

    def step(self, random: Random, generation: int) -> None:
        leader = self.fitness.argmax()
        if generation % SHRINK_EVERY == 0:
            self._low = (self._low + self.points[leader]) * 0.5
            self._high = (self._high + self.points[leader]) * 0.5
        low, high = self._low, self._high
        fraction = self.dtype.type((generation + 8) % 19 + 1) * 0.05
        moved = self.points + self._pulls() * (GRAVITY / self.size)
        inside = confine(self.points, low, high)
        points = np.where(moved > high, high - fraction * (high - inside), moved)
        points = np.where(moved < low, low + fraction * (inside - low), points)
        self.replace_where(self.everyone != leader, points, self.evaluate(points))

    def _pulls(self) -> np.ndarray:
        """Sums run along leading axes, where NumPy adds in order, as one GPU thread does."""
        top = self.fitness.max()
        bottom = self.fitness.min(initial=top, where=self.fitness > -np.inf)
        own = np.maximum(self.fitness, bottom)
        genes = np.ascontiguousarray(self.points.T)
        pulls = np.zeros_like(genes)
        at_once = max(_PAIRED_GENES // genes.size, 1)
        for first in range(0, self.size, at_once):
            others = slice(first, first + at_once)
            with np.errstate(all="ignore"):  # An infinite range gives NaN or infinity.
                lead = self.fitness[others, None] - own
                mass = (lead * (1 / (top - bottom))).astype(self.dtype)
            mass = np.where((mass > 0) & (mass < 2), mass, 0)
            toward = np.subtract(self.points[others, :, None], genes, order="C")
            toward *= (mass * mass / ((toward * toward).sum(axis=1) + NEAREST))[:, None]
            toward[0] += pulls
            pulls = toward.sum(axis=0)
        return pulls.T
