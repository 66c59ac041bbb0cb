"""Buffers that a worker process fills, and from which the GPU's owner uploads without a copy."""

import copyreg
import functools
import io
import itertools
import mmap
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuseg.batch.runners.buffers import Buffer, BufferPool
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing
from gpuseg.pipeline.device import Room

_pickled = functools.lru_cache(pickle.dumps)


@functools.lru_cache
def _unpickled(data: bytes) -> object:
    """Unpickle equal values as one object, so that jobs from all workers can share a launch."""
    return pickle.loads(data)


def _interned(value: object) -> tuple[Any, ...]:
    return _unpickled, (_pickled(value),)


def loads(pickled: bytes, count: int, memory: mmap.mmap) -> list[Any]:
    """Unpickle what `SharedPool.dumps` gave, with its arrays in this process's `memory`."""
    unpickler = pickle.Unpickler(io.BytesIO(pickled), buffers=itertools.repeat(memory))
    return [unpickler.load() for _ in range(count)]


def frame_room(memory: mmap.mmap) -> np.ndarray:
    """Return the upper half of a worker's memory, where it finds a pipe's frame."""
    return np.frombuffer(memory, np.uint8, offset=len(memory) // 2)


def put_frame(memory: mmap.mmap, pieces: Iterable[bytes]) -> int:
    """Join the pieces in the `frame_room`, and return their size. NumPy copies without the GIL."""
    arrays = [np.frombuffer(piece, np.uint8) for piece in pieces]
    return len(np.concatenate(arrays, out=frame_room(memory)[: sum(map(len, arrays))]))


class SharedPool(BufferPool):
    """A worker's pool of shared buffers. `forget` tells the run when one's memory is freed."""

    def __init__(self, memory: mmap.mmap, limit: int, forget: Callable[[int], None]) -> None:
        super().__init__(limit)
        self._memory, self._view, self._forget = memory, pickle.PickleBuffer(memory), forget
        self._bytes = np.frombuffer(memory, np.uint8, len(memory) // 2)
        self.address = self._bytes.ctypes.data
        self._end = 0
        self._vacant: dict[int, list[int]] = {}
        self._reducers = copyreg.dispatch_table | {
            np.ndarray: self._by_reference,
            Options: _interned,
            Drawing: _interned,
        }

    def _make(self, size: int) -> Buffer:
        if vacant := self._vacant.get(size):
            offset = vacant.pop()
        elif self._end + size <= len(self._bytes):
            offset, self._end = self._end, self._end + size
        else:
            raise MemoryError
        memory = self._bytes[offset : offset + size]
        memory[:: mmap.PAGESIZE] = 0  # Or pinning would fault these in, for all workers in turn.
        return Buffer(memory)

    def _drop(self, buffer: Buffer) -> None:
        offset, size = self.place_of(buffer)
        self._forget(offset)
        self._memory.madvise(mmap.MADV_REMOVE, offset, size)
        self._vacant.setdefault(buffer.size, []).append(offset)

    def place_of(self, buffer: Buffer) -> tuple[int, int]:
        """Return the buffer's start in the shared memory, and its size."""
        return buffer.address - self.address, buffer.size

    def dumps(self, values: Iterable[tuple[object, Room]]) -> bytes:
        """Pickle values without their arrays' bytes. One from elsewhere is copied to its room."""
        file = io.BytesIO()
        pickler = pickle.Pickler(file, 5, buffer_callback=lambda view: view is not self._view)
        pickler.dispatch_table = self._reducers
        for value, room in values:
            self._staging = room
            pickler.dump(value)
        return file.getvalue()

    def _by_reference(self, array: np.ndarray) -> tuple[Any, ...]:
        offset = array.__array_interface__["data"][0] - self.address
        if not 0 <= offset < len(self._bytes):
            copy = self._staging.allocate(array.shape, array.dtype)
            copy[...] = array
            array, offset = copy, copy.ctypes.data - self.address
        return np.ndarray, (array.shape, array.dtype.str, self._view, offset, array.strides)
