"""Host memory for pages in flight: bounded in bytes, recycled, and page-locked once it is."""

import math
import mmap
import threading
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from gpuseg.pipeline.device import Room
from gpuseg.system.coroutines import result_of
from gpuseg.system.limits import LIMITS

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpuseg.cuda.backend import CudaBackend

_HUGE_PAGE = 2 << 20


class ByteBudget:
    """Grants bytes in the order asked. What exceeds the limit is granted alone."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self._waiting: deque[tuple[int, Future[None]]] = deque()
        self._lock = threading.Lock()

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def _fits(self, size: int) -> bool:
        return self.used == 0 or self.used + size <= self.limit

    def ask(self, size: int) -> Future[None] | None:
        """Take `size` bytes now and return None, or else return the future of their grant."""
        with self._lock:
            if self._waiting or not self._fits(size):
                self._waiting.append((size, grant := Future[None]()))
                return grant
            self.used += size
        return None

    async def take(self, size: int) -> None:
        if grant := self.ask(size):
            await result_of(grant)

    def release(self, size: int) -> None:
        granted = []
        with self._lock:
            self.used -= size
            while self._waiting and self._fits(self._waiting[0][0]):
                size, grant = self._waiting.popleft()
                self.used += size
                granted.append(grant)
        for grant in granted:  # Without the lock, since whoever waited may release at once.
            grant.set_result(None)


class Buffer:
    """Room for a page's pixels and its mask."""

    def __init__(self, memory: np.ndarray) -> None:
        self.size, self.address = len(memory), memory.ctypes.data
        self.recycled = self._is_tried = False
        self._bytes = memory
        self._pinned_by: CudaBackend | None = None
        self._taken = 0

    def allocate(self, shape: tuple[int, ...], dtype: "DTypeLike") -> np.ndarray | None:
        """Return an empty array in this buffer, or None if there is no room."""
        try:
            array = np.ndarray(shape, dtype, self._bytes, self._taken)
        except TypeError:
            return None
        self._taken = min(self.size, self._taken + (array.nbytes + 63 & -64))
        return array

    def pin(self, backend: "CudaBackend") -> None:
        """Page-lock the buffer, but only once it is reused, since locking takes time."""
        if self.recycled and not self._is_tried:
            self._is_tried = True
            self._pinned_by = backend if backend.pin(self._bytes) else None

    def unpin(self) -> None:
        if self._pinned_by:
            self._pinned_by.unpin(self.address)
        self._pinned_by = None

    def recycle(self) -> None:
        self._taken, self.recycled = 0, True


class PooledRoom(Room):
    """Takes a buffer only once the reader says what it needs, which for a JPEG is little."""

    def __init__(self, pool: "BufferPool", first_bytes: int = 0, later_bytes: int = 0) -> None:
        self._pool, self._first_bytes, self._later_bytes = pool, first_bytes, later_bytes
        self.buffers: list[Buffer] = []

    def allocate(self, shape: tuple[int, ...], dtype: "DTypeLike") -> np.ndarray:
        for buffer in self.buffers:
            if (array := buffer.allocate(shape, dtype)) is not None:
                return array
        needed = math.prod(shape) * np.dtype(dtype).itemsize + self._later_bytes
        # Compressed files come in all sizes, but only few sizes of buffer come round again.
        rounded = (1 << (needed + 64).bit_length()) - 64
        size = max(needed, min(rounded, self._first_bytes + self._later_bytes))
        self._first_bytes = self._later_bytes = 0
        if not (fresh := self._pool.take(size)):
            return np.empty(shape, dtype)  # So that each such array comes and goes on its own.
        self.buffers.append(fresh)
        return self.allocate(shape, dtype)

    def __exit__(self, *exception: object) -> None:
        while self.buffers:
            self._pool.give_back(self.buffers.pop())


class BufferPool:
    """Keeps up to `limit` bytes of spare buffers, dropping those of the sizes longest unused."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._spare: dict[int, list[Buffer]] = {}
        self._spare_bytes = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> Buffer | None:
        """Return a buffer, or None if one so large would not be used again."""
        size += 64
        step = max(mmap.PAGESIZE, 1 << max(0, size.bit_length() - 3))  # Four sizes to an octave.
        size = -(-size // step) * step
        with self._lock:
            if spare := self._spare.get(size):
                self._spare_bytes -= size
                return spare.pop()
        return self._make(size)

    def _make(self, size: int) -> Buffer | None:
        if size > LIMITS.recycled_bytes:
            return None
        # Page-locking needs whole pages of its own; huge ones make it several times quicker.
        slack = _HUGE_PAGE if size >= _HUGE_PAGE else 0
        memory = mmap.mmap(-1, size + slack, access=mmap.ACCESS_COPY)
        if slack:
            with suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
        whole = np.frombuffer(memory, np.uint8)
        return Buffer(whole[-whole.ctypes.data % (slack or 1) :][:size])

    def _drop(self, buffer: Buffer) -> None:
        buffer.unpin()

    def give_back(self, buffer: Buffer) -> None:
        if buffer.size > self._limit:
            self._drop(buffer)
            return
        buffer.recycle()
        with self._lock:
            self._spare[buffer.size] = spare = self._spare.pop(buffer.size, [])
            spare.append(buffer)
            self._spare_bytes += buffer.size
            self._trim()

    def close(self) -> None:
        with self._lock:
            self._limit = 0
            self._trim()

    def _trim(self) -> None:
        while self._spare_bytes > self._limit:
            size, spare = next(iter(self._spare.items()))
            if spare:
                self._spare_bytes -= size
                self._drop(spare.pop())
            else:
                del self._spare[size]
