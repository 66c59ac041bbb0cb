"""A whole comparison: its settings, the order of its work, and a record of each run."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from typing import Any

import numpy as np

from gpuseg import backend as backends
from gpuseg.comparison.experiment import Experiment, Search, units
from gpuseg.comparison.fidelity import Fidelity
from gpuseg.comparison.own import OwnSearch, Run
from gpuseg.comparison.pictures import Picture
from gpuseg.compute.queue import Queue
from gpuseg.cpu.queue import HostQueue
from gpuseg.errors import DeviceMemoryError, InputError
from gpuseg.method.criteria import score_of
from gpuseg.method.effort import GPU_START_SECONDS, TOO_SMALL
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.results import gap_to
from gpuseg.optimisation.registry import OPTIMISERS
from gpuseg.pipeline.device import DirectDevice
from gpuseg.reports.console import one_line
from gpuseg.reports.records import Record
from gpuseg.system import compiled
from gpuseg.system.parallel import in_parallel

Source = tuple[str, Callable[[], Plane]]  # A name, and how to read the picture.
_PICTURES_AT_ONCE = 16
_PIXELS_PER_TASK = 1 << 23  # Of PSNR and SSIM.
_EVALUATION_SECONDS = 2e-7  # On one core.
_MEASURED = "thresholds", "score", "optimum", "gap", "evaluations", "psnr", "ssim", "ms"


@dataclass
class _Problem:
    """One picture with one number of classes."""

    picture: Picture
    options: Options
    optimum: float
    runs: dict[str, Sequence[Run | str]]  # By search. In place of a failed run stands the reason.


class Study:
    """Checked settings and, after `run`, what came of them. All runs share the `options`."""

    def __init__(
        self,
        options: Options,
        classes: Sequence[int],
        searches: dict[str, Search],
        runs: int,
        history: bool,
    ) -> None:
        self.options, self.classes, self._searches = options, classes, searches
        self._runs, self._history = runs, history
        self._settings = [
            replace(options, classes=count, search=search)
            for count, search in product(classes, searches.values())
            if isinstance(search, str) and search in OPTIMISERS
        ]
        self.records: list[Record] = []
        self.core_ms: dict[str, float] = {}  # With a GPU: one core's time for a run.

    def run(self, sources: Sequence[Source], device: str, progress: Callable[[float], Any]) -> None:
        """Do all runs, and tell `progress` the share that is done."""
        options, runs = self.options, self._runs
        each = sum(own.plan.evaluations for own in self._settings)
        seconds = len(sources) * runs * each * _EVALUATION_SECONDS / compiled.threads
        is_small = device == "auto" and options.window == 1 and seconds < GPU_START_SECONDS
        backend = backends.choose("cpu" if is_small else device, Options.window)
        self.title = (
            f"Criterion {options.criterion}, window {options.window}: {runs} run{'s' * (runs > 1)} "
            f"of {options.evaluations:,} evaluations, population {options.particles}, "
            f"on {TOO_SMALL if is_small else backend.description}"
        )
        self._progress, self._done, self._said = progress, 0.0, set[str]()
        # Searching is taken for one half of the work, and measuring for the other.
        self._cell = 0.5 / (len(sources) * len(self.classes) * len(self._searches))
        with DirectDevice(backend) as direct, direct.workspace:
            direct.workspace.queue.load(units([*self._searches.values()], options))
            for first in range(0, len(sources), _PICTURES_AT_ONCE):
                self._do_batch(direct.workspace.queue, sources[first : first + _PICTURES_AT_ONCE])

    def _do_batch(self, queue: Queue, sources: Sequence[Source]) -> None:
        loaded = [*in_parallel(self._read, sources)]
        pictures = [own for own in loaded if isinstance(own, Picture)]
        problems = self._search(queue, pictures) if pictures else {}
        measures = dict(zip(problems, self._measure([*problems.values()]), strict=True))
        for ((name, _), own), classes in product(zip(sources, loaded, strict=True), self.classes):
            if isinstance(own, Picture) and (own, classes) in problems:
                self._add_runs(name, problems[own, classes], measures[own, classes])
                continue
            if isinstance(own, Picture):
                own = f"only {own.distinct_levels} distinct levels, too few for {classes} classes"
            self._add_failure(self._start(name, classes, None, None), f"{name}: {own}")

    def _read(self, source: Source) -> Picture | str:
        try:
            return Picture(source[1](), self.options.window)
        except (InputError, DeviceMemoryError) as error:
            return str(error)

    def _search(self, queue: Queue, pictures: list[Picture]) -> dict[tuple[Picture, int], _Problem]:
        """Run every search on each picture, for the classes that it has the levels for."""
        experiment, problems = Experiment(queue, pictures, self.options), {}
        for classes in self.classes:
            options = replace(self.options, classes=classes)
            for picture, (total, best) in zip(pictures, experiment.optima(options), strict=True):
                if picture.distinct_levels < classes:
                    continue
                # An optimiser's runs take the place of the exact one later.
                runs: dict[str, Sequence[Run | str]] = {name: [best] for name in self._searches}
                for name, search in self._searches.items():
                    if isinstance(search, OwnSearch):
                        runs[name] = search.runs(picture, options, self._runs)
                    self._advance(name not in OPTIMISERS)
                problems[picture, classes] = _Problem(picture, options, total, runs)
        optimised = experiment.optimised(self._settings, self._runs)
        for options, by_picture in zip(self._settings, optimised, strict=True):
            for picture, own in zip(pictures, by_picture, strict=True):
                if problem := problems.get((picture, options.classes)):
                    problem.runs[options.search] = own
            self._advance(len(pictures))
        if not (queue.is_host or self.core_ms):
            self._time_one_core(pictures[0])
        return problems

    def _time_one_core(self, picture: Picture) -> None:
        """Time one run of each setting, one after another."""
        experiment = Experiment(HostQueue(), [picture], self.options)
        for options in self._settings:
            (((run,),),), name = experiment.optimised([options], 1), options.search
            self.core_ms[name] = self.core_ms.get(name, 0) + run.ms / len(self.classes)

    def _measure(self, problems: Sequence[_Problem]) -> Iterator[Iterator[tuple[Any, Fidelity]]]:
        """Yield for each problem its runs' thresholds, PSNR and SSIM. Many runs share theirs."""
        tasks, orders = [], []
        for problem in problems:
            picture, runs = problem.picture, chain(*problem.runs.values())
            chains = np.array([run.chain for run in runs if isinstance(run, Run)], int)
            tight = picture.tightened(chains.reshape(-1, problem.options.classes - 1))
            distinct, order = np.unique(tight, axis=0, return_inverse=True)
            orders.append((picture.thresholds(distinct), order.ravel().tolist()))
            step = max(1, _PIXELS_PER_TASK // picture.levels.size)
            tasks += [(picture, distinct[at : at + step]) for at in range(0, len(distinct), step)]
        found = chain.from_iterable(in_parallel(lambda task: Picture.fidelities(*task), tasks))
        for thresholds, places in orders:
            rows = [*zip(thresholds, islice(found, len(thresholds)), strict=True)]
            self._advance(len(self._searches))
            yield map(rows.__getitem__, places)

    def _add_runs(self, name: str, problem: _Problem, measures: Iterator[Any]) -> None:
        options, optimum, pixels = problem.options, problem.optimum, problem.picture.levels.size
        scale = pixels, options.criterion, options.window
        for search, runs in problem.runs.items():
            for seed, run in enumerate(runs, options.seed):
                record = self._start(name, options.classes, search, seed)
                if isinstance(run, str):
                    self._add_failure(record, run)
                    continue
                # A run that never had a pixel in every class scores 0.
                total, (thresholds, fidelity) = max(float(run.sums[-1]), 0.0), next(measures)
                scores = score_of(total, *scale), score_of(optimum, *scale)
                gap, spent = gap_to(optimum, total, pixels, options), int(run.spent[-1])
                values = thresholds.copy(), *scores, gap, spent, *fidelity, round(run.ms, 6)
                record.update(zip(_MEASURED, values, strict=True))
                if self._history:
                    record["history"] = _history(run, scale)
                self.records.append(record)

    def _start(self, name: str, classes: int, search: str | None, seed: int | None) -> Record:
        """Return a record without its results."""
        record = {"input": name, "classes": classes, "criterion": self.options.criterion}
        record |= {"search": search, "seed": None if search == "exact" else seed}
        record |= dict.fromkeys(_MEASURED) | {"status": "ok", "message": ""}
        return record | {"history": []} if self._history else record

    def _add_failure(self, record: Record, message: str) -> None:
        self.records.append(record | {"status": "error", "message": message})
        if message not in self._said:
            self._said.add(message)
            logging.getLogger("gpuseg").error("gpuseg: %s", one_line(message))

    def _advance(self, cells: int) -> None:
        self._done += cells * self._cell
        self._progress(min(self._done, 1.0))


def _history(run: Run, scale: tuple[int, str, int]) -> list[list[float]]:
    """Return the evaluations and the best score at each moment when that rose."""
    rises = np.flatnonzero(np.append(True, run.sums[1:] > run.sums[:-1]))
    bests = score_of(np.maximum(run.sums[rises], 0), *scale).tolist()
    return [*map(list, zip(run.spent[rises].tolist(), bests, strict=True))]
