"""Buffers that a worker process fills, and from which the GPU's owner uploads without a copy."""

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.batch.runners.buffers import Buffer, BufferPool

# An array's buffer (offset and size), and its own offset, shape, dtype and strides.
Place = tuple[int, int, int, tuple[int, ...], str, tuple[int, ...]]


class SharedPool(BufferPool):
    """The worker's side. `forget` tells the other side that a buffer's pages are gone."""

    def __init__(self, memory: mmap.mmap, limit: int, forget: Callable[[int], None]) -> None:
        super().__init__(limit)
        self._memory, self._forget = memory, forget
        self._bytes = np.frombuffer(memory, np.uint8)
        self._address = self._bytes.ctypes.data
        self._end = 0
        self._vacant: dict[int, list[int]] = {}

    def _make(self, size: int) -> Buffer:
        if vacant := self._vacant.get(size):
            offset = vacant.pop()
        elif self._end + size <= len(self._bytes):
            offset, self._end = self._end, self._end + size
        else:
            raise MemoryError
        return Buffer(self._bytes[offset : offset + size])

    def _drop(self, buffer: Buffer) -> None:
        offset = buffer.address - self._address
        self._forget(offset)
        self._memory.madvise(mmap.MADV_REMOVE, offset, buffer.size)
        self._vacant.setdefault(buffer.size, []).append(offset)

    def place(self, array: np.ndarray, buffer: Buffer, borrowed: list[Buffer]) -> Place:
        """Where the array is. One that is not in `buffer` is copied to another, then `borrowed`."""
        address = array.__array_interface__["data"][0]
        if not 0 <= address - buffer.address < buffer.size:
            borrowed.append(buffer := self.take(array.nbytes))
            array, source = buffer.allocate(array.shape, array.dtype), array
            array[...], address = source, buffer.address
        start, offset = buffer.address - self._address, address - self._address
        return start, buffer.size, offset, array.shape, array.dtype.str, array.strides


class SharedView:
    """The other side, which page-locks the buffers that come round again."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._bytes = np.frombuffer(memory, np.uint8)
        self._buffers: dict[int, Buffer] = {}

    def array(self, place: Place) -> np.ndarray:
        _, _, offset, shape, dtype, strides = place
        return np.ndarray(shape, dtype, self._bytes, offset, strides)

    def buffer(self, place: Place) -> Any:
        start, size = place[:2]
        if buffer := self._buffers.get(start):
            buffer.recycled = True
        else:
            buffer = self._buffers[start] = Buffer(self._bytes[start : start + size])
        return buffer

    def forget(self, start: int) -> None:
        if buffer := self._buffers.pop(start, None):
            buffer.unpin()

    def close(self) -> None:
        for start in list(self._buffers):
            self.forget(start)
