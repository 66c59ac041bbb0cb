"""How the masks of cells hold up on another microscope: the same images, changed as it would."""

import functools
from collections.abc import Callable

import numpy as np
from PIL import Image

from gpuseg.bench.harness import Table, optional
from gpuseg.bench.samples import Sample, by_gpuseg, means, score


def _resized(sample: Sample, times: float) -> Sample:
    size = tuple(round(length * times) for length in sample.image.shape[::-1])
    image, objects = (
        np.asarray(Image.fromarray(each.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
        for each in (sample.image, sample.objects)
    )
    return Sample(sample.name, np.rint(image).astype(sample.image.dtype), objects > 0.5)


def _with_hot_column(sample: Sample) -> Sample:
    image = sample.image.copy()
    image[:, image.shape[1] // 3] = np.iinfo(image.dtype).max
    return sample._replace(image=image)


_CHANGES: dict[str, Callable[[Sample], Sample]] = {
    "half the size": functools.partial(_resized, times=0.5),
    "twice the size": functools.partial(_resized, times=2),
    "a quarter of the gain": lambda sample: sample._replace(image=sample.image // 4),
    "a saturated column": _with_hot_column,
}


def table(sets: dict[str, list[Sample]], device: str) -> Table:
    methods = {"gpuseg": by_gpuseg(device, "cells", dark=False)}
    if filters := optional("skimage.filters"):
        methods["Li"] = lambda image: image > filters.threshold_li(image)
    rows = [
        [condition, method, *means(by_set)]
        for condition, change in _CHANGES.items()
        for method, by_set in score(methods, sets, change).items()
    ]
    title = "Mean F-measure of --preset cells on changed images"
    return Table(title, ["change", "method", *sets, "mean"], [*rows])
