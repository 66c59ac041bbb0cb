"""One card: its context, its limits and its loaded kernels."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import pycuda.driver as cuda

from gpuseg.compute.layouts import Unit
from gpuseg.cuda import compiler, driver
from gpuseg.errors import DeviceError, DeviceMemoryError, UsageError

_LEAST_SHARED_BYTES = 16 << 10


def limit_from_environment(name: str, default: int) -> int:
    """Return `default` bytes, unless the environment variable `name` gives another number."""
    text = os.environ.get(name, "")
    if not text:
        return default
    if not (text.isascii() and text.isdigit() and int(text)):
        raise UsageError(f"{name} must be a positive number of bytes, not {text!r}")
    return int(text)


class Device:
    """A card. `with device:` makes its context current and turns PyCUDA's errors into gpuseg's."""

    def __init__(self, index: int) -> None:
        driver.await_start(index)
        try:
            cuda.init()
            card = self._card = cuda.Device(index)
            # The primary context is the one that CuPy and PyTorch use too.
            self._context = card.retain_primary_context()
        except cuda.Error as error:
            raise DeviceError(f"GPU {index} cannot be used ({error})") from error
        attribute = cuda.device_attribute
        self.name: str = card.name()
        self.multiprocessors: int = card.get_attribute(attribute.MULTIPROCESSOR_COUNT)
        self._card_shared_bytes = card.get_attribute(attribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        wanted = limit_from_environment("GPUSEG_SHARED_MEMORY", self._card_shared_bytes)
        self.shared_bytes = max(_LEAST_SHARED_BYTES, min(wanted, self._card_shared_bytes))
        self._target = compiler.Target(driver.capability(index), driver.version())
        self._modules: dict[Unit, Any] = {}
        self._kernels: dict[tuple[Unit, str], Any] = {}
        self._loading = threading.Lock()

    def __enter__(self) -> None:
        self._context.push()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._context.pop()
        if error is None:
            return
        if isinstance(error, cuda.MemoryError):
            raise DeviceMemoryError(f"the GPU is out of memory ({error})") from error
        if isinstance(error, cuda.Error):
            raise DeviceError(f"the GPU failed ({error})") from error

    def has_slow_doubles(self) -> bool:
        """Tell whether float64 is slow, as on gaming cards: 32 or 64 times float32's time."""
        ratio = cuda.device_attribute.SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
        return bool(self._card.get_attribute(ratio) > 4)

    def load(self, units: Sequence[Unit]) -> None:
        with self._loading:
            missing = [unit for unit in units if unit not in self._modules]
            for unit, code in zip(missing, compiler.cubins(missing, self._target), strict=True):
                self._modules[unit] = cuda.module_from_buffer(code)

    def kernel(self, unit: Unit, name: str, layout: str, all_shared: bool = False) -> Any:
        """Return a kernel ready to launch; `layout` gives its parameters in `struct` codes."""
        function = self._kernels.get((unit, name))
        if function is None:
            self.load([unit])
            function = self._modules[unit].get_function(name).prepare([layout])
            attribute = cuda.function_attribute
            function.most_threads = function.get_attribute(attribute.MAX_THREADS_PER_BLOCK)
            if all_shared:
                function.set_attribute(
                    attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, self._card_shared_bytes
                )
            self._kernels[unit, name] = function
        return function
