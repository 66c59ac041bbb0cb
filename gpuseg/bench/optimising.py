"""What the suites of `gpuseg optimize` share."""

import statistics
from collections.abc import Sequence
from typing import Any

from gpuseg.api.optimize import optimize
from gpuseg.bench.harness import BenchSettings
from gpuseg.optimisation.request import budget_for
from gpuseg.optimisation.result import Optimum

Call = dict[str, Any]  # Keywords of `optimize()`.


def warm_up(settings: BenchSettings, calls: Sequence[Call]) -> None:
    """Compile the calls' kernels side by side, and run each call briefly to load them."""
    if not settings.on_gpu:
        return
    from gpuseg.cuda.functions.optimize import unit

    device = settings.backend.device
    with device:
        device.load([unit(budget_for(**call)) for call in calls])
    for call in calls:
        optimize(**call, population=32, evaluations=128, device=settings.device)


def official_shift(settings: BenchSettings, function: str) -> Any:
    path = settings.data and settings.data / "cec2008" / f"{function}.txt"
    return path if path and path.is_file() else None


def median_best(found: Optimum) -> float:
    return statistics.median(run.best for run in found.runs)
