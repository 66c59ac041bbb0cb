"""What the suites of `gpuseg optimize` share."""

import statistics
from collections.abc import Sequence
from typing import Any

from gpuseg.bench.harness import Settings, Skipped
from gpuseg.optimize_api import optimize
from gpuseg.options import parse_device
from gpuseg.problems.request import job_for
from gpuseg.problems.result import Optimum

Call = dict[str, Any]  # Keywords of `optimize()`.


def on_gpu(settings: Settings) -> bool:
    from gpuseg import backend

    return backend.choose(settings.device, 3).name == "cuda"


def need_gpu(settings: Settings) -> None:
    if not on_gpu(settings):
        raise Skipped("it needs a GPU")


def warm_up(settings: Settings, calls: Sequence[Call]) -> None:
    """Compiles the calls' kernels side by side, and runs each briefly, which loads them."""
    if not on_gpu(settings):
        return
    from gpuseg.cuda.backend import CudaBackend
    from gpuseg.cuda.optimize import unit

    device = CudaBackend.open(parse_device(settings.device)[1]).device
    with device:
        device.load([unit(job_for(**call)) for call in calls])
    for call in calls:
        optimize(**call, population=32, evaluations=128, device=settings.device)


def official_shift(settings: Settings, function: str) -> Any:
    path = settings.data and settings.data / "cec2008" / f"{function}.txt"
    return path if path and path.is_file() else None


def median_best(found: Optimum) -> float:
    return statistics.median(run.best for run in found.runs)
