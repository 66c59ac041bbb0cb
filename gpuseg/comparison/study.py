"""A whole comparison: its settings, the order of its work, and a record of each run."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Any

import numpy as np

from gpuseg import backend as backends
from gpuseg.comparison.experiment import Experiment, Search, own_runs, units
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
_Key = tuple[int, int, str]  # A picture's place among the inputs, the classes and the search.
_PICTURES_AT_ONCE = 16
_PIXELS_PER_TASK = 1 << 23  # Of PSNR and SSIM.
_EVALUATION_SECONDS = 2e-7  # On one core.
_MEASURED = "thresholds", "score", "optimum", "gap", "evaluations", "psnr", "ssim", "ms"


@dataclass
class Study:
    """Checked settings and, after `run`, what came of them."""

    options: Options  # What all runs share.
    classes: Sequence[int]
    searches: dict[str, Search]  # By name.
    runs: int
    history: bool
    records: list[Record] = field(default_factory=list)
    device: str = ""
    core_ms: dict[str, float] = field(
        default_factory=dict
    )  # With a GPU: one core's time for a run.

    def __post_init__(self) -> None:
        self._settings = {
            (classes, name): replace(self.options, classes=classes, search=name)
            for classes, (name, search) in product(self.classes, self.searches.items())
            if isinstance(search, str) and name in OPTIMISERS
        }

    def run(self, sources: Sequence[Source], device: str, progress: Callable[[float], Any]) -> None:
        """Do all runs, and tell `progress` the share that is done."""
        each = sum(options.plan.evaluations for options in self._settings.values())
        seconds = len(sources) * self.runs * each * _EVALUATION_SECONDS / compiled.threads
        is_small = device == "auto" and self.options.window == 1 and seconds < GPU_START_SECONDS
        backend = backends.choose("cpu" if is_small else device, Options.window)
        self.device = TOO_SMALL if is_small else backend.description
        self._progress, self._done, self._said = progress, 0.0, set[str]()
        # Searching is taken for one half of the work, and measuring for the other.
        self._cell = 0.5 / (len(sources) * len(self.classes) * len(self.searches))
        with DirectDevice(backend) as direct, direct.workspace:
            direct.workspace.queue.load(units([*self.searches.values()], self.options))
            for first in range(0, len(sources), _PICTURES_AT_ONCE):
                self._do_batch(direct.workspace.queue, sources[first : first + _PICTURES_AT_ONCE])

    def _do_batch(self, queue: Queue, sources: Sequence[Source]) -> None:
        loaded = [*in_parallel(self._read, sources)]
        pictures = {at: own for at, own in enumerate(loaded) if isinstance(own, Picture)}
        optima, found = self._search(queue, pictures) if pictures else ({}, {})
        measured = self._measure(pictures, found)
        for (at, (name, _)), classes in product(enumerate(sources), self.classes):
            if isinstance(picture := loaded[at], Picture) and (at, classes) not in optima:
                levels = picture.distinct_levels
                picture = f"only {levels} distinct levels, too few for {classes} classes"
            if isinstance(picture, str):
                self._add_failure(self._start(name, classes, None, None), f"{name}: {picture}")
                continue
            for search in self.searches:
                key = at, classes, search
                cell = found[key], measured[at, classes], optima[at, classes]
                self._add_runs(name, picture, classes, search, *cell)

    def _read(self, source: Source) -> Picture | str:
        try:
            return Picture(source[1](), self.options.window)
        except (InputError, DeviceMemoryError) as error:
            return str(error)

    def _search(
        self, queue: Queue, pictures: dict[int, Picture]
    ) -> tuple[dict[tuple[int, int], float], dict[_Key, Any]]:
        """Return the optima and the runs, for each picture that has the levels for the classes."""
        experiment = Experiment(queue, [*pictures.values()], self.options)
        optima: dict[tuple[int, int], float] = {}
        found: dict[_Key, Any] = {}
        for classes in self.classes:
            options = replace(self.options, classes=classes)
            for (at, picture), best in zip(
                pictures.items(), experiment.optima(options), strict=True
            ):
                if picture.distinct_levels < classes:
                    continue
                optima[at, classes] = best.total
                for name, search in self.searches.items():
                    if isinstance(search, OwnSearch):
                        found[at, classes, name] = own_runs(search, picture, options, self.runs)
                    elif search == "exact":
                        found[at, classes, name] = [best.run]
                    self._advance((at, classes, name) in found)
        optimised = experiment.optimised([*self._settings.values()], self.runs)
        for (classes, name), by_picture in zip(self._settings, optimised, strict=True):
            cells = zip(pictures, by_picture, strict=True)
            found |= {(at, classes, name): own for at, own in cells if (at, classes) in optima}
            self._advance(len(pictures))
        if not (queue.is_host or self.core_ms):
            self._time_one_core(next(iter(pictures.values())))
        return optima, found

    def _time_one_core(self, picture: Picture) -> None:
        """Time one run of each setting, one after another."""
        experiment = Experiment(HostQueue(), [picture], self.options)
        for (_, name), options in self._settings.items():
            (((run,),),) = experiment.optimised([options], 1)
            self.core_ms[name] = self.core_ms.get(name, 0) + run.ms / len(self.classes)

    def _measure(
        self, pictures: dict[int, Picture], found: dict[_Key, Any]
    ) -> dict[tuple[int, int], dict[bytes, tuple[Any, Fidelity]]]:
        """Return the thresholds, PSNR and SSIM of each chain. Many runs share theirs."""
        chains: dict[tuple[int, int], dict[bytes, np.ndarray]] = {}
        for (at, classes, _), runs in found.items():
            own = {run.chain.tobytes(): run.chain for run in runs if isinstance(run, Run)}
            chains.setdefault((at, classes), {}).update(own)
        tasks, places = [], {}
        for (at, classes), own in chains.items():
            tight = pictures[at].tightened(np.array([*own.values()], int).reshape(-1, classes - 1))
            distinct, inverse = np.unique(tight, axis=0, return_inverse=True)
            places[at, classes] = pictures[at].thresholds(distinct), inverse.ravel().tolist()
            step = max(1, _PIXELS_PER_TASK // pictures[at].levels.size)
            tasks += [(pictures[at], distinct[i : i + step]) for i in range(0, len(distinct), step)]
        measures = (own for part in in_parallel(_fidelities, tasks) for own in part)
        measured = {}
        for key, (thresholds, order) in places.items():
            rows = [*zip(thresholds, islice(measures, len(thresholds)), strict=True)]
            measured[key] = dict(zip(chains[key], map(rows.__getitem__, order), strict=True))
            self._advance(len(self.searches))
        return measured

    def _add_runs(
        self,
        name: str,
        picture: Picture,
        classes: int,
        search: str,
        runs: Iterable[Run | str],
        measured: dict[bytes, tuple[Any, Fidelity]],
        optimum: float,
    ) -> None:
        options, pixels = replace(self.options, classes=classes), picture.levels.size
        scale = pixels, options.criterion, options.window
        for seed, run in enumerate(runs, options.seed):
            record = self._start(name, classes, search, None if search == "exact" else seed)
            if isinstance(run, str):
                self._add_failure(record, run)
                continue
            # A run that never had a pixel in every class scores 0.
            total = max(float(run.sums[-1]), 0.0)
            thresholds, fidelity = measured[run.chain.tobytes()]
            scores = score_of(total, *scale), score_of(optimum, *scale)
            gap, spent = gap_to(optimum, total, pixels, options), int(run.spent[-1])
            values = thresholds.copy(), *scores, gap, spent, *fidelity, round(run.ms, 6)
            record.update(zip(_MEASURED, values, strict=True))
            if self.history:
                rises = np.flatnonzero(np.append(True, run.sums[1:] > run.sums[:-1]))
                bests = score_of(np.maximum(run.sums[rises], 0), *scale).tolist()
                record["history"] = [*map(list, zip(run.spent[rises].tolist(), bests, strict=True))]
            self.records.append(record)

    def _start(self, name: str, classes: int, search: str | None, seed: int | None) -> Record:
        """Return a record without its results."""
        record = {"input": name, "classes": classes, "criterion": self.options.criterion}
        record |= {"search": search, "seed": seed, **dict.fromkeys(_MEASURED)}
        record |= {"status": "ok", "message": ""}
        return record | {"history": []} if self.history else record

    def _add_failure(self, record: Record, message: str) -> None:
        self.records.append(record | {"status": "error", "message": message})
        if message not in self._said:
            self._said.add(message)
            logging.getLogger("gpuseg").error("gpuseg: %s", one_line(message))

    def _advance(self, cells: int) -> None:
        self._done += cells * self._cell
        self._progress(min(self._done, 1.0))


def _fidelities(task: tuple[Picture, np.ndarray]) -> Sequence[Fidelity]:
    return task[0].fidelities(task[1])
