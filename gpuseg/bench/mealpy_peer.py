"""The script that a researcher might write in place of `gpuseg compare`: mealpy, on every core.

python -m gpuseg.bench.mealpy_peer FOLDER CLASSES RUNS PROCESSES REPORT

The report gives each run's outcome, and the seconds that the pool took for them.
"""

import functools
import itertools
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each core has a process of its own.

import mealpy
import numpy as np
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

_POPULATION, _EPOCHS = 30, 99  # With the start, 3,000 evaluations.
_OPTIMISERS = (
    mealpy.PSO.OriginalPSO,
    mealpy.DE.OriginalDE,
    mealpy.GA.BaseGA,
    mealpy.GWO.OriginalGWO,
    mealpy.WOA.OriginalWOA,
    mealpy.SCA.OriginalSCA,
    mealpy.JA.OriginalJA,
)


@functools.cache
def _read(path: str) -> tuple[np.ndarray, list[float], list[float]]:
    """Return the picture, and the running sums of its levels' shares and of their moments."""
    image = np.asarray(Image.open(path))
    shares = np.bincount(image.ravel(), minlength=256) / image.size
    return image, [0, *shares.cumsum().tolist()], [0, *(shares * range(256)).cumsum().tolist()]


def _run(task: tuple[str, int, Any, int]) -> dict[str, Any]:
    path, classes, optimiser, seed = task
    image, shares, moments = _read(path)

    def ends_of(point: np.ndarray) -> list[int]:
        return [0, *sorted(int(value) + 1 for value in point.tolist()), 256]

    def variance(point: np.ndarray) -> float:
        total = -(moments[-1] ** 2)
        for low, high in itertools.pairwise(ends_of(point)):
            if share := shares[high] - shares[low]:
                total += (moments[high] - moments[low]) ** 2 / share
        return total

    bounds = mealpy.FloatVar(lb=[0] * (classes - 1), ub=[255] * (classes - 1))
    problem = {"obj_func": variance, "bounds": bounds, "minmax": "max", "log_to": None}
    best = optimiser(epoch=_EPOCHS, pop_size=_POPULATION).solve(problem, seed=seed)
    means = np.zeros(256, np.uint8)
    for low, high in itertools.pairwise(ends_of(best.solution)):
        means[low:high] = round((moments[high] - moments[low]) / (shares[high] - shares[low] or 1))
    return {
        "input": path,
        "classes": classes,
        "score": float(best.target.fitness),
        "psnr": peak_signal_noise_ratio(image, means[image]),
        "ssim": structural_similarity(image, means[image]),
    }


def main(folder: str, classes: str, runs: str, processes: str, report: str) -> None:
    paths, counts = sorted(map(str, Path(folder).iterdir())), map(int, classes.split(","))
    tasks = itertools.product(paths, counts, _OPTIMISERS, range(int(runs)))
    with multiprocessing.get_context("fork").Pool(int(processes)) as pool:
        started = time.perf_counter()
        found = pool.map(_run, tasks, chunksize=1)
        seconds = time.perf_counter() - started
    Path(report).write_text(json.dumps({"seconds": seconds, "runs": found}))


if __name__ == "__main__":
    main(*sys.argv[1:])
