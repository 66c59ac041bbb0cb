"""How often the swarm ends on the exact optimum, and what each search costs."""

import statistics
from collections.abc import Iterator

import numpy as np
from PIL import Image

import gpuseg
from gpuseg import backend as backends
from gpuseg.bench import scenes
from gpuseg.bench.harness import Settings, Table, check

_SEEDS = 5


def run(settings: Settings) -> Iterator[Table]:
    if settings.data is None:
        source = "generated scans"
        images = [scenes.scan(256, seed) for seed in range(2 if settings.quick else 20)]
    else:
        source = "images"
        paths = sorted(settings.data.glob("*/images/*"))[:: 20 if settings.quick else 1]
        check(paths, f"there are no SET/images/ folders in {settings.data}")
        images = [np.asarray(Image.open(path).convert("L")) for path in paths]
    table = Table(
        f"Two classes on {len(images)} {source}, the swarm with {_SEEDS} seeds",
        ["device", "search", "exact hits", "worst gap", "most evaluations", "median search ms"],
    )
    on_gpu = backends.choose(settings.device, 3).name == "cuda"
    for device in (settings.device, "cpu") if on_gpu else ("cpu",):
        optima = [gpuseg.segment(image, device=device, search="exact") for image in images]
        runs = {
            "exact": [(best, best) for best in optima],
            "pso": [
                (gpuseg.segment(image, device=device, seed=seed), best)
                for image, best in zip(images, optima, strict=True)
                for seed in range(_SEEDS)
            ],
        }
        for search, pairs in runs.items():
            gaps = [1 - found.score / best.score for found, best in pairs if best.score]
            check(min(gaps) >= 0, "the swarm scored above the exact search")
            hits = statistics.mean(found.thresholds == best.thresholds for found, best in pairs)
            table.rows.append(
                [
                    pairs[0][0].device,
                    search,
                    f"{hits:.1%}",
                    max(gaps),
                    max(found.evaluations for found, _ in pairs),
                    statistics.median(found.timings["search"] for found, _ in pairs),
                ]
            )
    yield table
