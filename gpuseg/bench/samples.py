"""Images with ground truth, and the F-measures of methods on them."""

import statistics
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import gpuseg
from gpuseg.bench.harness import BenchSettings, Skipped
from gpuseg.images.masks import white_pixels
from gpuseg.scoring.dibco import f_measure

_QUICK_SIDE = 256

Method = Callable[[np.ndarray], np.ndarray]  # From a grey image to where its objects are.
Scores = dict[str, dict[str, list[float]]]  # By method and set, one for each image.


class Sample(NamedTuple):
    name: str
    image: np.ndarray  # Of 8 bits; cells may have 16.
    objects: np.ndarray


def by_gpuseg(device: str, preset: str | None, dark: bool, **options: Any) -> Method:
    object_class = 0 if dark else 1
    options |= {"device": device, "preset": preset}
    return lambda image: gpuseg.segment(image, **options).labels == object_class


def load_sets(settings: BenchSettings, *, of_pages: bool) -> dict[str, list[Sample]]:
    """Load the sets of pages, which have "dibco" in their names, or else the sets of cells."""
    data = settings.data
    masks = [*data.glob("truth/*/masks"), *data.glob("nuclei/*/masks")] if data else []
    return {
        folder.name: samples
        for folder in sorted(each.parent for each in masks)
        if ("dibco" in folder.name.lower()) == of_pages
        and (samples := _load(folder, settings.quick, may_be_deep=not of_pages))
    }


def _load(folder: Path, quick: bool, may_be_deep: bool) -> list[Sample]:
    """Load a set's images and masks. In every set's masks the object is white, ink included."""
    masks = {path.stem: path for path in folder.glob("masks/*")}
    paths = [path for path in sorted(folder.glob("images/*")) if path.stem in masks]
    part = np.s_[:_QUICK_SIDE, :_QUICK_SIDE] if quick else np.s_[:, :]
    samples = []
    for path in paths[:1] if quick else paths:
        with Image.open(path) as image, Image.open(masks[path.stem]) as mask:
            if may_be_deep and image.mode.startswith("I;16"):
                grey = np.asarray(image, np.uint16)
            elif image.mode.startswith(("I", "F")):
                raise Skipped(f"{path} is deeper than the peers and the noise allow")
            else:
                grey = np.asarray(image.convert("L"))
            objects = white_pixels(np.asarray(mask))
            samples.append(Sample(path.stem, np.ascontiguousarray(grey[part]), objects[part]))
    return samples


def with_noise(sample: Sample, sd: int) -> Sample:
    """Add noise that is seeded by the sample's name, so that other samples do not change it.

    For a 16-bit image, `sd` is in 255ths of its range.
    """
    if not sd:
        return sample
    image = sample.image
    random = np.random.default_rng([zlib.crc32(ascii(sample.name).encode()), sd])
    noisy = random.normal(image, sd if image.dtype == np.uint8 else np.ptp(image) / 255 * sd)
    return sample._replace(
        image=np.rint(noisy).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
    )


def score(
    methods: dict[str, Method], sets: dict[str, list[Sample]], change: Callable[[Sample], Sample]
) -> Scores:
    scores: Scores = {method: {name: [] for name in sets} for method in methods}
    for name, samples in sets.items():
        for sample in map(change, samples):
            for method, find in methods.items():
                scores[method][name].append(f_measure(find(sample.image), sample.objects))
    return scores


def overall(by_set: dict[str, list[float]]) -> float:
    return statistics.mean(map(statistics.mean, by_set.values()))


def means(by_set: dict[str, list[float]]) -> list[str]:
    """Return each set's mean, and then the mean of those, as text for a table."""
    return [f"{mean:.1f}" for mean in (*map(statistics.mean, by_set.values()), overall(by_set))]
