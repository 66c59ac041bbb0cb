"""What the suites of `gpuseg optimize` share."""

import statistics
from collections.abc import Sequence
from typing import Any

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings, Skipped
from gpuseg.method.options import parse_device
from gpuseg.optimisation.request import budget_for
from gpuseg.optimisation.result import Optimum

Call = dict[str, Any]  # Keywords of `optimize()`.


def on_gpu(settings: BenchSettings) -> bool:
    from gpuseg import backend

    return backend.choose(settings.device, 3).name == "cuda"


def need_gpu(settings: BenchSettings) -> None:
    if not on_gpu(settings):
        raise Skipped("it needs a GPU")


def warm_up(settings: BenchSettings, calls: Sequence[Call]) -> None:
    """Compiles the calls' kernels side by side, and runs each briefly, which loads them."""
    if not on_gpu(settings):
        return
    from gpuseg.cuda.backend import CudaBackend
    from gpuseg.cuda.functions.optimize import unit

    device = CudaBackend.open(parse_device(settings.device)[1]).device
    with device:
        device.load([unit(budget_for(**call)) for call in calls])
    for call in calls:
        optimize(**call, population=32, evaluations=128, device=settings.device)


def official_shift(settings: BenchSettings, function: str) -> Any:
    path = settings.data and settings.data / "cec2008" / f"{function}.txt"
    return path if path and path.is_file() else None


def median_best(found: Optimum) -> float:
    return statistics.median(run.best for run in found.runs)
