"""A seed gives what it gave in release 2b1a380, whose optimisers were written apart, in NumPy.

Run as a script with that release, this file prints the record.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.system import compiled
from tests import pictures
from tests.optimising import IN_THREAD, IN_WARP
from tests.stages import run

RECORD = Path(__file__).with_name("seeded.json")
VARIANTS = [
    *({"search": name} for name in ("pso", "pso-async", "cga", "ga", "ga-binary", "ssga", "cfo")),
    {"search": "pso", "topology": "ring"},
    {"search": "pso", "topology": "global"},
    {"search": "pso-async", "topology": "ring"},
]


def digest(*arrays):
    return hashlib.sha256(repr([np.asarray(each).tolist() for each in arrays]).encode()).hexdigest()


def thresholds(device, **options):
    picture = pictures.sample("camera.png")[::4, ::4]
    found = run(device, picture, trace=True, seed=3, **{"particles": 30, "steps": 22} | options)
    summary = found.summary
    numbers = summary.score, summary.separability, summary.evaluations, summary.gap
    return [np.ravel(summary.thresholds).tolist(), *numbers, digest(*found.trace)[:16]]


def minimum(device, **call):
    call = {"population": 21, "evaluations": 1500, "polish": 0.1, "runs": 2, "seed": 5} | call
    runs = gpuseg.optimize(**call, history=True, device=device).runs
    return [runs[1].best, digest(*(each.x for each in runs), *(each.history for each in runs))[:16]]


def terraces(x):
    return abs(x - 0.7).max(axis=1)


def cases():
    """Each one's function and keywords, and whether a GPU must give the same."""
    for variant in VARIANTS:
        repeats = variant["search"] != "pso-async"
        yield thresholds, variant | {"classes": 8, "polish": False}, repeats
        yield minimum, IN_THREAD | variant, repeats
        yield minimum, IN_WARP | variant, repeats and variant["search"] != "cfo"
        own = {"problem": terraces, "bounds": (-3, 3), "dim": 4, "integers": [1]}
        yield minimum, own | variant | {"evaluations": 5000}, False
    for classes in 2, 4, 16:
        for criterion in "robust", "trace", "mean":
            options = {"classes": classes, "criterion": criterion, "verify": classes < 16}
            yield thresholds, options | {"particles": 3, "steps": 1}, True
    for name in "kocis-1", "kocis-3", "pressure-vessel":
        yield minimum, {"problem": name, "evaluations": 12_000}, True
    for name, dim in ("sphere", 7), ("sphere", 1000), ("rosenbrock", 130):
        yield minimum, {"problem": name, "dim": dim}, False


def label(function, keywords):
    shown = (getattr(value, "__name__", value) for key, value in keywords.items() if key != "shift")
    return " ".join(map(str, [function.__name__, *shown]))


@pytest.mark.parametrize("instructions", range(3))
def test_the_cpu_gives_the_record(instructions):
    compiled.loops.use_instructions(instructions)
    try:
        found = {label(make, keywords): make("cpu", **keywords) for make, keywords, _ in cases()}
    finally:
        compiled.loops.use_instructions(2)
    assert found == json.loads(RECORD.read_text())


@pytest.mark.gpu
@pytest.mark.usefixtures("class_kernels", "compiled")
def test_the_gpu_gives_the_record():
    record = json.loads(RECORD.read_text())
    for make, keywords, on_gpu in cases():
        if on_gpu:
            assert make("cuda", **keywords) == record[label(make, keywords)], keywords


if __name__ == "__main__":
    rows = (
        f'"{label(make, keywords)}": {json.dumps(make("cpu", **keywords))}'
        for make, keywords, _ in cases()
    )
    print("{", ",\n".join(rows), "}", sep="\n")
