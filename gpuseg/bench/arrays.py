"""The whole `gpuseg.segment()` call for a NumPy array, beside ordinary Otsu."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gpuseg
from gpuseg.bench import inputs
from gpuseg.bench.harness import BenchSettings, Table, check, median_ms, optional, ratio

_PEERS = "OpenCV", "scikit-image"


def run(settings: BenchSettings) -> Iterator[Table]:
    table = Table(
        "An 8-bit scan in a NumPy array: the whole call, in ms",
        ["side", "device", "gpuseg", *(column for name in _PEERS for column in (name, "speed-up"))],
    )
    sides = (64, 256) if settings.quick else (256, 2048, 8192)
    yield from table.filled(row for side in sides for row in _rows(side, settings))


def _rows(side: int, settings: BenchSettings) -> Iterator[list[Any]]:
    cv2, filters = optional("cv2"), optional("skimage.filters")
    image = inputs.picture(inputs.Input(inputs.folder, "scan", side, side), settings.data, 0)
    peers = [
        cv2 and (lambda: cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)[1]),
        filters and (lambda: image > filters.threshold_otsu(image)),
    ]
    labels = gpuseg.segment(image, device="cpu").labels
    plain = gpuseg.segment(image, device="cpu", window=1).labels
    check(all(np.array_equal(peer(), plain) for peer in peers if peer), "a peer's mask differs")
    times = [peer and median_ms(peer) for peer in peers]
    for device in settings.devices:
        call = partial(gpuseg.segment, image, device=device)
        check(np.array_equal((found := call()).labels, labels), "the GPU and the CPU differ")
        own = median_ms(call)
        yield [side, found.device, own, *(cell for ms in times for cell in (ms, ratio(ms, own)))]
