"""Host memory for pages in flight: bounded in bytes, recycled, and page-locked once it is."""

import math
import mmap
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from gpuseg.cuda.backend import CudaBackend

_LARGEST_RECYCLED = 128 << 20
_HUGE_PAGE = 2 << 20

Work = Callable[[], None]


class ByteBudget:
    """Admits work in the order asked. Nobody blocks: work that must wait is handed to `later`."""

    def __init__(self, limit: int, later: Callable[[Work], None]) -> None:
        self.limit, self._later = limit, later
        self.used = 0
        self._waiting: deque[tuple[int, Work]] = deque()
        self._lock = threading.Lock()

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def _fits(self, size: int) -> bool:
        return self.used == 0 or self.used + size <= self.limit

    def run_within(self, size: int, work: Work) -> None:
        """Run `work` now or later, with `size` bytes taken. What exceeds the limit runs alone."""
        with self._lock:
            if self._waiting or not self._fits(size):
                self._waiting.append((size, work))
                return
            self.used += size
        work()

    def release(self, size: int) -> None:
        admitted = []
        with self._lock:
            self.used -= size
            while self._waiting and self._fits(self._waiting[0][0]):
                size, work = self._waiting.popleft()
                self.used += size
                admitted.append(work)
        for work in admitted:  # Without the lock: `later` may run it now, and it may release.
            self._later(work)


class Buffer:
    """Room for a page's pixels and its mask."""

    def __init__(self, memory: np.ndarray) -> None:
        self.size, self.address = len(memory), memory.ctypes.data
        self.recycled = self._is_tried = False
        self._bytes = memory
        self._pinned_by: CudaBackend | None = None
        self._taken = 0

    def allocate(self, shape: tuple[int, ...], dtype: "DTypeLike") -> np.ndarray:
        """Return an empty array in this buffer, or one from `np.empty` if there is no room."""
        try:
            array = np.ndarray(shape, dtype, self._bytes, self._taken)
        except TypeError:
            return np.empty(shape, dtype)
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


class PageRoom:
    """Takes a page's buffer once the reader says what it needs, which for a JPEG is little."""

    def __init__(self, pool: "BufferPool", pixel_bytes: int, mask_bytes: int) -> None:
        self._pool, self._usual, self._mask_bytes = pool, pixel_bytes + mask_bytes, mask_bytes
        self.buffer: Buffer | None = None

    def allocate(self, shape: tuple[int, ...], dtype: "DTypeLike") -> np.ndarray:
        """Return an empty array. Call it first for what is read, if any, and then for the mask."""
        if self.buffer is None:
            needed = math.prod(shape) * np.dtype(dtype).itemsize + self._mask_bytes
            # Compressed files come in all sizes, but only few sizes of buffer come round again.
            rounded = (1 << (needed + 64).bit_length()) - 64
            self.buffer = self._pool.take(max(needed, min(rounded, self._usual)))
        return self.buffer.allocate(shape, dtype)

    def give_back(self) -> None:
        buffer, self.buffer = self.buffer, None
        if buffer:
            self._pool.give_back(buffer)


class BufferPool:
    """Keeps up to `limit` bytes of spare buffers, dropping those of the sizes longest unused."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._spare: dict[int, list[Buffer]] = {}
        self._spare_bytes = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> Buffer:
        size += 64
        step = max(mmap.PAGESIZE, 1 << max(0, size.bit_length() - 3))  # Four sizes to an octave.
        size = -(-size // step) * step
        with self._lock:
            if spare := self._spare.get(size):
                self._spare_bytes -= size
                return spare.pop()
        return self._make(size)

    def _make(self, size: int) -> Buffer:
        if size > _LARGEST_RECYCLED:
            return Buffer(np.empty(0, np.uint8))  # Pixels and mask then come and go on their own.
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
        if not 0 < buffer.size <= self._limit:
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
