"""The `Queue` of one CUDA stream."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.layouts import Unit
from gpuseg.compute.queue import Launch, Queue
from gpuseg.cuda.device import Device
from gpuseg.cuda.pixels.window import CHUNK

_STATIC_SHARED_BYTES = 4 << 10  # More than a kernel that takes `shared` declares for itself.
_PLAIN_SHARED_BYTES = 48 << 10  # A kernel must ask for more than this.


class CudaQueue(Queue):
    is_host, row_alignment = False, CHUNK

    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device, self.multiprocessors = device, device.multiprocessors
        self._sources: list[np.ndarray] = []  # Of copies that may still be under way.
        with device:
            self.stream = cuda.Stream()

    def __call__(
        self, unit: Unit, name: str, grid: tuple[int, int], threads: int, layout: str, *values: Any
    ) -> None:
        kernel = self.device.kernel(unit, name, layout)
        kernel.prepared_async_call(grid, (threads, 1, 1), self.stream, *values)

    def bound(
        self,
        unit: Unit,
        name: str,
        grid: tuple[int, int],
        threads: int,
        layout: str,
        *values: Any,
        shared: int = 0,
    ) -> Launch:
        kernel = self.device.kernel(unit, name, layout)
        if shared + _STATIC_SHARED_BYTES > _PLAIN_SHARED_BYTES:
            most = cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            kernel.set_attribute(most, self.most_shared)
        arguments = grid, (threads, 1, 1), self.stream, *values
        launch = functools.partial(kernel.prepared_async_call, *arguments)
        return functools.partial(launch, shared_size=shared) if shared else launch

    @property
    def most_shared(self) -> int:
        return self.device.shared_bytes - _STATIC_SHARED_BYTES

    def load(self, units: Sequence[Unit]) -> None:
        self.device.load(units)

    def allocate(self, size: int) -> Any:
        return cuda.mem_alloc(size)

    def allocate_shared(self, size: int) -> np.ndarray:
        """Return page-locked memory: with unified addressing, host and card share its address."""
        return cuda.pagelocked_empty(size, np.uint8)

    def clear(self, pointer: int, size: int) -> int:
        cuda.memset_d32_async(pointer, 0, size // 4, self.stream)
        return pointer

    def upload(self, pointer: int, array: np.ndarray) -> None:
        # The driver may read even pageable memory after the call returns.
        self._sources.append(array)
        cuda.memcpy_htod_async(pointer, array, self.stream)

    def download(self, pointer: int, array: np.ndarray) -> None:
        cuda.memcpy_dtoh_async(array, pointer, self.stream)

    def wait(self) -> None:
        self.stream.synchronize()
        self._sources.clear()

    def recycle(self) -> None:
        if self._sources:
            self.wait()  # Or the host would come to hold every strip.
        self.arena.reset()
