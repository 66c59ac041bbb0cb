"""How well nuclei are told apart: F1 at an IoU of 0.5, beside scikit-image's watershed recipe."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import gpuseg
from gpuseg.bench.harness import BenchSettings, Table, optional
from gpuseg.bench.samples import means
from gpuseg.images.reader import open_image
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
    for subject, sets in ("images of nuclei", fields), ("stacks of nuclei", stacks):
        if sets:
            yield _table(subject, sets, _methods(settings.device, sets is stacks), settings.quick)


def _methods(device: str, volume: bool) -> dict[str, Labelling]:
    sides = _VOXEL[-2 - volume :]

    def ours(preset: str) -> Labelling:
        options = {"preset": preset, "volume": volume, "pixel_size": sides[::-1]}
        return lambda image: gpuseg.segment(image, device=device, measure=True, **options).objects  # type: ignore[arg-type]

    methods = {f"gpuseg --preset {preset}": ours(preset) for preset in ("nuclei", "cells")}
    if peer := optional("gpuseg.bench.watershed"):
        methods["watershed recipe"] = lambda image: peer.watershed(image, sides)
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
    part = np.s_[..., :_QUICK_SIDE, :_QUICK_SIDE] if quick else np.s_[...]
    for truth in truths:
        for image in truth.parent.parent.glob(f"images/{truth.stem}.*"):
            yield _grey(image)[part], _grey(truth)[part]


def _grey(path: Path) -> np.ndarray:
    with open_image(path) as image:
        pages = [image.read(index) for index in range(len(image.pages))]
    greys = [page[..., :3].max(axis=2) if page.ndim == 3 else page for page in pages]
    return np.stack(greys) if len(greys) > 1 else greys[0]
