"""Fast 2D-Otsu image segmentation, on CUDA or with NumPy. Only `__all__` is public."""

import importlib
from typing import TYPE_CHECKING, Any

from gpuseg._version import VERSION as __version__
from gpuseg.errors import DeviceError, GpusegError, InputError, UsageError

if TYPE_CHECKING:
    from gpuseg.api.compare import compare
    from gpuseg.api.optimize import optimize
    from gpuseg.api.segment import segment
    from gpuseg.method.results import Result, Threshold
    from gpuseg.optimisation.result import Optimum

__all__ = [
    "DeviceError",
    "GpusegError",
    "InputError",
    "Optimum",
    "Result",
    "Threshold",
    "UsageError",
    "__version__",
    "compare",
    "optimize",
    "segment",
]

# Loaded on first use, so that `gpuseg --help` does not wait for NumPy.
_LAZY = {
    "compare": "gpuseg.api.compare",
    "optimize": "gpuseg.api.optimize",
    "Optimum": "gpuseg.optimisation.result",
    "segment": "gpuseg.api.segment",
    "Result": "gpuseg.method.results",
    "Threshold": "gpuseg.method.results",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'gpuseg' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
