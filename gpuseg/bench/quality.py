"""How good the masks are: mean F-measure against ground truth, beside the classical methods."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.bench import blank, cells, instances, reading
from gpuseg.bench.harness import BenchSettings, Skipped, Table, optional
from gpuseg.bench.samples import (
    Method,
    Sample,
    Scores,
    by_gpuseg,
    load_sets,
    means,
    overall,
    score,
    with_noise,
)

_DOCUMENT = "gpuseg --preset document"
_NOISE_SDS = (0, 15, 30)
_NEEDS_TRUTH = "F-measures need truth/SET/images/ and truth/SET/masks/ in --data or $GPUSEG_DATA"


def run(settings: BenchSettings) -> Iterator[Table]:
    pages, fields = load_sets(settings, of_pages=True), load_sets(settings, of_pages=False)
    missing = [] if pages or fields else [_NEEDS_TRUTH]
    for_pages = _for_pages(settings.device)
    if pages:
        yield from _tables("document", pages, settings.device)
    written = [(each.image, each.objects) for samples in pages.values() for each in samples]
    yield from blank.tables(for_pages, written)
    if fields:
        yield from _tables("cells", fields, settings.device)
        yield cells.table(fields, settings.device)
    yield from instances.tables(settings)
    try:
        enlarged = by_gpuseg(settings.device, "document", dark=True, scale="auto")
        yield reading.table({f"{_DOCUMENT} --scale auto": enlarged, **for_pages}, settings)
    except Skipped as reason:
        missing.append(str(reason))
    if missing:
        raise Skipped("; ".join(missing))


def _for_pages(device: str) -> dict[str, Method]:
    methods = {_DOCUMENT: by_gpuseg(device, "document", dark=True)}
    return methods | {name: peer for name, peer in _peers(dark=True).items() if name == "Sauvola"}


def _tables(preset: str, sets: dict[str, list[Sample]], device: str) -> Iterator[Table]:
    dark = preset == "document"
    ours, peers = f"gpuseg --preset {preset}", _peers(dark)
    methods = {ours: by_gpuseg(device, preset, dark)}
    methods |= {"gpuseg": by_gpuseg(device, None, dark), **peers}
    count = sum(map(len, sets.values()))
    clean: Scores = {}
    for sd in _NOISE_SDS:
        scores = score(methods, sets, functools.partial(with_noise, sd=sd))
        clean = clean or scores
        condition = f"with Gaussian noise of sd {sd}" if sd else "clean"
        subject = "documents" if dark else "images of cells"
        table = Table(
            f"Mean F-measure on {count} {subject}, {condition}", ["method", *sets, "mean"]
        )
        for name, by_set in scores.items():
            table.rows.append([name, *means(by_set)])
        yield table
    if peers:
        yield _losses(sets, clean, ours, max(peers, key=lambda name: overall(clean[name])))


def _losses(sets: dict[str, list[Sample]], scores: Scores, ours: str, peer: str) -> Table:
    results = [
        (own - other, name, sample.name, own, other)
        for name, samples in sets.items()
        for sample, own, other in zip(samples, scores[ours][name], scores[peer][name], strict=True)
    ]
    losses = sorted(result for result in results if result[0] < 0)
    return Table(
        f"{ours} loses to the best installed peer, {peer}, "
        f"on {len(losses)} of {len(results)} clean images",
        ["set", "image", "gpuseg", peer, "difference"],
        [
            [name, image, f"{own:.1f}", f"{other:.1f}", f"{difference:.2f}"]
            for difference, name, image, own, other in losses
        ],
    )


def _peers(dark: bool) -> dict[str, Method]:
    """Return the peer methods that are installed, each called as its own manual shows."""
    cv2, filters, doxapy = optional("cv2"), optional("skimage.filters"), optional("doxapy")
    peers: dict[str, Method] = {}

    def otsu(image: np.ndarray) -> np.ndarray:
        return (cv2.threshold(image, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1] > 0) != dark

    if cv2:
        peers["Otsu"] = otsu
        peers["blur, then Otsu"] = lambda image: otsu(cv2.GaussianBlur(image, (5, 5), 0))
    if filters:
        peers["Li"] = lambda image: (image > filters.threshold_li(image)) != dark
    if doxapy and dark:
        for name in "Sauvola", "ISauvola":
            peers[name] = functools.partial(_doxa, doxapy, name.upper())
    return peers


def _doxa(doxapy: Any, name: str, image: np.ndarray) -> np.ndarray:
    page, result = np.array(image), np.empty_like(image)
    algorithm = doxapy.Binarization(getattr(doxapy.Binarization.Algorithms, name))
    algorithm.initialize(page)
    algorithm.to_binary(result)
    return result == 0
