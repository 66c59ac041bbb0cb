"""A user's own optimiser, held to the same problem and budget as gpuseg's."""

import inspect
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpuseg.comparison.pictures import Picture
from gpuseg.compute.search.runs import gene_count
from gpuseg.compute.search.tables import sum_terms, tabulated
from gpuseg.compute.slots import Slots
from gpuseg.cpu.queue import HostQueue
from gpuseg.errors import UsageError
from gpuseg.method.criteria import score_of
from gpuseg.method.options import Options
from gpuseg.optimisation.script import blaming, definitions


class Run(NamedTuple):
    """What one run of any search came to."""

    chain: Any  # Its best pairs, each as 256 s + t.
    spent: Any  # The evaluations at some moments, of which the last is its end,
    sums: Any  # and the best sum of terms up to each.
    ms: float


class _Spent(BaseException):
    """The budget is used up. An optimiser's own `except Exception` lets this pass."""


class OwnSearch(NamedTuple):
    name: str
    path: str  # The file whose lines errors name.
    function: Callable[..., Any]

    @staticmethod
    def of(given: Any) -> "OwnSearch":
        """Take a function, or the path of a Python file that defines `search`."""
        if callable(given):
            code = getattr(inspect.unwrap(getattr(given, "func", given)), "__code__", None)
            name = getattr(given, "__name__", type(given).__name__)
            return OwnSearch(name, code.co_filename if code else name, given)
        if not callable(function := definitions(path := os.fspath(given)).get("search")):
            raise UsageError(f"{path} must define search(objective, bounds, evaluations, seed)")
        return OwnSearch(path, path, function)

    def runs(self, picture: Picture, options: Options, count: int) -> list[Run | str]:
        """Run it on the host with `count` seeds. In place of a run that fails stands the reason."""
        slots = tabulated(HostQueue(), [picture.histogram], options)
        seeds = range(options.seed, options.seed + count)
        return [self._run(_Objective(picture, slots, options), seed) for seed in seeds]

    def _run(self, objective: "_Objective", seed: int) -> Run | str:
        bounds = [(float(low), float(high)) for low, high in objective.bounds.T]
        started = time.perf_counter()
        try:
            with suppress(_Spent):
                blaming(self.path, self.function, objective, bounds, objective.budget, seed)
        except UsageError as error:
            return str(error)
        if not objective.spent:
            return f"{self.name} never called the objective"
        ms = (time.perf_counter() - started) * 1e3
        return Run(objective.best, np.array(objective.spent), np.array(objective.sums), ms)


class _Objective:
    """Scores points, as `PlainObjective` in kernels/search/runs.cu does, and keeps the best."""

    def __init__(self, picture: Picture, slots: Slots, options: Options) -> None:
        self._picture, self._slots, self._options = picture, slots, options
        self._queue = HostQueue()
        self.budget = self._left = options.evaluations or 0
        by_axis = picture.bounds.reshape(2, 2).repeat(options.classes - 1, axis=1)
        self.bounds = by_axis[:, : gene_count(options)]
        self.best: Any = None
        self.spent: list[int] = []
        self.sums: list[float] = []

    def __call__(self, population: Any) -> Any:
        options, genes, given = self._options, self.bounds.shape[1], np.asarray(population, float)
        if given.ndim not in (1, 2) or given.shape[-1] != genes:
            raise ValueError(f"the objective takes shape (n, {genes}), not {given.shape}")
        if np.isnan(given).any():
            raise ValueError("the objective was given NaN")
        points = given.reshape(-1, genes)
        levels = (points[: self._left].clip(*self.bounds) + 0.5).astype(np.int32)
        by_axis = np.sort(levels.reshape(-1, genes // (options.classes - 1), options.classes - 1))
        chains = 256 * by_axis[:, 0] + by_axis[:, -1]
        sums = sum_terms(self._queue, self._slots, chains, options)
        if len(sums):
            self._note(chains, sums)
        if len(sums) < len(points):
            raise _Spent
        pixels = self._picture.levels.size
        scores = score_of(np.maximum(sums, 0), pixels, options.criterion, options.window)
        return scores if given.ndim == 2 else float(scores[0])

    def _note(self, chains: np.ndarray, sums: np.ndarray) -> None:
        self._left -= len(sums)
        leader, best = sums.argmax(), self.sums[-1] if self.sums else None
        if best is None or sums[leader] > best:
            self.best, best = chains[leader], sums[leader]
        self.spent.append(self.budget - self._left)
        self.sums.append(best)
