"""Runs every search on a batch of pictures."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpuseg.comparison.own import OwnSearch, Run
from gpuseg.comparison.pictures import Picture
from gpuseg.compute.layouts import Unit
from gpuseg.compute.queue import Queue
from gpuseg.compute.search import exact, runs, solution, tables
from gpuseg.compute.slots import SCAN_PARTS, SOLUTION
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS
from gpuseg.optimisation.registry import OPTIMISERS
from gpuseg.system.parallel import in_parallel

Search = str | OwnSearch


def units(searches: Sequence[Search], options: Options) -> list[Unit]:
    """List all that the card must compile."""
    named = [runs.unit(each) for each in searches if isinstance(each, str) and each in OPTIMISERS]
    found = [tables.variant(unit, options) for unit in (exact.UNIT, *named)]
    return found + [tables.WEIGHTS] * options.is_entropic


class Experiment:
    """Some pictures, whose tables lie on a device."""

    def __init__(self, queue: Queue, pictures: Sequence[Picture], options: Options) -> None:
        self._queue, self._pictures = queue, pictures
        self._slots = tables.tabulated(queue, [each.histogram for each in pictures], options)
        self._bounds = np.array([each.bounds for each in pictures])

    def optima(self, options: Options) -> list[tuple[float, Run]]:
        """Run the exact search on each picture, and return the best sum of terms with the run."""
        options, used = replace(options, search="exact"), len(self._pictures)
        where, parts = (self._queue, self._slots, used), SCAN_PARTS if options.classes == 2 else 1
        launches = [
            *exact.launches(*where, options),
            *solution.launches(*where, options, OWN_LEVELS, parts),
        ]
        self._queue.wait()
        started = time.perf_counter()
        for launch in launches:
            launch()
        self._queue.wait()
        ms, found = (time.perf_counter() - started) * 1e3 / used, []
        answers = self._slots.host_solutions[: used * SOLUTION.size]
        for own in solution.unpack(answers, options.classes):
            chain = np.array([256 * cut.s + cut.t for cut in own.cuts])
            run = Run(chain, np.array([own.evaluations]), np.array([own.score]), ms)
            found.append((own.optimum, run))
        return found

    def optimised(self, settings: Sequence[Options], count: int) -> Iterator[list[list[Run]]]:
        """Yield for each of the settings `count` runs on each picture.

        The card takes all pictures in one launch, and the host gives each to a thread.
        """
        queue, used = self._queue, len(self._pictures)
        step, each = (1, in_parallel) if queue.is_host else (used, map)

        def run(task: tuple[Options, int]) -> list[list[Run]]:
            options, first = task
            bounds, plan = self._bounds[first : first + step], options.plan
            found = runs.run(queue, self._slots, first, bounds, options, count)
            spent = plan.population + plan.breeders * np.arange(plan.generations + 1)
            return [
                [Run(chain, spent, trace, found.ms) for chain, trace in zip(*own, strict=True)]
                for own in zip(found.chains, found.traces, strict=True)
            ]

        if not queue.is_host:  # A kernel's first launch loads it, which is not to be timed.
            for options in {options.search: options for options in settings}.values():
                run((replace(options, evaluations=options.particles), 0))
        tasks = [(options, first) for options in settings for first in range(0, used, step)]
        by_picture: list[list[Run]] = []
        for part in each(run, tasks):
            if len(by_picture := by_picture + part) == used:
                yield by_picture
                by_picture = []
