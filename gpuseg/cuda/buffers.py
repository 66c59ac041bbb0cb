"""Device memory. Allocating it costs more than a small image does, so it is kept and reused."""

import sys
import threading
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.device import Device
from gpuseg.method.planes import DeviceArray

_ALIGNMENT = 256


def aligned(size: int, alignment: int = _ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


class Arena:
    """Scratch memory for one stream, handed out in order and taken back all at once."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._blocks: list[Any] = []
        self._sources: list[np.ndarray] = []  # Of copies that may still be under way.
        self._next = self._end = 0
        self.taken = self._wanted = self.least_block = 0

    def take(self, size: int) -> int:
        size = aligned(size)
        if self._next + size > self._end:
            block_size = max(size, self._wanted, self.least_block)
            self._wanted = self.least_block = 0  # If that is too much, the next try asks for less.
            self._blocks.append(cuda.mem_alloc(block_size))
            self._next = int(self._blocks[-1])
            self._end = self._next + block_size
        self._next += size
        self.taken += size
        return self._next - size

    def put(self, array: np.ndarray, pointer: int = 0) -> int:
        """Queue a copy to `pointer`, or to new room. `array` must not change until a wait.

        The driver may read even pageable memory after the call returns, so it is kept alive here.
        """
        pointer = pointer or self.take(array.nbytes)
        self._sources.append(np.ascontiguousarray(array))
        cuda.memcpy_htod_async(pointer, self._sources[-1], self._stream)
        return pointer

    def wait(self) -> None:
        """For all that is queued on the stream."""
        self._stream.synchronize()
        self._sources.clear()

    def reset(self) -> None:
        """Work that is already queued keeps its data: the stream reuses memory only after it."""
        if self._sources:
            self.wait()  # Or the host would come to hold every strip.
        if len(self._blocks) > 1:
            taken = self.taken
            self.free()
            self._wanted = taken + taken // 4  # One block, with room for a larger next batch.
        elif self._blocks:
            self._next = int(self._blocks[0])
        self.taken = 0

    def free(self) -> None:
        self.wait()
        while self._blocks:
            self._blocks.pop().free()
        self._next = self._end = self.taken = self._wanted = 0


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
        """At exit: hold on to it, since the driver may be gone already."""
        self._spare.append((0, memory))

    def _trim(self, buffers: int) -> None:
        with self._lock:
            while len(self._spare) > buffers or sum([s for s, _ in self._spare]) > self.KEPT_BYTES:
                with self.device:
                    self._spare.pop(0)[1].free()


class DeviceLabels(DeviceArray):
    """Finished labels on the GPU, for `cupy.asarray` or `torch.as_tensor`."""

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
        """A copy on the host."""
        copy = np.empty(self.shape, self.dtype)
        with self._pool.device:
            cuda.memcpy_dtoh(copy, self.pointer)
        return copy

    def __array__(self, *args: Any, **keywords: Any) -> np.ndarray:
        raise TypeError("these labels are on the GPU: call .get() for a NumPy copy")

    def __repr__(self) -> str:
        return f"DeviceLabels(shape={self.shape})"
