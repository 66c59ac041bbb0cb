"""Buffers that a worker process fills, and from which the GPU's owner uploads without a copy."""

import functools
import inspect
import mmap
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.batch.runners.buffers import Buffer, BufferPool
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing

_PLAIN = frozenset([type(None), bool, int, float, str])
_pickled = functools.lru_cache(pickle.dumps)


@functools.cache
def _field_names(kind: type) -> tuple[str, ...]:
    """Return a dataclass's or named tuple's field names in argument order, or () for others."""
    names = getattr(kind, "__match_args__", ())
    assert not names or len(names) == len(inspect.signature(kind).parameters), "keyword-only field"
    return names


@functools.lru_cache
def _unpickled(data: bytes) -> object:
    """Unpickle equal values as one object, so that jobs from all workers can share a launch."""
    return pickle.loads(data)


class _Call:
    """Unpickles as what the function returns."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


class StagedCopy(NamedTuple):
    """A buffer that holds a copy of an array from outside the shared memory."""

    buffer: Buffer
    copy: np.ndarray
    output: np.ndarray | None  # Where the copy goes back to, if the job writes it.


class SharedPool(BufferPool):
    """A worker's pool of shared buffers. `forget` tells the run when one's memory is freed."""

    def __init__(
        self, memory: pickle.PickleBuffer, limit: int, forget: Callable[[int], None]
    ) -> None:
        super().__init__(limit)
        self._memory, self._forget = memory, forget
        self._bytes = np.frombuffer(memory.raw(), np.uint8)
        self.address = self._bytes.ctypes.data
        self._end = 0
        self._vacant: dict[int, list[int]] = {}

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
        offset, mapping = buffer.address - self.address, memoryview(self._memory).obj
        assert isinstance(mapping, mmap.mmap)
        self._forget(offset)
        mapping.madvise(mmap.MADV_REMOVE, offset, buffer.size)
        self._vacant.setdefault(buffer.size, []).append(offset)

    def by_reference(self, value: Any, copies: list[StagedCopy], is_output: bool = False) -> Any:
        """Return a stand-in that unpickles in the run as `value`, with arrays in shared memory.

        They may lie at any depth of lists, tuples and dataclasses.
        """
        kind: Any = type(value)
        if kind is Options or kind is Drawing:
            return _Call(_unpickled, _pickled(value))
        if isinstance(value, np.ndarray):
            offset = value.__array_interface__["data"][0] - self.address
            if not 0 <= offset < len(self._bytes):
                buffer = self.take(value.nbytes)
                array = buffer.allocate(value.shape, value.dtype)
                array[...] = value
                copies.append(StagedCopy(buffer, array, value if is_output else None))
                value, offset = array, buffer.address - self.address
            dtype = value.dtype.str
            return _Call(np.ndarray, value.shape, dtype, self._memory, offset, value.strides)
        if names := _field_names(kind):
            parts = []
            for name in names:
                part = getattr(value, name)
                if type(part) not in _PLAIN:  # Most are plain, and a call for each adds up.
                    part = self.by_reference(part, copies, is_output or name == "outputs")
                parts.append(part)
            return _Call(kind, *parts)
        if kind is list or kind is tuple:
            if _PLAIN.issuperset(map(type, value)):
                return value
            return kind([self.by_reference(part, copies, is_output) for part in value])
        return _Call(np.dtype, value.str) if isinstance(value, np.dtype) else value
