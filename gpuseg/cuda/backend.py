"""The CUDA back end of one card, which lives as long as the process."""

import ctypes
import mmap
import threading
import weakref
from typing import Any, ClassVar

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute import search
from gpuseg.cuda import driver
from gpuseg.cuda.buffers import DeviceLabels, LabelPool
from gpuseg.cuda.device import Device, limit_from_environment
from gpuseg.cuda.pixels import draw, histogram, unfilter
from gpuseg.cuda.queue import CudaQueue
from gpuseg.cuda.workspace import CudaWorkspace
from gpuseg.errors import DeviceMemoryError
from gpuseg.system.limits import LIMITS

_TOUCHED_BYTES = 4 << 20
_LARGEST_BUDGET = 12 << 30  # It also keeps the clean-up's links within 32 bits.


class CudaBackend:
    name = "cuda"
    _opened: ClassVar[dict[int, "CudaBackend"]] = {}
    _opening = threading.Lock()

    @classmethod
    def open(cls, index: int) -> "CudaBackend":
        with cls._opening:
            if index not in cls._opened:
                cls._opened[index] = cls(index)
            return cls._opened[index]

    def __init__(self, index: int) -> None:
        self.index = index
        self.device = Device(index)
        self.description = f"cuda:{index}, {self.device.name}"
        with self.device:
            free_bytes = cuda.mem_get_info()[0]
        budget = min(_LARGEST_BUDGET, free_bytes // 6)  # A batch keeps three workspaces busy.
        self._budget = limit_from_environment("GPUSEG_DEVICE_MEMORY", budget)
        self._idle: list[CudaWorkspace] = []
        self._workspaces: list[CudaWorkspace] = []
        self._pinned: dict[int, np.ndarray] = {}
        self._labels = LabelPool(self.device)
        self._kept, self._keeping = weakref.WeakSet[DeviceLabels](), threading.Lock()
        # PyCUDA's destructors complain at exit unless they run in the thread that made the
        # context, so they never run: the driver frees everything with the process.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def load_kernels(self, window: int) -> None:
        units = [histogram.unit(window), draw.unit(window, two_values=True), *search.UNITS]
        units.append(unfilter.UNIT)  # A run may or may not be ready in time to use it.
        with self.device:
            self.device.load(units)

    def acquire(self) -> CudaWorkspace:
        try:
            return self._idle.pop()
        except IndexError:
            workspace = CudaWorkspace(CudaQueue(self.device), self._budget)
            self._workspaces.append(workspace)
            return workspace

    def release(self, workspace: Any) -> None:
        workspace.budget, workspace.sleep_while_waiting = self._budget, False
        self._idle.append(workspace)

    def new_labels(self, shape: tuple[int, ...], dtype: Any) -> DeviceLabels:
        """Allocate labels for an array on this card, and wait until all the card's work is done.

        The wait covers the stream that is still writing the array, which PyTorch does not name,
        and any that still reads labels whose memory is used again here.
        """
        with self.device:
            labels = DeviceLabels(self._labels, shape, np.dtype(dtype))
            cuda.Context.synchronize()
        return labels

    def new_host_labels(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Allocate labels on the host. A copy would take three times as long into fresh pages."""
        labels = np.empty(shape, dtype)
        if labels.nbytes >= 4 * _TOUCHED_BYTES:
            from gpuseg.system.parallel import in_parallel

            flat = labels.reshape(-1).view(np.uint8)
            starts = range(0, len(flat), _TOUCHED_BYTES)
            pieces = (flat[at : at + _TOUCHED_BYTES : mmap.PAGESIZE] for at in starts)
            list(in_parallel(lambda piece: np.copyto(piece, 0), pieces))
        return labels

    def memory_to_keep(self, size: int) -> DeviceLabels:
        """Allocate bytes for pages that stay on the card, out of what no workspace may take."""
        with self._keeping:
            if size + sum(own.shape[0] for own in self._kept) > LIMITS.kept_budgets * self._budget:
                raise DeviceMemoryError("the GPU has no room to keep these pages")
            with self.device:
                self._kept.add(memory := DeviceLabels(self._labels, (size,), np.dtype(np.uint8)))
        return memory

    def wait(self) -> None:
        with self.device:
            cuda.Context.synchronize()

    def pin(self, memory: np.ndarray) -> bool:
        """Page-lock the memory if the system allows, and hold on to it until `unpin`.

        A run that fails may lose a buffer. Were its address then used again, the card would still
        copy to and from the old pages.
        """
        with self.device:
            if is_pinned := driver.pin(memory.ctypes.data, memory.nbytes):
                self._pinned[memory.ctypes.data] = memory
        return is_pinned

    def unpin(self, address: int) -> None:
        with self.device:
            driver.unpin(address)
        del self._pinned[address]
