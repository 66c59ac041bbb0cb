"""What every suite shares: settings, checks, timing and tables."""

import importlib
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuseg import backend as backends
from gpuseg.errors import GpusegError
from gpuseg.method.options import Options
from gpuseg.reports.markdown import Table as Table


@dataclass(frozen=True)
class BenchSettings:
    device: str = "auto"
    quick: bool = False  # Small inputs: shows that a suite runs, not how fast gpuseg is.
    files: int | None = None
    data: Path | None = None
    scratch: Path | None = None
    only: Sequence[str] = ()

    def wants(self, job: str) -> bool:
        return not self.only or any(part in job for part in self.only)

    @property
    def backend(self) -> Any:
        return backends.choose(self.device, Options.window)

    @property
    def on_gpu(self) -> bool:
        return self.backend.name == "cuda"

    @property
    def devices(self) -> list[str]:
        """List the devices to time: the GPU, if there is one, and then the CPU."""
        return [self.device, "cpu"] if self.on_gpu else ["cpu"]

    def need_gpu(self) -> None:
        if not self.on_gpu:
            raise Skipped("it needs a GPU")


class Skipped(Exception):
    """The suite cannot run on this machine; the message says why."""


def ratio(numerator: float | None, denominator: float) -> str | None:
    return None if numerator is None else f"{numerator / denominator:.2f}x"


def check(passed: Any, what: str) -> None:
    if not passed:
        raise GpusegError(f"wrong result, so nothing is timed: {what}")


def optional(module: str) -> Any:
    """Import a peer's module, or return None if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def median_ms(call: Callable[[], object], seconds: float = 0.25) -> float:
    """Warm up and repeat a call, which must block until done, and return its median wall time."""
    call()
    call()
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3
