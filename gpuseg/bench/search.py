"""How near each search comes to the exact optimum, and what it costs."""

import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg import comparison
from gpuseg.api.compare import planned, sources_of
from gpuseg.bench import photographs
from gpuseg.bench.harness import BenchSettings, Table, check, median_ms, optional, ratio
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.results import TIE
from gpuseg.optimisation.registry import OPTIMISERS
from gpuseg.reports.comparison import by_problem, tables

_COMPARED_CLASSES = 5
_CLASSES = range(2, 9)
_TWO_CLASS_SEEDS = 5
_CPU_SHARE = 12  # Without a GPU, only one image in this many: the exact search takes seconds.
_ABOVE = "an optimiser scored above the exact search"


class Run(NamedTuple):
    thresholds: tuple[gpuseg.Threshold, ...]
    score: float
    evaluations: int
    search_ms: float


def run(settings: BenchSettings) -> Iterator[Table]:
    gpu = settings.device if settings.on_gpu else None
    classes = (2, _COMPARED_CLASSES) if settings.quick else _CLASSES
    if gpu:
        _compile(settings.backend, classes)
    yield _exact_beside_multi_otsu(gpu, settings.quick)
    yield _default_search(gpu, classes, *photographs.collection(settings, 1 if gpu else _CPU_SHARE))
    yield _all_searches(settings)


def _compile(backend: Any, all_classes: Sequence[int]) -> None:
    """Compile the suite's kernels side by side, which is quicker than at each first use."""
    from gpuseg.compute.search import exact, heuristic
    from gpuseg.cuda.pixels import draw, histogram

    units = {exact.UNIT, heuristic.POLISH, draw.unit(3, two_values=False)}
    units |= {heuristic.unit("pso", classes) for classes in all_classes}
    units |= {histogram.unit(1), draw.unit(1, two_values=True), draw.unit(1, two_values=False)}
    with backend.device:
        backend.device.load(list(units))


def _runs(device: str, images: Sequence[np.ndarray], **options: Any) -> list[Run]:
    warm_up = np.arange(64, dtype=np.uint8).reshape(8, 8)
    gpuseg.segment(warm_up, device=device, **options)
    results = (gpuseg.segment(image, device=device, **options) for image in images)
    return [Run(r.thresholds, r.score, r.evaluations, r.timings["search"]) for r in results]


def _gaps(runs: Sequence[Run], optima: Sequence[Run]) -> list[float]:
    gaps = [1 - found.score / best.score for found, best in zip(runs, optima, strict=True)]
    check(min(gaps) >= -MAX_CLASSES * TIE, _ABOVE)
    return [max(gap, 0.0) for gap in gaps]


def _quality(runs: Sequence[Run], optima: Sequence[Run]) -> list[Any]:
    """Return the share of exact hits, the median gap and the worst gap."""
    gaps = _gaps(runs, optima)
    hits = [found.thresholds == best.thresholds for found, best in zip(runs, optima, strict=True)]
    return [f"{statistics.mean(hits):.1%}", statistics.median(gaps), max(gaps)]


def _search_ms(runs: Sequence[Run]) -> float:
    return statistics.median(each.search_ms for each in runs)


def _exact_beside_multi_otsu(gpu: str | None, quick: bool) -> Table:
    name, image = photographs.camera()
    classes = 3 if quick else _COMPARED_CLASSES
    if quick:
        image = image[::8, ::8]
    table = Table(
        f"{classes} classes on {name}, {len(image)} x {len(image)}: the whole call",
        ["method", "dimensions", "device", "ms", "scikit-image's time over it"],
    )
    filters, peer_ms = optional("skimage.filters"), None
    if filters is not None:
        multi_otsu = filters.threshold_multiotsu  # Loaded on first use, which is not to be timed.
        started = time.perf_counter()
        cuts = multi_otsu(image, classes).tolist()
        peer_ms = (time.perf_counter() - started) * 1e3
        given = [(cut, cut) for cut in cuts]
        theirs = gpuseg.segment(image, device="cpu", classes=classes, window=1, threshold=given)
        table.rows.append(["threshold_multiotsu", 1, "cpu", peer_ms, None])

    for search, window in ("exact", 1), ("exact", 3), ("pso", 3):
        options: dict[str, Any] = {"classes": classes, "search": search, "window": window}
        on_cpu = gpuseg.segment(image, device="cpu", **options)
        if window == 1 and filters is not None:
            check(on_cpu.score >= theirs.score * (1 - 1e-12), "threshold_multiotsu scores higher")
        times = {"cpu": on_cpu.timings["total"]}
        if gpu:
            times["cuda"] = _checked_ms(gpu, image, options, on_cpu)
        for device, ms in times.items():
            table.rows.append([search, 1 if window == 1 else 2, device, ms, ratio(peer_ms, ms)])
    return table


def _checked_ms(gpu: str, image: np.ndarray, options: dict[str, Any], on_cpu: Any) -> float:
    found = gpuseg.segment(image, device=gpu, **options)
    same = found.thresholds == on_cpu.thresholds and np.array_equal(found.labels, on_cpu.labels)
    check(same, f"the GPU and the CPU differ for {options}")
    return median_ms(lambda: gpuseg.segment(image, device=gpu, **options), 0.1)


def _default_search(
    gpu: str | None, all_classes: Sequence[int], source: str, images: list[np.ndarray]
) -> Table:
    device = gpu or "cpu"
    table = Table(
        f"The default search on {source}: the search stage on the {'GPU' if gpu else 'CPU'}",
        [
            *("classes", "runs", "exact hits", "median gap", "worst gap", "most evaluations"),
            *("median ms", "longest ms", "exact, median ms", "exact, longest ms"),
        ],
    )
    for classes in all_classes:
        seeds = range(_TWO_CLASS_SEEDS if classes == 2 else 1)
        optima = _runs(device, images, classes=classes, search="exact") * len(seeds)
        runs = [
            each for seed in seeds for each in _runs(device, images, classes=classes, seed=seed)
        ]
        row = [classes, len(runs), *_quality(runs, optima), max(r.evaluations for r in runs)]
        for timed in runs, optima:
            row += [_search_ms(timed), max(each.search_ms for each in timed)]
        table.rows.append(row)
    return table


def _all_searches(settings: BenchSettings) -> Table:
    """Rank the searches as `gpuseg compare` does, on the 2D problem that `segment` solves."""
    source, images = photographs.standard(settings.quick)
    shared = {"criterion": Options.criterion, "window": Options.window}
    shared |= {"evaluations": comparison.EVALUATIONS, "particles": comparison.PARTICLES}
    runs = 2 if settings.quick else comparison.RUNS
    study = planned(_COMPARED_CLASSES, OPTIMISERS, runs, history=False, **shared)
    study.run(sources_of(images), settings.devices[0], lambda share: None)
    check(all(run["score"] <= run["optimum"] * (1 + 1e-12) for run in study.records), _ABOVE)
    *_, ranks = tables(by_problem(study.records), "", study.core_ms)
    ranks.title = f"{_COMPARED_CLASSES} classes on {source}, without the polish. {ranks.title}"
    return ranks
