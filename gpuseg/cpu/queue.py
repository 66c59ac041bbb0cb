"""The `Queue` of the host, whose kernels are compiled into the package."""

import ctypes
import functools
import struct
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpuseg.compute.layouts import Unit
from gpuseg.compute.queue import Launch, Queue, aligned
from gpuseg.method.planes import DeviceArray
from gpuseg.system.compiled import loops

_CACHE_LINE = 64
# These keep the GIL, unlike ctypes' own. Handing it over takes longer than a slot's memory does.
_BYTES_FUNCTION = ctypes.PYFUNCTYPE(*[ctypes.c_size_t] * 4)
_memset, _memmove = (ctypes.cast(own, _BYTES_FUNCTION) for own in (ctypes.memset, ctypes.memmove))


class HostMemory:
    def __init__(self, block: np.ndarray) -> None:
        self._bytes = block
        self._address = aligned(self._bytes.ctypes.data, _CACHE_LINE)

    def __int__(self) -> int:
        return self._address

    def free(self) -> None:
        del self._bytes


class HostQueue(Queue):
    is_host, multiprocessors, row_alignment = True, 1, 1

    def __call__(
        self, unit: Unit, name: str, grid: tuple[int, int], threads: int, layout: str, *values: Any
    ) -> None:
        _kernel(unit.macros, name)(*grid, struct.pack(layout, *values))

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
        return functools.partial(_kernel(unit.macros, name), *grid, struct.pack(layout, *values))

    def load(self, units: Sequence[Unit]) -> None:
        """Do nothing, since the host's kernels were compiled at install."""

    def allocate(self, size: int) -> HostMemory:
        return HostMemory(np.empty(size + _CACHE_LINE, np.uint8))

    def allocate_sparse(self, size: int) -> HostMemory:
        # NumPy's own memory comes in huge pages, whose first touch can take milliseconds.
        return HostMemory(np.frombuffer(bytes(size + _CACHE_LINE), np.uint8))

    def allocate_shared(self, size: int) -> np.ndarray:
        return np.empty(size, np.uint8)

    def clear(self, pointer: int, size: int) -> int:
        return _memset(pointer, 0, size)

    def upload(self, pointer: int, array: np.ndarray) -> None:
        _memmove(pointer, array.ctypes.data, array.nbytes)

    def download(self, pointer: int, array: np.ndarray) -> None:
        _memmove(array.ctypes.data, pointer, array.nbytes)

    def wait(self) -> None:
        """Return at once, since the host does each thing when it is asked."""

    def read(self, pointer: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        return view(pointer, shape, dtype)


def view(
    pointer: int, shape: tuple[int, ...], dtype: str, strides: tuple[int, ...] | None = None
) -> np.ndarray:
    """Return the memory at an address as an array, which does not keep it alive."""
    interface = {
        "data": (pointer, False),
        "shape": shape,
        "typestr": f"={dtype}",
        "strides": strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def addressed(array: np.ndarray) -> DeviceArray:
    """Return an array as kernels take it, copied only if it is unaligned or swapped."""
    if not (array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="))
    return DeviceArray(array.ctypes.data, array.shape, array.dtype, array.strides, array)


@functools.cache
def _kernel(macros: tuple[str, ...], name: str) -> Any:
    """Find the kernel, or its variant for one of the macros; see loops/launch.h."""
    variants = (getattr(loops, f"{name} {macro}", None) for macro in macros)
    return next(filter(None, variants), None) or getattr(loops, name)
