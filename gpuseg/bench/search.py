"""How near each search comes to the exact optimum, and what it costs."""

import operator
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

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


def _searched(device: str, images: Sequence[np.ndarray], **options: Any) -> list[tuple[Any, ...]]:
    """Return each image's thresholds, score, evaluations and milliseconds in the search."""
    gpuseg.segment(np.arange(64, dtype=np.uint8).reshape(8, 8), device=device, **options)  # Warm.
    results = (gpuseg.segment(image, device=device, **options) for image in images)
    return [(own.thresholds, own.score, own.evaluations, own.timings["search"]) for own in results]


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
            found = (call := partial(gpuseg.segment, image, device=gpu, **options))()
            check(found.thresholds == on_cpu.thresholds, f"the thresholds differ for {options}")
            check(np.array_equal(found.labels, on_cpu.labels), f"the masks differ for {options}")
            times["cuda"] = median_ms(call, 0.1)
        for device, ms in times.items():
            table.rows.append([search, 1 if window == 1 else 2, device, ms, ratio(peer_ms, ms)])
    return table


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
        exact = _searched(device, images, classes=classes, search="exact") * len(seeds)
        runs = [own for at in seeds for own in _searched(device, images, classes=classes, seed=at)]
        found, scores, evaluations, ms = zip(*runs, strict=True)
        best, optima, _, exact_ms = zip(*exact, strict=True)
        gaps = 1 - np.divide(scores, optima)
        check(gaps.min() >= -MAX_CLASSES * TIE, _ABOVE)
        hits, gaps = f"{statistics.mean(map(operator.eq, found, best)):.1%}", gaps.clip(0)
        row = [classes, len(runs), hits, np.median(gaps), gaps.max(), max(evaluations)]
        table.rows.append([*row, np.median(ms), max(ms), np.median(exact_ms), max(exact_ms)])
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
