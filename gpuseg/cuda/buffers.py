"""Labels that stay on the GPU. Allocating costs more than a small image does, so room is reused."""

import sys
import threading
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.queue import aligned
from gpuseg.cuda.device import Device
from gpuseg.method.planes import DeviceArray


class LabelPool:
    """Memory for labels that stay on the GPU. The last few that were dropped are kept."""

    KEPT_BUFFERS = 4
    KEPT_BYTES = 1 << 30

    def __init__(self, device: Device) -> None:
        self.device = device
        self._spare: list[tuple[int, Any]] = []
        self._lock = threading.RLock()  # The garbage collector may give back in mid-call.

    def take(self, size: int) -> Any:
        with self._lock:
            for entry in self._spare:
                if entry[0] == size:
                    self._spare.remove(entry)
                    return entry[1]
        try:
            return cuda.mem_alloc(aligned(size))
        except cuda.MemoryError:
            self._trim(0)
            return cuda.mem_alloc(aligned(size))

    def give_back(self, size: int, memory: Any) -> None:
        with self._lock:
            self._spare.append((size, memory))
            self._trim(self.KEPT_BUFFERS)

    def abandon(self, memory: Any) -> None:
        """Keep the memory unfreed at exit, since the driver may be gone already."""
        self._spare.append((0, memory))

    def _trim(self, buffers: int) -> None:
        with self._lock:
            while len(self._spare) > buffers or sum([s for s, _ in self._spare]) > self.KEPT_BYTES:
                with self.device:
                    self._spare.pop(0)[1].free()


class DeviceLabels(DeviceArray):
    """FileResult labels on the GPU, for `cupy.asarray` or `torch.as_tensor`."""

    __slots__ = ("__weakref__", "_memory", "_pool")

    def __init__(self, pool: LabelPool, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(0, shape, dtype)
        self._memory = None  # For `__del__`, should `take` fail.
        self._pool = pool
        self._memory = pool.take(shape[0] * self.strides[0])
        self.pointer = int(self._memory)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self._memory is None:
            return
        if is_finalizing():
            self._pool.abandon(self._memory)
        else:
            self._pool.give_back(self.shape[0] * self.strides[0], self._memory)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.pointer, False),
            "strides": None,
            "stream": None,
        }

    def get(self) -> np.ndarray:
        """Return a copy of the labels on the host, as a NumPy array."""
        copy = np.empty(self.shape, self.dtype)
        with self._pool.device:
            cuda.memcpy_dtoh(copy, self.pointer)
        return copy

    def __array__(self, *args: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("these labels are on the GPU: call .get() for a NumPy copy")

    def __repr__(self) -> str:
        return f"DeviceLabels(shape={self.shape})"
