"""The whole `gpuseg.segment()` call for an image that is already on the GPU."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import gpuseg
from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, Skipped, Table, check, median_ms, optional, ratio

_PAGE = 2048
_STAGES = ("prepare", "histogram", "search", "label")


def run(settings: BenchSettings) -> Iterator[Table]:
    if not (settings.on_gpu and (cp := optional("cupy"))):
        raise Skipped("it needs a GPU and CuPy")
    sides = (512, 2048) if settings.quick else (2048, 16384)
    with cp.cuda.Device(settings.backend.index):
        yield _beside_peers(cp, sides)
        yield _other_inputs(cp, sides[-1])


def cupy_otsu_2d(cp: Any, image: Any) -> Any:
    """Compute the same mask as gpuseg's default, using only CuPy's own calls."""
    from cupyx.scipy import ndimage

    sums = ndimage.correlate(image, cp.ones((3, 3), cp.float32), output=cp.uint16, mode="nearest")
    means = (sums + 4) // 9
    cells = image.astype(cp.uint16) * 256 + means
    shares = cp.bincount(cells.ravel(), minlength=65536).reshape(256, 256) / image.size
    level = cp.arange(256)
    w, g, m = cp.stack([shares, shares * level[:, None], shares * level]).cumsum(1).cumsum(2)
    a, b = g - w * g[-1, -1], m - w * m[-1, -1]
    score = cp.where((w > 0) & (w < 1 - 1e-12), (abs(a * b) + a * a / 16) / (w * (1 - w)), 0)
    s, t = divmod(int(score.argmax()), 256)
    return (image > s) | (means > t)


def _scan(cp: Any, side: int) -> Any:
    page = cp.asarray(scenes.clean_page(min(side, _PAGE)))
    noise = cp.random.default_rng(0).standard_normal((side, side), cp.float32)
    clean = cp.tile(page, (side // len(page),) * 2)
    return (clean + scenes.NOISE_SD * noise).round().clip(0, 255).astype(cp.uint8)


def _timed(cp: Any, function: Callable[..., Any], *arguments: Any) -> float:
    def call() -> None:
        function(*arguments)
        cp.cuda.runtime.deviceSynchronize()

    return median_ms(call)


def _beside_peers(cp: Any, sides: tuple[int, ...]) -> Table:
    cucim = optional("cucim.skimage.filters")
    table = Table(
        "An 8-bit scan on the GPU: the whole call, in ms",
        ["side", "gpuseg", "CuPy 2D", "speed-up", "cuCIM 1D", "speed-up", "device copy", "copies"],
    )
    for side in sides:
        image = _scan(cp, side)
        labels = cp.asarray(gpuseg.segment(image).labels)
        check((labels == cupy_otsu_2d(cp, image)).all(), "gpuseg's mask differs from CuPy's")
        own = _timed(cp, gpuseg.segment, image)
        composed = _timed(cp, cupy_otsu_2d, cp, image)
        plain = None
        if cucim is not None:
            check(
                gpuseg.segment(image, window=1).thresholds[0].grey == cucim.threshold_otsu(image),
                "the threshold with window=1 differs from cuCIM's",
            )
            plain = _timed(cp, lambda image: image > cucim.threshold_otsu(image), image)
        copy = _timed(cp, cp.copyto, labels, image)
        table.rows.append(
            [side, own, composed, ratio(composed, own), plain, ratio(plain, own), copy, own / copy]
        )
    return table


def _other_inputs(cp: Any, side: int) -> Table:
    scan = _scan(cp, side)
    cases: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
        "scan": (lambda: scan, {}),
        "scan, exact search": (lambda: scan, {"search": "exact"}),
        "uniform noise": (lambda: cp.random.default_rng(0).integers(0, 256, scan.shape, "u1"), {}),
        "flat": (lambda: cp.full_like(scan, 200), {}),
        "scan, one column fewer": (lambda: scan[:, 1:].copy(), {}),
        "scan, window 1": (lambda: scan, {"window": 1}),
        "scan, window 5": (lambda: scan, {"window": 5}),
        "scan, window 31": (lambda: scan, {"window": 31}),
        "scan, ignore=200": (lambda: scan, {"ignore": 200}),
        "scan, uint16": (lambda: scan.astype(cp.uint16) * 16, {}),
        "scan, float32": (lambda: scan / cp.float32(255), {}),
        "scan, RGB": (lambda: cp.stack([scan] * 3, axis=-1), {"channel_axis": -1}),
    }
    table = Table(
        f"Other inputs of {side} x {side} on the GPU, in ms",
        ["input", "whole call", "against the scan", *_STAGES],
    )
    for name, (make, options) in cases.items():
        whole, *stages = _checked_times(make(), options)
        first = table.rows[0][1] if table.rows else whole
        table.rows.append([name, whole, ratio(whole, first), *stages])
    return table


def _checked_times(image: Any, options: dict[str, Any]) -> list[float]:
    rows = image[:256]
    found, twin = (
        gpuseg.segment(rows, **options),
        gpuseg.segment(rows.get(), device="cpu", **options),
    )
    check((found.labels.get() == twin.labels).all(), f"the GPU and the CPU differ for {options}")
    timings = []
    whole = median_ms(lambda: timings.append(gpuseg.segment(image, **options).timings), 0.1)
    return [whole, *(statistics.median(each[stage] for each in timings) for stage in _STAGES)]
