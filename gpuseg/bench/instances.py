"""How well and how steadily nuclei are told apart, beside scikit-image's watershed recipe."""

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
_VIEWS = {"flipped": np.s_[::-1, :], "mirrored": np.s_[:, ::-1], "cropped by 3": np.s_[3:, 3:]}
_SAME_COUNT = 0.05

Labelling = Callable[[np.ndarray], np.ndarray]
_Pairs = dict[str, list[tuple[np.ndarray, np.ndarray]]]  # Each set's images and their truth.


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
            most = 1 if settings.quick else None
            pairs = {name: [*_pairs(own[:most], settings.quick)] for name, own in sets.items()}
            methods = _methods(settings.device, sets is stacks)
            yield _scores(subject, pairs, methods)
            if sets is fields:
                yield _changes(pairs, methods)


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


def _scores(subject: str, pairs: _Pairs, methods: dict[str, Labelling]) -> Table:
    count = sum(map(len, pairs.values()))
    table = Table(f"Mean F1 at an IoU of 0.5 on {count} {subject}", ["method", *pairs, "mean"])
    for method, label in methods.items():
        scores = {
            name: [match_objects(label(image), truth).f1_50 for image, truth in own]
            for name, own in pairs.items()
        }
        table.rows.append([method, *means(scores)])
    return table


def _changes(pairs: _Pairs, methods: dict[str, Labelling]) -> Table:
    title = f"Counts that a flip or a crop changes by over {_SAME_COUNT:.0%}"
    table = Table(title, ["method", "change", *pairs, "all"])
    total = sum(map(len, pairs.values()))
    for method, label in methods.items():
        by_set = [
            np.array([_are_changed(label, image) for image, _ in own]) for own in pairs.values()
        ]
        for change, changed in zip(
            _VIEWS, np.transpose([own.sum(axis=0) for own in by_set]), strict=True
        ):
            table.rows.append([method, change, *changed.tolist(), f"{changed.sum()} of {total}"])
    return table


def _are_changed(label: Labelling, image: np.ndarray) -> list[bool]:
    views = image, *(image[view] for view in _VIEWS.values())
    first, *others = (int(label(own.copy()).max()) for own in views)
    return [abs(count - first) > _SAME_COUNT * first for count in others]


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
