"""How good the masks are: mean F-measure against ground truth, beside the classical methods."""

import functools
import statistics
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import gpuseg
from gpuseg.bench import blank, reading
from gpuseg.bench.harness import BenchSettings, Skipped, Table, optional
from gpuseg.images.masks import white_pixels
from gpuseg.method.presets import PAGE_PRESETS
from gpuseg.scoring.dibco import f_measure

_NOISE_SDS = (0, 15, 30)
_QUICK_SIDE = 256
_NEEDS_TRUTH = "F-measures need truth/SET/images/ and truth/SET/masks/ in --data or $GPUSEG_DATA"

Method = Callable[[np.ndarray], np.ndarray]  # From an 8-bit image to where its objects are.
Scores = dict[str, dict[str, list[float]]]  # By method and set, one for each image.


class Sample(NamedTuple):
    name: str
    image: np.ndarray
    objects: np.ndarray


def run(settings: BenchSettings) -> Iterator[Table]:
    folders = sorted(settings.data.glob("truth/*/masks")) if settings.data else []
    missing = [] if folders else [_NEEDS_TRUTH]
    for_pages = _for_pages(settings.device)
    for preset in "document", "cells":
        sets = {
            folder.parent.name: samples
            for folder in folders
            if _preset_for(folder.parent.name) == preset
            and (samples := _load(folder.parent, settings.quick))
        }
        if sets:
            yield from _tables(preset, sets, settings.device)
        if preset == "document":
            pages = [(each.image, each.objects) for samples in sets.values() for each in samples]
            yield from blank.tables(for_pages, pages)
    try:
        yield reading.table(for_pages, settings)
    except Skipped as reason:
        missing.append(str(reason))
    if missing:
        raise Skipped("; ".join(missing))


def _for_pages(device: str) -> dict[str, Method]:
    methods = {f"gpuseg --preset {preset}": _ink_by(preset, device) for preset in PAGE_PRESETS}
    return methods | {name: peer for name, peer in _peers(dark=True).items() if name == "Sauvola"}


def _ink_by(preset: str, device: str) -> Method:
    return lambda image: gpuseg.segment(image, device=device, preset=preset).labels == 0


def _preset_for(set_name: str) -> str:
    return "document" if "dibco" in set_name.lower() else "cells"


def _load(folder: Path, quick: bool) -> list[Sample]:
    """In every set's masks the object is white, ink included."""
    masks = {path.stem: path for path in folder.glob("masks/*")}
    paths = [path for path in sorted(folder.glob("images/*")) if path.stem in masks]
    part = np.s_[:_QUICK_SIDE, :_QUICK_SIDE] if quick else np.s_[:, :]
    samples = []
    for path in paths[:1] if quick else paths:
        with Image.open(path) as image, Image.open(masks[path.stem]) as mask:
            if image.mode.startswith(("I", "F")):
                raise Skipped(f"{path} is deeper than the 8 bits that the peers and noise assume")
            grey = np.ascontiguousarray(np.asarray(image.convert("L"))[part])
            samples.append(Sample(path.stem, grey, white_pixels(np.asarray(mask))[part]))
    return samples


def _tables(preset: str, sets: dict[str, list[Sample]], device: str) -> Iterator[Table]:
    dark = preset == "document"
    ours, peers = f"gpuseg --preset {preset}", _peers(dark)
    methods: dict[str, Method] = {
        ours: lambda image: gpuseg.segment(image, device=device, preset=preset).labels != dark,
        **({"gpuseg --preset print": _ink_by("print", device)} if dark else {}),
        "gpuseg": lambda image: gpuseg.segment(image, device=device).labels != dark,
        **peers,
    }
    count = sum(map(len, sets.values()))
    clean: Scores = {}
    for sd in _NOISE_SDS:
        scores = _score(methods, sets, sd)
        clean = clean or scores
        condition = f"with Gaussian noise of sd {sd}" if sd else "clean"
        subject = "documents" if dark else "images of cells"
        table = Table(
            f"Mean F-measure on {count} {subject}, {condition}", ["method", *sets, "mean"]
        )
        for name, by_set in scores.items():
            means = [*map(statistics.mean, by_set.values()), _overall(by_set)]
            table.rows.append([name, *(f"{mean:.1f}" for mean in means)])
        yield table
    if peers:
        yield _losses(sets, clean, ours, max(peers, key=lambda name: _overall(clean[name])))


def _score(methods: dict[str, Method], sets: dict[str, list[Sample]], sd: int) -> Scores:
    scores: Scores = {method: {name: [] for name in sets} for method in methods}
    for name, samples in sets.items():
        for sample in samples:
            image = _with_noise(sample, sd)
            for method, find in methods.items():
                scores[method][name].append(f_measure(find(image), sample.objects))
    return scores


def _with_noise(sample: Sample, sd: int) -> np.ndarray:
    """Seeded by name, so that an image's noise does not depend on which others are present."""
    if not sd:
        return sample.image
    random = np.random.default_rng([zlib.crc32(ascii(sample.name).encode()), sd])
    return np.rint(random.normal(sample.image, sd)).clip(0, 255).astype(np.uint8)


def _overall(by_set: dict[str, list[float]]) -> float:
    return statistics.mean(map(statistics.mean, by_set.values()))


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
    """Those that are installed, each as its own manual calls it."""
    cv2, filters, doxapy = optional("cv2"), optional("skimage.filters"), optional("doxapy")
    peers: dict[str, Method] = {}

    def otsu(image: np.ndarray) -> np.ndarray:
        return (cv2.threshold(image, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1] > 0) != dark

    if cv2:
        peers["Otsu"] = otsu
        peers["blur, then Otsu"] = lambda image: otsu(cv2.GaussianBlur(image, (5, 5), 0))
    if filters:
        peers["Li"] = lambda image: (image > filters.threshold_li(image)) != dark
    if doxapy:
        for name in "Sauvola", "ISauvola":
            peers[name] = functools.partial(_doxa, doxapy, name.upper(), dark)
    return peers


def _doxa(doxapy: Any, name: str, dark: bool, image: np.ndarray) -> np.ndarray:
    """Doxa looks for dark ink, so bright objects are given to it inverted."""
    page, result = np.array(image if dark else 255 - image), np.empty_like(image)
    algorithm = doxapy.Binarization(getattr(doxapy.Binarization.Algorithms, name))
    algorithm.initialize(page)
    algorithm.to_binary(result)
    return result == 0
