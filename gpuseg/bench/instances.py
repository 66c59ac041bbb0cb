"""How well nuclei are told apart: F1 at an IoU of 0.5, beside scikit-image's watershed recipe."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuseg
from gpuseg.bench.harness import BenchSettings, Table, optional
from gpuseg.bench.samples import means
from gpuseg.images.reader import open_image
from gpuseg.method.survey import looks_stained
from gpuseg.scoring.instances import match_objects

_VOXEL = 2.0, 1.0, 1.0  # The stacks declare none; their z steps are about two pixels.
_QUICK_SIDE = 256

Labelling = Callable[[np.ndarray], np.ndarray]


def tables(settings: BenchSettings) -> Iterator[Table]:
    """Yield tables for the sets that have `objects/`, numbering each nucleus, beside `images/`."""
    data = settings.data
    if data is None:
        return
    truths = sorted(data.glob("*/*/objects/*"), key=lambda path: path.parts[-3:])
    fields: dict[str, list[Path]] = {}
    stacks: dict[str, list[Path]] = {}
    for path in truths:
        kind, name = path.parts[-4:-2]
        if kind == "volumes":
            stacks[f"{name} {path.stem}"] = [path]
        else:
            fields.setdefault(name, []).append(path)
    for subject, sets in ("images of nuclei or particles", fields), ("stacks of nuclei", stacks):
        if sets:
            yield _table(subject, sets, _methods(settings.device, sets is stacks), settings.quick)


def _methods(device: str, volume: bool) -> dict[str, Labelling]:
    sides = _VOXEL[-2 - volume :]

    def ours(preset: str, image: np.ndarray) -> Any:
        axes = "ZYX" if volume else "YXS"[: image.ndim]
        options: dict[str, Any] = {"volume": volume, "pixel_size": sides[::-1], "axes": axes}
        return gpuseg.segment(image, device=device, preset=preset, measure=True, **options).objects

    presets = "nuclei", "particles", "cells"
    methods: dict[str, Labelling] = {
        f"gpuseg --preset {own}": partial(ours, own) for own in presets
    }
    if peer := optional("gpuseg.bench.watershed"):
        methods["watershed recipe"] = lambda image: peer.watershed(_grey(image, volume), sides)
    return methods


def _table(
    subject: str, sets: dict[str, list[Path]], methods: dict[str, Labelling], quick: bool
) -> Table:
    pairs = {name: [*_pairs(paths[:1] if quick else paths, quick)] for name, paths in sets.items()}
    count = sum(map(len, pairs.values()))
    table = Table(f"Mean F1 at an IoU of 0.5 on {count} {subject}", ["method", *sets, "mean"])
    for method, label in methods.items():
        scores = {
            name: [match_objects(label(image), truth).f1_50 for image, truth in own]
            for name, own in pairs.items()
        }
        table.rows.append([method, *means(scores)])
    return table


def _pairs(truths: Sequence[Path], quick: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for truth in truths:
        labels = _pixels(truth)
        part = np.s_[
            (*[slice(None)] * (labels.ndim - 2), *[slice(_QUICK_SIDE if quick else None)] * 2)
        ]
        for image in truth.parent.parent.glob(f"images/{truth.stem}.*"):
            yield _pixels(image)[part], labels[part]


def _pixels(path: Path) -> np.ndarray:
    with open_image(path) as image:
        pages = [image.read(index) for index in range(len(image.pages))]
    return np.stack(pages) if len(pages) > 1 else pages[0]


def _grey(image: np.ndarray, volume: bool) -> np.ndarray:
    """Return the brightest colour for the peer, or the darkness of H&E."""
    if volume or image.ndim == 2:
        return image
    return 255 - image[..., 0] if looks_stained(image) else image[..., :3].max(axis=2)
