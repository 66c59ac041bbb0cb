"""The choice between the two back ends."""

import functools
import math
import os
from typing import Any, Protocol

from gpuseg.compute.workspace import Workspace
from gpuseg.errors import DeviceError
from gpuseg.method.checks import parse_device
from gpuseg.method.effort import GPU_START_SECONDS, spared_seconds
from gpuseg.method.options import Options
from gpuseg.method.planes import CODECS
from gpuseg.system import compiled

_spared_seconds, _is_started = 0.0, False  # What a GPU would have spared, and whether one runs.


class Backend(Protocol):
    name: str  # "cpu" or "cuda"
    description: str  # Which device this is and, after a fall-back, why.

    def acquire(self) -> Workspace: ...

    def release(self, workspace: Any) -> None: ...


def choose(device: str, window: int) -> Backend:
    """Return the back end for `auto`, `cpu`, `cuda` or `cuda:N`, with `window`'s kernels loaded."""
    kind, index = parse_device(device)
    if kind == "cpu":
        return _cpu("cpu")
    if kind == "cuda":
        return _cuda(index, window)
    return _cuda_or_cpu(window)


def is_small(shape: tuple[int, ...], options: Options) -> bool:
    """Tell whether all arrays so far, with this one, would not have paid for starting a GPU."""
    global _spared_seconds
    if _is_started:
        return False
    _spared_seconds += spared_seconds(math.prod(shape), 1, options, compiled.threads)
    return _spared_seconds < GPU_START_SECONDS


def codecs(device: str) -> frozenset[str]:
    """Return the codecs that this device can decode, assuming that it is available."""
    from gpuseg.cpu.pixels import decode

    return decode.codecs() if device == "cpu" else CODECS


def _cpu(description: str) -> Backend:
    from gpuseg.cpu.workspace import CpuBackend

    return CpuBackend(description)


@functools.cache
def _cuda(index: int, window: int) -> Backend:
    global _is_started
    from gpuseg.cuda.driver import check_available

    check_available(index)
    from gpuseg.cuda.backend import CudaBackend

    backend = CudaBackend.open(index)
    backend.load_kernels(window)
    _is_started = True
    return backend


@functools.cache
def _cuda_or_cpu(window: int) -> Backend:
    try:
        return _cuda(0, window)
    except DeviceError as error:
        return _cpu(f"cpu, because {error}")


def _forget_devices() -> None:
    _cuda.cache_clear()
    _cuda_or_cpu.cache_clear()


# A forked child cannot use its parent's CUDA; choosing again tells it so.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_devices)
